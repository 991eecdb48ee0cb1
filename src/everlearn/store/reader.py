"""A method's view of the rows of a model: their features, pixels and arrays."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from everlearn.encoders.protocol import MAIN_VIEW, Views
from everlearn.heads.protocol import Integers
from everlearn.images.decode import Pixels
from everlearn.store.examples import ExampleTable, Stale
from everlearn.store.rows import Row


class RowReader:
    """Reads `Examples` from a model's rows. `complete` fills in rows of the lesson that have not been encoded yet."""

    def __init__(self, table: ExampleTable, complete: Callable[[list[Row]], list[Row]] = list) -> None:
        self._table, self._complete = table, complete

    def views(self, ids: Integers) -> Views:
        rows = self.rows(ids)
        names = rows[0].features or [MAIN_VIEW]
        return {view: np.array([self._held(row, row.features, view) for row in rows], np.float32) for view in names}

    def pixels(self, ids: Integers) -> Pixels:
        return np.array([self._held(row, row.arrays, "pixels") for row in self.rows(ids)], np.uint8)

    def array(self, id: int, name: str) -> NDArray[Any]:
        return (self._table.get(id).arrays or {})[name]

    def rows(self, ids: Integers) -> list[Row]:
        return self._complete(self._table.get_many(ids.tolist()))

    def _held(self, row: Row, arrays: Mapping[str, NDArray[Any]] | None, name: str) -> NDArray[Any]:
        if arrays and name in arrays:
            return arrays[name]
        if row.rank is None:  # evicted by another writer since the list of examples was read
            raise Stale
        raise self._table.database.damaged("a remembered example is not whole")
