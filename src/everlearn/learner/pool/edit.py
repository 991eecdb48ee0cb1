"""Adding samples to the pool, and emptying it."""

from dataclasses import dataclass, field

from everlearn.errors import EverlearnError
from everlearn.learner.scales import Survey
from everlearn.learner.update.change import Change
from everlearn.learner.update.ingest import completed, new_row
from everlearn.reprs import brief
from everlearn.sources.resolve import Samples
from everlearn.sources.sample import NoReadableImage, Sample, Skipped


@dataclass
class Pooled:
    """What `pool` did."""

    added: int = 0
    duplicates: int = 0  # of pooled or learned samples
    skipped: list[Skipped] = field(default_factory=list)
    pool: int = 0  # its size now
    notes: list[str] = field(default_factory=list)

    def __repr__(self) -> str:
        return brief(self, "added", "duplicates", "skipped", "pool", "notes")


def add_to_pool(change: Change, samples: Samples) -> Pooled:
    model, result, survey = change.base, Pooled(), Survey()
    if not model.encoder:
        raise EverlearnError(
            f"A pool holds a frozen encoder's features, and {model.config.method.traits.name} has none. "
            "Label the images in a model with the default method, and `everlearn rebuild` that."
        )
    if model.config.memory == 0:
        raise EverlearnError("With memory=0 a model keeps no paths, thumbnails or features, so no pool. Set it higher.")

    if not change.rows.pool_size():
        change.abandon_pool()  # any earlier one

    def is_new(sample: Sample, id: bytes, digest: bytes) -> bool:
        return change.rows.find_any(id, digest) is None

    with model.pipeline(model.file.path) as pipeline:
        for image in pipeline.each(samples, "Pooling", samples.count(), wanted=is_new, thumbnails=True):
            if isinstance(image, Skipped):
                result.skipped.append(image)
            elif image.features and is_new(image.sample, image.id, image.digest):
                change.add(completed(model, new_row(image, labelled_by=None), image))
                survey.add(image)
                result.added += 1
            else:
                result.duplicates += 1
        if result.added:
            change.snapshot.checks = {}  # they were no sample of these images
            result.notes += survey.notes(model.decoding, model.rows.scales())
            change.record("pool", f"pool {result.added:,} image{'s' * (result.added != 1)}")
            change.commit()
        elif not result.duplicates:
            raise NoReadableImage(result.skipped, "pool")
    result.pool = change.rows.pool_size()
    return result


def clear_pool(change: Change) -> Pooled:
    """For good, as `forget`."""
    if change.clear_pool():
        change.record("pool", "clear the pool")
        change.commit(undoable=False)
    return Pooled()
