"""Fixed random features beside the encoder's, so that a linear head can draw curved boundaries."""

from dataclasses import dataclass
from functools import cache
from hashlib import shake_128
from math import pi, sqrt
from typing import TYPE_CHECKING

import numpy as np

from everlearn.encoders.protocol import Features
from everlearn.heads.protocol import Floats
from everlearn.heads.sums import ONE, unit

if TYPE_CHECKING:
    from everlearn.encoders.graph import Graph

MEAN = sqrt(2 / pi)  # of a projection's absolute value
WEIGHT = 1 / 28


@dataclass(frozen=True)
class RandomFeatures:
    """The absolute values of `count` sums of the unit features, each with random signs."""

    count: int

    def apply(self, features: Features) -> Features:
        if not self.count:
            return features
        rounded = np.rint(unit(features) * ONE)  # whole numbers, so the product is exact in any batch
        added = np.abs(rounded @ random_signs(features.shape[1], self.count)) / ONE
        return np.hstack([rounded / ONE, WEIGHT * (added - MEAN)]).astype(np.float32)

    def to_onnx(self, graph: "Graph", x: str, expanded_width: int) -> str:
        if not self.count:
            return x
        op, x = graph.op, graph.unit(x)
        added = op("Abs", op("MatMul", x, random_signs(expanded_width - self.count, self.count)))
        return op("Concat", x, op("Mul", op("Sub", added, MEAN), WEIGHT), axis=1)


@cache
def random_signs(width: int, count: int) -> Floats:
    """From a hash, since numpy does not promise the same random numbers in every version."""
    bits = np.frombuffer(shake_128(b"everlearn").digest(width * count), np.uint8) & 1
    return 2.0 * bits.reshape(width, count) - 1
