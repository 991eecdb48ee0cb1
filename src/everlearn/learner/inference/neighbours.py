"""Remembered examples to show: those of a class, and those nearest to an image."""

import numpy as np

from everlearn.heads.protocol import Floats
from everlearn.heads.sums import unit
from everlearn.learner.model import Model
from everlearn.methods.examples import Examples
from everlearn.methods.memories import by_class
from everlearn.methods.protocol import Embedding
from everlearn.predictions import Example
from everlearn.store.reader import RowReader
from everlearn.store.rows import Row

SEARCHED = 500  # of a class's examples, so that the search costs the same however large the class grows


def as_example(model: Model, row: Row) -> Example:
    label = model.snapshot.classes[row.label]
    return Example(row.id.hex(), row.source or "", label, row.thumbnail or b"", row.box, row.time)


def remembered(model: Model, label: int | None, most: int) -> list[Example]:
    chosen = _lowest_ranks(model, model.columns.tolist() if label is None else [label], most)
    return [as_example(model, model.rows.get(key)) for key in by_class(chosen, most).ids.tolist()]


def nearest(model: Model, image: Examples, name: str, most: int) -> tuple[Example, ...]:
    """The class's examples whose features are most like the image's."""
    if not model.encoder and not isinstance(model.method, Embedding):
        return ()
    if name not in model.searched:
        chosen = _lowest_ranks(model, [model.classes[name]], SEARCHED)
        examples = [as_example(model, model.rows.get(key)) for key in chosen.ids.tolist()]
        model.searched[name] = examples, _features(model, chosen) if examples else None
    examples, features = model.searched[name]
    return tuple(examples[i] for i in np.argsort(-features @ _features(model, image)[0])[:most]) if examples else ()


def _lowest_ranks(model: Model, labels: list[int], each: int) -> Examples:
    return Examples(model.rows.lowest_ranks(labels, each), RowReader(model.rows))


def _features(model: Model, images: Examples) -> Floats:
    return unit(model.method.embed(images) if isinstance(model.method, Embedding) else images.features())
