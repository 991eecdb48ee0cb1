"""One sample as a row of the model file."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from hashlib import sha256
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load

from everlearn.encoders.protocol import MAIN_VIEW, Features, Views
from everlearn.heads import scenes
from everlearn.images.bands import Scale
from everlearn.images.decode import Box
from everlearn.sources.sample import LABELLERS, SELECTIONS, Labeller, Selection
from everlearn.store import schema
from everlearn.store.database import Database, typed
from everlearn.store.snapshot import pack_arrays

NO_LABEL = -1
COLUMNS = ", ".join(schema.EXAMPLE_COLUMNS)


@dataclass(frozen=True)
class Row:
    """The fields from `rank` on are None once a labelled sample has left the memory."""

    key: int
    id: bytes
    picture: bytes
    label: int = NO_LABEL
    lesson: int = 0
    group: str | None = None
    labelled_by: Labeller | None = "person"
    file: bytes | None = None  # its hash, where the sample is only a part of it
    box: Box | None = None
    time: float | None = None
    scale: Scale | None = None  # of a deep picture
    checksum: bytes | None = None
    selection: Selection | None = None
    scene: int | None = None  # equal for near-copies
    sketch: bytes | None = None  # of its features, to find its near-copies by
    fingerprint: bytes | None = None  # of its pixels, to know the same photograph again
    rank: int | None = None
    source: str | None = None
    features: Views | None = None
    thumbnail: bytes | None = None
    arrays: dict[str, NDArray[Any]] | None = None

    def encoded(self, features: Views) -> "Row":
        return replace(self, features=features, checksum=checksum(features))

    def evicted(self) -> "Row":
        return replace(self, rank=None, source=None, features=None, thumbnail=None, arrays=None)


def main_view(row: Row) -> Row:
    """The row as a model with no other view holds it."""
    features = row.features and {MAIN_VIEW: row.features[MAIN_VIEW]}
    sketch = row.sketch and row.sketch[: scenes.WIDTH]
    return replace(row, features=features, checksum=row.checksum and row.checksum[:16], sketch=sketch)


def checksum(features: Views) -> bytes:
    """16 bytes for each view."""
    return b"".join(sha256(view.astype("<f4").tobytes()).digest()[:16] for view in in_order(features))


def in_order(features: Views) -> list[Features]:
    """The main view, and then the others by name."""
    return [features[view] for view in sorted(features, key=lambda view: (view != MAIN_VIEW, view))]


def picture_rank(picture: bytes) -> int:
    """A number that is as good as random, and that orders samples as their `picture` does."""
    return int.from_bytes(picture[:8]) >> 1


def write_row(database: Database, table: str, row: Row) -> None:
    views = dict(row.features or {})
    main = views.pop(MAIN_VIEW).astype("<f4").tobytes() if views else None
    group = row.group and row.group.encode(errors="backslashreplace").decode()
    source = None if row.source is None else row.source.encode(errors="surrogatepass")  # a path need not be UTF-8
    arrays, others = (pack_arrays(named) if named else None for named in (row.arrays, views))
    values = (
        *(row.key, row.id, row.picture, row.label, row.lesson, group, row.checksum, row.rank, source, main),
        *(row.thumbnail, arrays, others, row.file, row.box and json.dumps(row.box), row.time, row.labelled_by),
        row.scale and json.dumps(row.scale),
        *(row.selection, row.scene, row.sketch, row.fingerprint),
    )
    database.run(f"INSERT OR REPLACE INTO {table} VALUES ({', '.join('?' * len(values))})", *values)


def read_scale(text: str) -> Scale:
    return Scale(*(typed(number, float) for number in json.loads(text)))


def read_row(database: Database, values: Sequence[Any]) -> Row:
    key, id, picture, label, lesson, group, saved_checksum, rank, source, main, *rest = values
    thumbnail, arrays, others, file, box, time, labelled_by, scale, selection, scene, sketch, fingerprint = rest
    with database.parsing():
        features = None if main is None else {MAIN_VIEW: np.frombuffer(main, "<f4")} | (load(others) if others else {})
        evicted = rank is None and features is None
        if not evicted and (features and checksum(features)) != saved_checksum:
            raise ValueError("an example fails its checksum")
        if labelled_by not in (LABELLERS if label != NO_LABEL else [None]):
            raise ValueError("an example's label is from nobody")
        if selection is not None and selection not in SELECTIONS:
            raise ValueError("an example has an unknown kind of selection")
        if box is not None:
            box = Box(*(typed(number, int) for number in json.loads(box)))
        return Row(
            *(key, typed(id, bytes), typed(picture, bytes), typed(label, int), typed(lesson, int)),
            *(typed(group, str | None), labelled_by, typed(file, bytes | None), box, typed(time, float | None)),
            scale=None if scale is None else read_scale(scale),
            checksum=typed(saved_checksum, bytes | None),
            selection=selection,
            scene=typed(scene, int | None),
            sketch=typed(sketch, bytes | None),
            fingerprint=typed(fingerprint, bytes | None),
            rank=typed(rank, int | None),
            source=None if source is None else source.decode(errors="surrogatepass"),
            features=features,
            thumbnail=typed(thumbnail, bytes | None),
            arrays=None if arrays is None else load(arrays),
        )
