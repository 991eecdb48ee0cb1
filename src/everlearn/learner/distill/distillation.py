"""Training a student on a model's pictures, within a given time."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory
from time import monotonic
from typing import Any

import numpy as np
from numpy.typing import NDArray

from everlearn.encoders.protocol import MAIN_VIEW, Features, Views, encode, stacked
from everlearn.encoders.student import Student, save_student
from everlearn.errors import EverlearnError, needs_extra
from everlearn.heads.protocol import Integers
from everlearn.heads.sums import unit
from everlearn.images.decode import Pixels, from_array, square
from everlearn.learner.distill.pictures import Pictures
from everlearn.learner.distill.report import without
from everlearn.learner.model import Model
from everlearn.machine import unfinished
from everlearn.methods.examples import ArrayReader
from everlearn.methods.memories import places
from everlearn.methods.predictor import Predictor
from everlearn.methods.protocol import Additive
from everlearn.sources.resolve import Sources, each_source
from everlearn.store.rows import NO_LABEL

MINUTES, MOST_MINUTES = 10.0, 7 * 24 * 60
SIZE, STRIDE = 160, 32  # the student's side in pixels is a multiple of its stride
WIDTH = 384  # of its main view, at most
READING_SHARE = 0.4  # of the time, at most, goes to asking the teacher about new pictures
LEAST_TRAINING_SHARE, REPORT_SECONDS = 0.25, 6
PROBES, PROBES_OF_A_CLASS = 96, 6


@contextmanager
def trained_student(
    teacher: Model,
    out: Path,
    minutes: float,
    sources: Sources | None,
    images: Sources | None,
    reading: Mapping[str, Any],
) -> Iterator[tuple[Path, Pictures]]:
    """A temporary folder with the student's files. Until the block has ended, the same call resumes this one."""
    started, size = monotonic(), _student_size(teacher)
    if isinstance(minutes, bool) or not isinstance(minutes, int | float) or not 0 < minutes <= MOST_MINUTES:
        raise EverlearnError(f"minutes is a number above 0 and up to {MOST_MINUTES:,}; not {minutes!r}.")
    with needs_extra("torch", "Distilling"):
        from everlearn.nets.student import StudentNet, Targets, epochs_for

        network = StudentNet(size, teacher.runtime.device)
    samples = None if sources is None else teacher.samples(sources, reading)
    moved = [] if images is None else list(each_source(images))
    has_pool = bool(teacher.rows.pool_size())
    with teacher.pipeline(out) as pipeline, TemporaryDirectory(prefix="everlearn-") as folder:
        pictures, before = Pictures(teacher, replace(pipeline, remote=None), size), monotonic()
        pictures.read_examples(moved, reading, share=0.5 if samples or has_pool else 1)
        closing = REPORT_SECONDS + monotonic() - before  # the student's own lesson reads them all again
        pictures.read_pool(moved, reading, share=0.5 if samples else 1)
        if samples:
            pictures.read_sources(samples, READING_SHARE * 60 * minutes)
        pictures.set_aside()
        targets = Targets(*_targets(teacher, pictures))
        seconds = max(started + 60 * minutes - closing - monotonic(), LEAST_TRAINING_SHARE * 60 * minutes)
        asked = f"{float(minutes)} {samples and samples.count()}".encode()
        job = sha256(bytes(out.absolute()) + teacher.snapshot.digest + asked).hexdigest()
        checkpoint = unfinished() / f"{job[:32]}.safetensors"
        network.fit(targets, seconds, epochs_for(minutes), teacher.runtime.progress, checkpoint)
        save_student(Path(folder), *network.folded(), (picture.id for picture in pictures.trained))
        yield Path(folder), pictures
        with suppress(OSError):
            checkpoint.unlink()


def _student_size(teacher: Model) -> int:
    if not teacher.encoder or not isinstance(teacher.method, Additive):
        raise EverlearnError(
            f"{teacher.config.method.traits.name} cannot leave examples out of what it has learned, so a student could "
            "not be tested against it. `everlearn rebuild` the model with --method exact, and distil that."
        )
    if isinstance(teacher.encoder, Student):
        raise EverlearnError("This model's encoder is a student already. Teach its teacher, and distil that again.")
    if teacher.size < STRIDE:
        raise EverlearnError(
            f"This model sees images at {teacher.size} px, and a student needs {STRIDE} or more. "
            "`everlearn rebuild` it with --encoder facebook/dinov2-small, and distil that."
        )
    return min(SIZE, teacher.size // STRIDE * STRIDE)


def _targets(model: Model, pictures: Pictures) -> tuple[Pixels, Features, Features, int, NDArray[np.bool_]]:
    """From the teacher without the held-out examples. A person's label stands in place of its answer."""
    teacher = without(model, pictures.unseen, [picture.features for picture in pictures.unseen])
    views, pixels = stacked([x.features for x in pictures.trained]), np.stack([x.pixels for x in pictures.trained])
    probabilities = _probabilities(teacher, views)
    surest = np.argsort(-probabilities.max(axis=1))
    for row, picture in enumerate(pictures.trained):
        if picture.label != NO_LABEL:
            probabilities[row] = model.columns == picture.label
    labels = probabilities.argmax(axis=1)
    order = places(labels, np.argsort(surest))
    probes = np.argsort(order, kind="stable")[: min(PROBES, int((order < PROBES_OF_A_CLASS).sum()))]
    return pixels, probabilities, *_features(views), _may_flip(model, teacher, pixels[probes], labels[probes])[labels]


def _may_flip(model: Model, teacher: Predictor, pixels: Pixels, labels: Integers) -> NDArray[np.bool_]:
    """For each class, whether the teacher knows these pictures of it in a mirror. An arrow or a letter may change."""
    assert model.encoder
    mirrored = np.stack([square(from_array(np.fliplr(image)), model.size) for image in pixels])
    same = _probabilities(teacher, encode(model.encoder, mirrored)).argmax(axis=1) == labels
    counts, kept = (np.bincount(labels, weights, len(model.names)) for weights in (None, same))
    return np.asarray(kept > 0.75 * counts)


def _features(views: Views) -> tuple[Features, int]:
    """The views side by side, centred and of equal spread; and the width of the main one, which comes first."""
    centred = {name: (units := unit(features)) - units.mean(axis=0) for name, features in sorted(views.items())}
    if (main := centred.pop(MAIN_VIEW)).shape[1] > WIDTH:  # its principal components
        main = main @ np.linalg.eigh(main.T @ main)[1][:, -WIDTH:]
    scaled = [view / max(float(np.linalg.norm(view)), 1e-12) for view in (main, *centred.values())]
    return unit(np.hstack(scaled)).astype(np.float32), main.shape[1]


def _probabilities(teacher: Predictor, views: Views) -> Features:
    batches = ArrayReader(features=views).examples().batches()
    return np.concatenate([teacher.predict(batch).probabilities for batch in batches], dtype=np.float32)
