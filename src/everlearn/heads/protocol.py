"""The arrays that heads take, and what they give."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Integers: TypeAlias = NDArray[np.int64]
State: TypeAlias = dict[str, Any]
"""Named values: each a numpy array, or anything that JSON can hold."""


class Output(NamedTuple):
    scores: Floats  # (n, classes); -inf for a class that cannot be predicted
    in_distribution: Floats  # (n,); low for an image unlike any that was taught

    def take(self, rows: slice | NDArray[np.bool_]) -> "Output":
        return Output(self.scores[rows], self.in_distribution[rows])
