"""Temperature scaling of a method's scores, and from the in-distribution score to `novelty` and `unknown`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from everlearn.heads.acceptance import Acceptance
from everlearn.heads.protocol import Floats

MIN_EXAMPLES = 20  # left out; with fewer, the lowest twentieth cannot be told


@dataclass(frozen=True)
class Calibration:
    scale: float  # turns scores into logits
    in_distribution: Sequence[float]  # the scores of left-out examples, or evenly spaced quantiles; ascending
    accuracy: float | None = None  # on those examples; None in a default calibration
    acceptance: Acceptance | None = None  # where a precision is promised
    scenes: int | None = None  # the distinct ones among those examples; None counts each example as one

    def to_json(self) -> dict[str, Any]:
        return {
            "scale": self.scale,
            "familiarity": list(self.in_distribution),
            "accuracy": self.accuracy,
            "acceptance": self.acceptance and self.acceptance.to_json(),
            "scenes": self.scenes,
        }

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> "Calibration":
        acceptance = Acceptance.from_json(saved["acceptance"]) if saved.get("acceptance") else None
        return cls(float(saved["scale"]), saved["familiarity"], saved["accuracy"], acceptance, saved.get("scenes"))

    def probabilities(self, scores: Floats) -> NDArray[np.float64]:
        logits = self.scale * scores.astype(np.float64)
        odds: NDArray[np.float64] = np.exp(logits - logits.max(axis=1, keepdims=True))
        odds /= odds.sum(axis=1, keepdims=True)
        return odds

    def threshold(self, rate: float) -> float:
        """A new image of a taught class falls below the k-th lowest of n distinct scenes with probability k / (n + 1).

        Near-copies only fill the steps between those places.
        """
        if rate in (0, 1):
            return np.inf if rate else -np.inf
        values = self.in_distribution
        place = rate * (self._distinct + 1)
        if place < 1:
            return values[0] - (1 - place) * self._tail
        index = int((place - 1) * len(values) / self._distinct + 1e-9)
        return values[min(index, len(values) - 1)]

    def novelty(self, in_distribution: Floats) -> NDArray[np.float64]:
        """The share of taught images that score higher. It is interpolated, so that it ranks as the score does."""
        seen = self.in_distribution
        places = 1 + np.arange(len(seen)) * self._distinct / len(seen)
        values = [seen[0] - self._tail, *seen, seen[-1] + self._tail]
        shares = [1, *(1 - places / (self._distinct + 1)), 0]
        return np.asarray(np.interp(in_distribution, values, shares))

    @property
    def _distinct(self) -> int:
        return self.scenes or len(self.in_distribution)

    @property
    def _tail(self) -> float:
        """How far the scores are taken to reach past those that were seen."""
        return (self.in_distribution[len(self.in_distribution) // 2] - self.in_distribution[0]) / 2


def fit_scale(gaps: NDArray[np.float64], trials: int) -> float:
    """The most likely scale, given each wrong class's score less the right one's (ascending).

    Flawless trials would make it infinite. So, by Jeffreys' prior, each trial goes to the best wrong class
    with probability 1 / (2 trials + 2). A group is one trial, however many frames it has.
    """
    gaps = gaps[np.isfinite(gaps[:, -1])]
    if not gaps.any():
        return 1.0
    gaps = np.column_stack([np.zeros(len(gaps)), gaps])
    finite, target = np.nan_to_num(gaps, neginf=0), gaps[:, -1].mean() / (2 * trials + 2)
    low, high = 1e-3, 1e4
    for _ in range(30):  # the loss is convex in the scale: bisect on its slope
        scale = (low * high) ** 0.5
        slope = (Calibration(scale, ()).probabilities(gaps) * finite).sum(axis=1).mean() - target
        low, high = (low, scale) if slope > 0 else (scale, high)
    return float(scale)
