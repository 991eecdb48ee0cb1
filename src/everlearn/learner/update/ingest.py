"""Reading a lesson's samples: the long part of a lesson, which changes nothing yet."""

import os
from collections.abc import Iterable
from dataclasses import replace

from everlearn.errors import EverlearnError
from everlearn.images.decode import from_array, square
from everlearn.learner.model import Model
from everlearn.learner.scales import Survey
from everlearn.learner.scenes import sketched
from everlearn.learner.update.change import check_class_count
from everlearn.methods.protocol import pixel_size
from everlearn.pipeline import Pipeline
from everlearn.sources.decoded import DecodedImage, Loaded
from everlearn.sources.sample import Labeller, Sample, Skipped, class_name
from everlearn.store.examples import Stale
from everlearn.store.rows import NO_LABEL, Row
from everlearn.store.staging import Staging


class Ingest:
    """Rows in `staging` are labelled by their place in `names`, since another writer may add classes meanwhile."""

    def __init__(
        self, model: Model, pipeline: Pipeline, *, relabel: bool = False, dry_run: bool = False, reviewed: bool = False
    ) -> None:
        self.reviewed = reviewed  # a person has checked every label, and not only those that were wrong
        self.model, self.pipeline, self.relabel, self.dry_run = model, pipeline, relabel, dry_run
        self.staging, self.names = Staging(), dict[str, int]()
        self.by_id = False  # whether it names samples that the model holds, as the answers to `suggest` do
        self.skipped: list[Skipped] = []
        self.redirected: dict[str, str] = {}
        self._survey, self._read = Survey(), False
        self._lazy = model.config.method.traits.lazy
        self._deferred: dict[bytes, Sample | DecodedImage] = {}  # for a lazy method, by id
        self._count, self._has_pool = 0, bool(model.rows.pool_size())

    def read(self, samples: Iterable[Sample | DecodedImage], total: int | None) -> None:
        def wanted(sample: Sample, id: bytes, digest: bytes) -> bool:
            return not self._lazy and self._will_learn(sample, id, digest) and not self._pooled(id, digest)

        unread = (sample for sample in samples if not self._stage_by_id(sample))
        for item in self.pipeline.each(unread, "Reading", total, wanted=wanted, thumbnails=True):
            if isinstance(item, Skipped):
                self.skipped.append(item)
            else:
                self._stage_image(item)

    def stage(self, row: Row, name: str) -> None:
        self._count += 1
        self._survey.scales.add([row.scale] if row.scale else [])
        if (current := self.model.current_name(name)) != name:
            self.redirected[name] = current
        label = self.names.setdefault(current, len(self.names))
        check_class_count(len(self.names))
        self.staging.put(replace(row, key=self._count, label=label))

    def notes(self) -> list[str]:
        """On how the pictures were decoded. To be asked before they are committed."""
        worth_saying = self._read or self._survey.scales.count
        return self._survey.notes(self.model.decoding, self.model.rows.scales()) if worth_saying else []

    def is_complete(self, row: Row) -> bool:
        """Whether the row holds what the method reads."""
        has_features = row.features is not None or not self.model.encoder
        return has_features and ("pixels" in (row.arrays or ()) or not pixel_size(self.model.method))

    def can_complete(self, row: Row) -> bool:
        return self.dry_run or self.is_complete(row) or row.id in self._deferred

    def complete(self, rows: list[Row]) -> list[Row]:
        """Encode those of a drafted lesson's rows that a lazy method now asks for."""
        lacking, done = [row for row in rows if not self.is_complete(row)], dict[int, Row]()
        if not lacking:
            return rows
        if any(row.id not in self._deferred for row in lacking):
            raise Stale
        images = self.pipeline.each((self._deferred[row.id] for row in lacking), "Encoding", len(lacking))
        for row, image in zip(lacking, images, strict=True):
            done[row.key] = sketched(completed(self.model, row, _unchanged(row, image)))
            self.model.rows.put(done[row.key])
        return [done.get(row.key, row) for row in rows]

    def close(self) -> None:
        self.staging.close()

    def _stage_by_id(self, sample: Sample | DecodedImage) -> bool:
        """Whether the model holds all that is needed of it, so that its file may be gone."""
        if not (isinstance(sample, Sample) and sample.id and sample.label):
            return False
        if (row := self.model.rows.find_any(sample.id)) is None or not self.is_complete(row):
            return False
        self.by_id = True
        self.stage(replace(row, labelled_by=sample.labelled_by, group=sample.group or row.group), sample.label)
        return True

    def _stage_image(self, image: DecodedImage) -> None:
        sample, row = image.sample, new_row(image, labelled_by=image.sample.labelled_by)
        assert sample.label is not None
        self._read = True
        self._survey.caveats.add(sample.source, image.caveat)
        if pooled := self._pooled(row.id, row.picture):
            image = replace(image, features=pooled.features)
        if image.features or self._will_learn(sample, row.id, row.picture):
            if self._lazy and not image.features:  # a file is read again if it is asked for
                self._deferred[row.id] = sample if sample.on_disk else image
            else:
                row = completed(self.model, row, image)
        self.stage(row, sample.label)

    def _pooled(self, id: bytes, digest: bytes) -> Row | None:
        row = self.model.rows.find_any(id, digest) if self._has_pool else None
        return row if row and row.label == NO_LABEL else None

    def _will_learn(self, sample: Sample, id: bytes, digest: bytes) -> bool:
        if self.dry_run or self.staging.has(digest):
            return False
        known, name = self.model.rows.find(id, digest), self.model.current_name(sample.label or "")
        if known is None or is_overruled(known, sample.labelled_by):
            return True
        return self.relabel and self.model.classes.get(name) != known.label


def labelled_ids(ids: Iterable[str], label: object, labels: Iterable[object] | None) -> list[tuple[str, str]]:
    """Each id with its class's name, once."""
    listed = [ids] if isinstance(ids, str) or not isinstance(ids, Iterable) else list(ids)
    if labels is None:
        names = [class_name(label)] * len(listed)
    else:
        names = [class_name(name) for name in labels]
        if label is not None or isinstance(labels, str) or len(names) != len(listed):
            raise EverlearnError("Give either one label for all the ids, or labels=[...] with one for each id.")
    return list(dict.fromkeys(zip(map(str, listed), names, strict=True)))


def is_overruled(known: Row, by: Labeller | None) -> bool:
    """A person's label takes the place of the model's, whether or not they agree."""
    return known.labelled_by == "model" and by == "person"


def new_row(image: DecodedImage, *, labelled_by: Labeller | None) -> Row:
    sample, id = image.sample, image.id
    return Row(
        *(0, id, image.digest),
        group=sample.group or (None if id == image.file else _file_group(image.file)),
        labelled_by=labelled_by,
        selection=sample.selection,
        file=None if id == image.file else image.file,
        box=sample.box,
        time=sample.time,
        scale=image.scale,
        source=os.path.abspath(sample.source) if sample.on_disk else sample.source,
        thumbnail=image.thumbnail,
    )


def given_group(row: Row) -> str | None:
    """The row's group, if its source named one."""
    return None if row.file and row.group == _file_group(row.file) else row.group


def _file_group(file: bytes) -> str:
    """The boxes or frames of one file are one group, unless they are given another."""
    return file[:16].hex()


def completed(model: Model, row: Row, image: DecodedImage) -> Row:
    """With what the method reads of the image."""
    if size := pixel_size(model.method):
        row = replace(row, arrays={"pixels": square(from_array(image.pixels), size)})
    return row.encoded(image.features) if image.features else row


def _unchanged(row: Row, image: Loaded) -> DecodedImage:
    if isinstance(image, Skipped) or image.id != row.id:
        raise EverlearnError(f"{row.source} changed during the lesson, so nothing was learned. Run it again.")
    return image
