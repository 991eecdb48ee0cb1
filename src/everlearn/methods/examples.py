"""What a method learns from: lazy sets of examples."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from everlearn.encoders.protocol import MAIN_VIEW, Features, Views
from everlearn.heads.protocol import Integers
from everlearn.images.decode import Pixels, from_array, square

Indices: TypeAlias = slice | Sequence[int] | NDArray[np.integer[Any]] | NDArray[np.bool_]
Carried: TypeAlias = Mapping[int, Mapping[str, NDArray[Any]]]
ID, LABEL, RANK, LESSON, GROUP, SCENE = range(6)
_ALL = slice(None)


class Reader(Protocol):
    """Where examples really are: a model file, a benchmark's data set, or arrays in memory."""

    def views(self, ids: Integers) -> Views: ...
    def pixels(self, ids: Integers) -> Pixels: ...
    def array(self, id: int, name: str) -> NDArray[Any]: ...


class Examples:
    """Labelled images, read and encoded only when asked for. Index them as an array; join them with `+`."""

    def __init__(self, rows: Integers | Callable[[], Integers], reader: Reader, carried: Carried | None = None) -> None:
        self._rows, self._reader = rows, reader
        self.carried = carried or {}

    @cached_property
    def rows(self) -> Integers:
        return self._rows() if callable(self._rows) else self._rows

    @property
    def ids(self) -> Integers:
        """A number for each example, unique within its model."""
        return self.rows[:, ID]

    @property
    def labels(self) -> Integers:
        """Each example's class, as an index into `Lesson.classes`."""
        return self.rows[:, LABEL]

    @property
    def ranks(self) -> Integers:
        """The lowest ranks are the last to be evicted. They are as good as random until `ranked` sets them."""
        return self.rows[:, RANK]

    @property
    def lessons(self) -> Integers:
        """The number of the lesson that each example came with."""
        return self.rows[:, LESSON]

    @property
    def groups(self) -> Integers:
        """Equal for examples of one site, camera or burst; 0 for those with no group."""
        return self.rows[:, GROUP]

    @property
    def scenes(self) -> Integers:
        """Equal for near-copies of one another; 0 where none were looked for, as in a benchmark."""
        return self.rows[:, SCENE]

    def features(self, indices: Indices = _ALL, view: str = MAIN_VIEW) -> Features:
        """The encoder's output, (n, width); or another `view` of it, where the encoder has several."""
        ids = self.ids[indices]
        return self._reader.views(ids)[view] if len(ids) else np.zeros(0, np.float32)

    def views(self) -> Views:
        """The features of every view, by name."""
        return self._reader.views(self.ids)

    def pixels(self, indices: Indices = _ALL, size: int | None = None) -> Pixels:
        """Upright RGB, (n, size, size, 3); by default at the method's `pixel_size`."""
        pixels = self._reader.pixels(self.ids[indices])
        if size is None or size == pixels.shape[1]:
            return pixels
        return np.array([square(from_array(image), size) for image in pixels], np.uint8).reshape(-1, size, size, 3)

    def arrays(self, name: str) -> list[NDArray[Any]]:
        """What `carrying` attached to each example."""
        return [
            self.carried[i][name] if name in self.carried.get(i, ()) else self._reader.array(i, name)
            for i in self.ids.tolist()
        ]

    def carrying(self, name: str, values: Sequence[NDArray[Any]] | NDArray[Any]) -> "Examples":
        """These examples, each with an array that stays with it in the memory."""
        added = {i: {**self.carried.get(i, {}), name: v} for i, v in zip(self.ids.tolist(), values, strict=True)}
        return Examples(self.rows, self._reader, added)

    def ranked(self, ranks: ArrayLike) -> "Examples":
        """These examples, with other ranks."""
        rows = self.rows.copy()
        rows[:, RANK] = ranks
        return Examples(rows, self._reader, self.carried)

    def with_examples(self, examples: "Examples") -> Self:
        """A lesson or a memory like this one, of other examples."""
        other = copy(self)
        other.rows, other.carried = examples.rows, examples.carried
        return other

    def batches(self, size: int = 1024) -> Iterator["Examples"]:
        """These examples in order, `size` at a time."""
        return (self[start : start + size] for start in range(0, len(self), size))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, indices: Indices) -> "Examples":
        return Examples(self.rows[indices], self._reader, self.carried)

    def __add__(self, other: "Examples") -> "Examples":
        return Examples(np.concatenate([self.rows, other.rows]), self._reader, {**self.carried, **other.carried})


class Lesson(Examples):
    """The new examples. `classes` names every label so far; that of a forgotten class is empty."""

    def __init__(
        self, rows: Integers, reader: Reader, classes: Sequence[str], number: int, checkpoint: Path | None = None
    ) -> None:
        super().__init__(rows, reader)
        self.classes, self.number, self.checkpoint = tuple(classes), number, checkpoint


class Memory(Examples):
    """The examples kept so far. After this lesson it may hold `capacity` of them; None is no limit."""

    def __init__(self, rows: Integers | Callable[[], Integers], reader: Reader, capacity: int | None) -> None:
        super().__init__(rows, reader)
        self.capacity = capacity


class ArrayReader:
    """Reads examples from arrays in memory."""

    def __init__(self, pixels: Pixels | None = None, features: Views | Features | None = None) -> None:
        self._pixels = pixels
        self._views = {MAIN_VIEW: features} if isinstance(features, np.ndarray) else features or {}

    def examples(self, labels: ArrayLike = -1) -> Examples:
        count = max(len(array) for array in (self._pixels, *self._views.values()) if array is not None)
        return Examples(table(np.arange(count), labels, np.arange(count)), self)

    def views(self, ids: Integers) -> Views:
        if not self._views:
            raise TypeError("This method has no encoder, so no features. Set encoder=True in its traits.")
        return {view: features[ids] for view, features in self._views.items()}

    def pixels(self, ids: Integers) -> Pixels:
        if self._pixels is None:
            raise TypeError("These examples have no pixels. Give the method a pixel_size.")
        return self._pixels[ids]

    def array(self, id: int, name: str) -> NDArray[Any]:
        raise KeyError(name)


def table(
    ids: ArrayLike,
    labels: ArrayLike,
    ranks: ArrayLike,
    lessons: ArrayLike = 0,
    groups: ArrayLike = 0,
    scenes: ArrayLike = 0,
) -> Integers:
    """The rows of a set of examples."""
    columns = np.broadcast_arrays(ids, labels, ranks, lessons, groups, scenes)
    return np.stack([np.asarray(column, np.int64) for column in columns], axis=1)
