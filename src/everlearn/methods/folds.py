"""Cross-validation folds that keep each group together and spread each class."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from everlearn.methods.examples import Examples


def folds(examples: Examples, count: int) -> Iterator[NDArray[np.intp]]:
    """Each fold's indices. They depend on the examples' ranks and groups, and not on their order or labels' numbers."""
    if not len(examples):
        return
    first = np.full(examples.labels.max() + 1, np.iinfo(np.int64).max)
    np.minimum.at(first, examples.labels, examples.ranks)
    order = np.lexsort((examples.ranks, first[examples.labels]))
    turns: dict[tuple[int, int], int] = {}
    fold = np.array(
        [
            turns.setdefault((group, 0 if group else index), len(turns)) % count
            for index, group in enumerate(examples.groups[order].tolist())
        ]
    )
    for number in range(min(count, len(turns))):
        yield order[fold == number]
