"""Cross-validation folds that keep each group and each scene together, and spread each class."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from everlearn.heads.protocol import Integers
from everlearn.methods.examples import Examples


def units(examples: Examples) -> Integers:
    """A number for what each example is left out with: its group, or else its scene, or else nothing but itself."""
    scene_or_own = np.where(examples.scenes, examples.scenes, -1 - np.arange(len(examples)))
    return np.where(examples.groups, examples.groups, scene_or_own)


def folds(examples: Examples, count: int) -> Iterator[NDArray[np.intp]]:
    """Each fold's indices. They depend on the examples' ranks and units, and not on their order or labels' numbers."""
    if not len(examples):
        return
    first = np.full(examples.labels.max() + 1, np.iinfo(np.int64).max)
    np.minimum.at(first, examples.labels, examples.ranks)
    order = np.lexsort((examples.ranks, first[examples.labels]))
    numbers: dict[int, int] = {}
    fold = np.array([numbers.setdefault(unit, len(numbers)) % count for unit in units(examples)[order].tolist()])
    for number in range(min(count, len(numbers))):
        yield order[fold == number]


def near_copies_outside(examples: Examples, fold: NDArray[np.intp]) -> NDArray[np.intp]:
    """The indices of the fold's near-copies in other groups. A model that is tested on the fold must not see them.

    Their groups are not joined instead, since one chance likeness would then join two whole cameras.
    """
    related = (examples.scenes != 0) & np.isin(examples.scenes, examples.scenes[fold])
    related[fold] = False
    return np.flatnonzero(related)
