"""A model's scenes: which of its examples are near-copies of one another."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from everlearn.heads.calibration import MIN_EXAMPLES
from everlearn.heads.protocol import Floats, Integers
from everlearn.heads.scenes import find_scenes, sketch
from everlearn.images.decode import Pixels, from_array, square
from everlearn.images.fingerprint import fingerprint, same_fingerprint
from everlearn.methods.examples import ID, LABEL, SCENE
from everlearn.store.examples import ExampleTable, Sketched
from everlearn.store.rows import Row, in_order, picture_rank

# Near-copies are looked for among the first so many examples of a class, in the order of their hashes.
KEPT_WINDOW = 2000  # for the scenes that every change keeps up to date. Calibration uses no later example
FULL_WINDOW = 10_000  # for work that goes through all the examples anyway


def sketched(row: Row) -> Row:
    """The row with its sketch and its fingerprint. One that has left the memory keeps those that it has."""
    if row.thumbnail:
        row = replace(row, fingerprint=fingerprint(row.thumbnail))
    if row.features:
        return replace(row, sketch=sketch(in_order(row.features)))
    if row.arrays and "pixels" in row.arrays:
        return replace(row, sketch=sketch(_pixel_views(row.arrays["pixels"])))
    return row


def update_scenes(rows: ExampleTable, label: int, first_changed: bytes) -> None:
    """Draft the scenes of a class whose examples have changed. `first_changed` is the lowest `picture` among those."""
    examples = rows.sketches(label, KEPT_WINDOW)
    if len(examples) == KEPT_WINDOW:
        last = examples[-1].picture
        if first_changed <= last:
            examples = rows.sketches(label)
        else:  # the window is as it was, so only the new examples lack their scenes
            examples += [one for one in rows.sketches(label, saved=False) if one.picture > last]
    for one, scene in zip(examples, scene_numbers(examples, KEPT_WINDOW), strict=True):
        if one.scene != scene:
            rows.put(replace(rows.get(one.key), scene=scene))


def with_full_scenes(rows: ExampleTable) -> Integers:
    """The index of all labelled examples, with scenes that are found now, in the full window."""
    index = rows.labelled()
    unsketched = set(rows.unsketched())
    for label in np.unique(index[:, LABEL]).tolist():
        members = np.flatnonzero(index[:, LABEL] == label)
        keys = index[members, ID].tolist()
        examples = {one.key: one for one in rows.sketches(label)}
        for key in unsketched.intersection(keys):
            row = sketched(rows.get(key))
            if row.sketch and row.fingerprint:
                examples[key] = Sketched(row.picture, key, None, row.sketch, row.fingerprint)
        ordered = sorted(examples.values())
        scenes = dict(zip((one.key for one in ordered), scene_numbers(ordered, FULL_WINDOW), strict=True))
        index[members, SCENE] = [scenes.get(key, 0) for key in keys]
    return index


def count_new_scenes(rows: ExampleTable, label: int, last_old_key: int, new: int) -> int | None:
    """The distinct scenes among a class's `new` drafted examples. None if some of them were never encoded."""
    examples = [one for one in rows.sketches(label, saved=False) if one.key > last_old_key]
    if len(examples) < new:
        return None
    if new > KEPT_WINDOW:
        return len(set(scene_numbers(examples, FULL_WINDOW)))
    return len({one.scene for one in examples})


def scene_numbers(examples: Sequence[Sketched], window: int) -> list[int]:
    """For one class's examples, in their order. A scene's number comes from its first picture, and is never 0."""
    if not examples:
        return []
    if _is_one_still_scene(examples):
        firsts = [0] * len(examples)
    else:
        firsts = find_scenes([one.sketch for one in examples], window).tolist()
    return [picture_rank(examples[first].picture) or 1 for first in firsts]


def _is_one_still_scene(examples: Sequence[Sketched]) -> bool:
    """Sketches are compared about their class's centre, so they cannot show that a whole class is one scene.

    Fingerprints can, if little moves. A larger class of equal fingerprints may well be distinct parts in one jig.
    """
    first = examples[0].fingerprint
    return len(examples) < MIN_EXAMPLES and all(same_fingerprint(first, one.fingerprint) for one in examples)


def _pixel_views(pixels: Pixels) -> list[Floats]:
    """Features for a method that has no encoder: the coarse layout, and the colours wherever they lie."""
    layout = square(from_array(pixels), 8).astype(np.float64).ravel() - 127.5
    bins = (pixels.reshape(-1, 3) // 43) @ [36, 6, 1]  # six steps of each of red, green and blue
    return [layout, np.sqrt(np.bincount(bins, minlength=216))]
