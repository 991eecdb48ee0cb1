"""All of a model but its examples and its history, as JSON and safetensors."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load, save

from everlearn.store.migrations import FORMAT, upgraded_summary


@dataclass
class Snapshot:
    settings: dict[str, Any]
    classes: list[str] = field(default_factory=list)  # by id; a forgotten class leaves an empty name
    counts: list[int] = field(default_factory=list)
    aliases: dict[str, int] = field(default_factory=dict)  # old names, and the ids that they now mean
    # Each name that the history refers to, with the class that has its images now. Forgetting that class empties it.
    names: list[tuple[str, int]] = field(default_factory=list)
    state: dict[str, Any] = field(default_factory=dict)
    calibration: dict[str, Any] = field(default_factory=dict)
    checks: dict[str, Any] = field(default_factory=dict)  # the random sample of the pool that has been drawn
    lessons: int = 0
    changes: int = 0
    last_key: int = 0  # of the examples' rows
    abandoned_key: int = 0  # `last_key` when a pool was last given up unlabelled
    made_by: str = ""  # the summary of the change that made this snapshot, for undo to name
    digest: bytes = b""  # of the revision that this was read from; empty for a model not yet written

    def pack(self) -> tuple[str, bytes]:
        plain, arrays = pack_state(self.state)
        summary = {
            "format": FORMAT,
            "settings": self.settings,
            "classes": self.classes,
            "counts": self.counts,
            "aliases": self.aliases,
            "names": self.names,
            "state": plain,
            "calibration": self.calibration,
            "checks": self.checks,
            "lessons": self.lessons,
            "changes": self.changes,
            "last_key": self.last_key,
            "abandoned_key": self.abandoned_key,
            "change": self.made_by,
        }
        return json.dumps(summary), arrays

    @classmethod
    def unpack(cls, summary: str, arrays: bytes, digest: bytes) -> "Snapshot":
        saved = upgraded_summary(json.loads(summary))
        return cls(
            settings=saved["settings"],
            classes=saved["classes"],
            counts=saved["counts"],
            aliases=saved["aliases"],
            names=[(name, label) for name, label in saved["names"]],
            state=saved["state"] | load(arrays),
            calibration=saved["calibration"],
            checks=saved["checks"],
            lessons=saved["lessons"],
            changes=saved["changes"],
            last_key=saved["last_key"],
            abandoned_key=saved["abandoned_key"],
            made_by=saved["change"],
            digest=digest,
        )


def digest_of(revision: int, summary: str, arrays: bytes) -> bytes:
    digest = sha256(f"{revision} {summary}".encode())
    digest.update(arrays)
    return digest.digest()


def pack_state(state: Mapping[str, Any]) -> tuple[dict[str, Any], bytes]:
    """A method's state, split into what JSON holds and what safetensors holds."""
    arrays = {name: value for name, value in state.items() if isinstance(value, np.ndarray)}
    plain = {name: v.item() if isinstance(v, np.generic) else v for name, v in state.items() if name not in arrays}
    return plain, pack_arrays(arrays)


def pack_arrays(arrays: Mapping[str, NDArray[Any]]) -> bytes:
    return save({name: np.require(array, requirements="C") for name, array in arrays.items()})
