"""One change to a model: drafted apart from the file, and then committed whole."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace

from everlearn.errors import EverlearnError
from everlearn.learner.model import Model, examples_of
from everlearn.learner.scenes import sketched, update_scenes
from everlearn.learner.update.calibration import calibrate
from everlearn.methods.examples import Examples
from everlearn.methods.memories import by_class
from everlearn.methods.protocol import Additive, Refittable
from everlearn.reprs import brief
from everlearn.sources.sample import Skipped
from everlearn.store.history import ChangeRecord, LessonRecord
from everlearn.store.reader import RowReader
from everlearn.store.rows import NO_LABEL, Row
from everlearn.streams import batched

MAX_CLASSES = 10_000


@dataclass
class Changed:
    """What `forget`, `rename` or `undo` did."""

    change: str  # in a sentence
    images: int = 0  # forgotten, moved or brought back
    classes: dict[str, int] = field(default_factory=dict)  # as they are now
    skipped: list[Skipped] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def __repr__(self) -> str:
        return brief(self, "change", "classes", "skipped", "notes")


def check_class_count(count: int) -> None:
    if count > MAX_CLASSES:
        raise EverlearnError(
            f"That makes {count:,} classes, and a model holds at most {MAX_CLASSES:,}. "
            "Check that the labels are classes and not file names, or split them over several models."
        )


class Change:
    """Works on its own copy of the model, so that predictions go on from the last whole state."""

    def __init__(self, base: Model) -> None:
        self.base = base
        self.model = replace(base, snapshot=deepcopy(base.snapshot)).pinned()
        self.snapshot, self.rows = self.model.snapshot, self.model.rows
        self.rows.discard_draft()
        self.reader = RowReader(self.rows)
        self.notes: list[str] = []
        self.lessons: list[LessonRecord] = []
        self.history: list[ChangeRecord] = []
        self.untested: list[int] = []  # the classes that the last calibration could not test
        self._first_changed: dict[int, bytes] = {}  # the lowest changed picture of each class whose scenes are stale
        self._names = {name: place for place, name in enumerate(self.snapshot.names)}
        self._ids = dict(base.classes) | self.snapshot.aliases

    def class_id(self, name: str) -> int:
        """The id of a class, by its name or an old one. A new name makes a new class."""
        if name not in self._ids:
            self._ids[name] = len(self.snapshot.classes)
            self.snapshot.classes.append(name)
            self.snapshot.counts.append(0)
        return self._ids[name]

    def add(self, row: Row) -> None:
        self.snapshot.last_key += 1
        if row.label != NO_LABEL:
            self.snapshot.counts[row.label] += 1
            self.mark_changed(row)
            row = sketched(replace(row, scene=None))
        self.rows.put(replace(row, key=self.snapshot.last_key))

    def mark_changed(self, row: Row) -> None:
        """The row joins or leaves its class, whose scenes must then be found again."""
        self._first_changed[row.label] = min(row.picture, self._first_changed.get(row.label, row.picture))

    def remove(self, rows: Sequence[Row]) -> None:
        """Remove examples, and subtract them where the method can."""
        if isinstance(self.model.method, Additive):
            self.subtract(rows, self.base, "Give their files, on the kind of processor that taught them")
        for row in rows:
            self.rows.remove(row.key)
            self.snapshot.counts[row.label] -= 1
            self.mark_changed(row)

    def clear_pool(self) -> int:
        """Gives how many samples it had."""
        keys = self.rows.pool_keys()
        for key in keys:
            self.rows.remove(key)
        self.snapshot.checks = {}
        return len(keys)

    def abandon_pool(self) -> None:
        """Much of the pool goes unlabelled. Its checks no longer speak for it, and what was picked from it stays so."""
        self.snapshot.checks = {}
        self.snapshot.abandoned_key = self.snapshot.last_key

    def subtract(self, rows: Sequence[Row], holder: Model, way_out: str) -> None:
        method = self.model.method
        assert isinstance(method, Additive)
        if lacking := sum(row.features is None for row in rows):
            raise EverlearnError(
                f"{lacking:,} of these images cannot be taken out exactly, so nothing was changed. They have left the "
                f"model's memory (memory={holder.config.memory}), and only the very features that were added can "
                f"be subtracted. {way_out}; or teach a new model."
            )
        for batch in batched(rows, 1024):
            method.subtract(examples_of(batch))

    def end_class(self, label: int, heir: int | None = None) -> None:
        """Its id is never used again. The history keeps its names only while the `heir` to its images lives."""
        snapshot = self.snapshot
        snapshot.classes[label] = ""
        snapshot.aliases = {name: target for name, target in snapshot.aliases.items() if target != label}
        for place, (name, owner) in enumerate(snapshot.names):
            if owner == label:
                snapshot.names[place] = ("", label) if heir is None else (name, heir)

    def emptied(self) -> list[int]:
        return [label for label, had in enumerate(self.base.snapshot.counts) if had and not self.snapshot.counts[label]]

    def record(self, kind: str, summary: str, classes: Sequence[tuple[str, int, int]] = ()) -> None:
        """Add this change to the history, with the name, the id and the count of images of each class concerned.

        Each {} in `summary` stands for the next of them. Call this before `end_class`.
        """
        places, self.snapshot.made_by = list[tuple[int, int]](), summary.format(*(repr(c[0]) for c in classes))
        for name, label, images in classes:
            if (place := self._names.setdefault((name, label), len(self.snapshot.names))) == len(self.snapshot.names):
                self.snapshot.names.append((name, label))
            places.append((place, images))
        self.history.append(ChangeRecord(kind, summary, places, self.snapshot.lessons if kind == "lesson" else None))

    def memory(self) -> Examples:
        return Examples(self.rows.memory(), self.reader)

    def refit(self) -> None:
        """After examples were removed or moved, for a method that did not subtract them."""
        method, memory = self.model.method, self.memory()
        assert isinstance(method, Refittable)
        if len(memory):
            method.refit(memory, self.snapshot.classes)
        elif any(self.snapshot.classes):
            raise EverlearnError(
                f"{method.traits.name} learns from its memory alone, and that would leave it empty. "
                "Teach the other classes again first."
            )
        else:
            self.snapshot.state = {}
            del self.model.method

    def keep(self, kept: Examples) -> None:
        """Make these the memory, with their ranks and what they carry, and evict all others."""
        self._sketch_old_rows()  # while they have their features
        ranks = dict(zip(kept.ids.tolist(), kept.ranks.tolist(), strict=True))
        held = self.memory()
        for key, rank in zip(held.ids.tolist(), held.ranks.tolist(), strict=True):
            if key not in ranks:
                self.rows.put(self.rows.get(key).evicted())
            elif rank != ranks[key] or key in kept.carried:
                row = self.rows.get(key)
                self.rows.put(replace(row, rank=ranks[key], arrays={**(row.arrays or {}), **kept.carried.get(key, {})}))

    def trim(self) -> None:
        if (capacity := self.model.config.capacity) is not None:
            self.keep(by_class(self.memory(), capacity))

    def find_scenes(self) -> None:
        """Bring the scenes of the changed classes up to date."""
        self._sketch_old_rows()
        while self._first_changed:
            update_scenes(self.rows, *self._first_changed.popitem())

    def _wipe_sketches(self) -> None:
        """memory=0 promises that nothing is kept of the images."""
        for key in self.rows.fingerprints():
            self.rows.put(replace(self.rows.get(key), scene=None, sketch=None, fingerprint=None))

    def _sketch_old_rows(self) -> None:
        """Those of a file from before version 3."""
        for row in map(self.rows.get, self.rows.unsketched()):
            self.rows.put(sketched(row))
            self.mark_changed(row)

    def calibrate(self) -> None:
        self.find_scenes()
        self.snapshot.calibration = {}
        if any(self.snapshot.classes):
            calibration, self.untested = calibrate(self.model, self.reader)
            self.snapshot.calibration = calibration.to_json()

    def commit(self, *, undoable: bool = True) -> None:
        check_class_count(sum(map(bool, self.snapshot.classes)))
        calibration = self.snapshot.calibration
        if calibration.get("accuracy") is not None and "scenes" not in calibration:  # near-copies were not left out
            self.calibrate()
        if "config" in vars(self.model) and self.model.config.memory == 0:
            self._wipe_sketches()
        if "method" in vars(self.model) and (self.snapshot.state or any(self.snapshot.classes)):
            self.snapshot.state = self.model.method.state()
        if "config" in vars(self.model):
            self.snapshot.settings = self.model.config.to_json()
        self.model.file.commit(self.snapshot, self.history, self.lessons, undoable=undoable)
        self.rows.discard_draft()
