"""Knowing a test image that the model has learned, even if it was saved again or resized."""

import numpy as np

from everlearn.images.fingerprint import (
    FINGERPRINT_TOLERANCE,
    fingerprint,
    fingerprint_array,
    same_fingerprint,
    same_photograph,
)
from everlearn.learner.model import Model
from everlearn.sources.decoded import DecodedImage

CANDIDATES = 4  # the learned images with the nearest fingerprints, whose thumbnails are then compared


class LearnedImages:
    def __init__(self, model: Model) -> None:
        self._model = model
        fingerprints = model.rows.fingerprints()
        for row in map(model.rows.get, model.rows.unsketched()):  # a file from before version 3 has none
            if row.thumbnail:
                fingerprints[row.key] = fingerprint(row.thumbnail)
        self._keys = list(fingerprints)
        self._fingerprints = fingerprint_array(list(fingerprints.values()))
        self._squares = (self._fingerprints**2).sum(axis=1)

    def __contains__(self, image: DecodedImage) -> bool:
        if self._model.rows.find(image.id, image.digest) or self._model.was_trained_on(image.id):
            return True
        if not image.thumbnail or not self._keys:
            return False
        own = fingerprint_array([fingerprint(image.thumbnail)])[0]
        distances = self._squares - 2 * self._fingerprints @ own
        for place in np.argpartition(distances, min(CANDIDATES, len(distances)) - 1)[:CANDIDATES]:
            is_near = np.abs(self._fingerprints[place] - own).max() <= FINGERPRINT_TOLERANCE
            if is_near and self._is_same(image.thumbnail, self._keys[place]):
                return True
        return False

    def _is_same(self, thumbnail: bytes, key: int) -> bool:
        row = self._model.rows.find_key(key)
        if row is None:  # another program has just forgotten it
            return False
        if row.thumbnail:
            return same_photograph(thumbnail, row.thumbnail)
        return row.fingerprint is not None and same_fingerprint(fingerprint(thumbnail), row.fingerprint)
