"""Learning from images that have been read: the method's turn, the new memory, and the calibration."""

import json
from collections.abc import Callable, Mapping
from hashlib import sha256
from pathlib import Path

from everlearn.heads.protocol import Integers
from everlearn.learner.info import promise_notes
from everlearn.learner.model import Model
from everlearn.learner.scenes import count_new_scenes
from everlearn.learner.update import edits
from everlearn.learner.update.change import Change, check_class_count
from everlearn.learner.update.ingest import Ingest
from everlearn.learner.update.merge import check_mergeable
from everlearn.learner.update.reconcile import Learned, reconcile
from everlearn.machine import unfinished
from everlearn.methods.examples import ID, Lesson, Memory
from everlearn.methods.memories import teach
from everlearn.methods.protocol import Additive
from everlearn.sources.sample import NoReadableImage
from everlearn.store.examples import Stale
from everlearn.store.history import LessonRecord
from everlearn.store.reader import RowReader


def learn(
    ingest: Ingest, current: Callable[[], Model], values: Mapping[str, object], aliases: Mapping[str, str]
) -> Learned:
    """Where lessons commute, one that finds another writer ahead of it is added to the `current` state."""
    base = ingest.model
    while True:
        try:
            change = Change(base)
            edits.draft_values(change, values)
            result = _draft(change, ingest)
            if (result.classes or result.amended) and not ingest.dry_run:
                change.snapshot.aliases |= {old: change.class_id(name) for old, name in aliases.items()}
                wiped = change.model.config.memory == 0 != base.config.memory
                change.commit(undoable=not wiped)
            elif change.model.config != base.config and not ingest.dry_run:
                edits.set_values(Change(base), values)
            return result
        except Stale:
            tried, base = base, current()
            commutes = isinstance(base.method, Additive)
            if base.snapshot.digest == tried.snapshot.digest or not (commutes or ingest.dry_run):
                raise
            if commutes:
                check_mergeable([ingest.model, base])


def _draft(change: Change, ingest: Ingest) -> Learned:
    result, snapshot = reconcile(change, ingest), change.snapshot
    check_class_count(sum(map(bool, snapshot.classes)))
    if not (result.classes or result.amended):
        if not result.duplicates and len(result.skipped) == len(ingest.skipped):
            raise NoReadableImage(result.skipped, "learn from")
        return result
    result.lesson += 1
    if not ingest.dry_run:
        snapshot.lessons += 1
        if result.classes:
            _teach(change, ingest)
        change.calibrate()
        result.scenes = _count_scenes(change, result.classes)
        snapshot.settings = change.model.config.to_json()  # this lesson may have set the target
        change.notes += promise_notes(snapshot)
        taught = [(name, change.class_id(name), count) for name, count in result.classes.items()]
        change.record("lesson", f"lesson {snapshot.lessons}", taught)
        figures = result.relabelled, sum(snapshot.counts), snapshot.calibration["accuracy"], change.untested
        change.lessons.append(LessonRecord(snapshot.lessons, [(label, n) for _, label, n in taught], *figures))
    return result


def _count_scenes(change: Change, gained: Mapping[str, int]) -> int | None:
    total = 0
    for name, new in gained.items():
        scenes = count_new_scenes(change.rows, change.class_id(name), change.base.snapshot.last_key, new)
        if scenes is None:
            return None
        total += scenes
    return total


def _teach(change: Change, ingest: Ingest) -> None:
    rows, snapshot, model = change.rows, change.snapshot, change.model
    change.reader = RowReader(rows, ingest.complete)
    lazy = model.config.method.traits.lazy
    if not lazy:
        change.find_scenes()  # a method may hold some of them out of its training
    last_old_key = change.base.snapshot.last_key  # the draft also holds old examples, whose scenes have changed

    def old_examples() -> Integers:
        index = rows.memory()
        return index[index[:, ID] <= last_old_key]

    drafted = rows.memory(saved=False)
    new = drafted[drafted[:, ID] > last_old_key]
    lesson = Lesson(new, change.reader, snapshot.classes, snapshot.lessons, _checkpoint(change, ingest))
    memory = Memory(old_examples, change.reader, model.config.capacity)
    kept = teach(model.method, lesson, memory)
    if kept is not None:
        change.keep(kept)
    if lazy:
        for batch in (lesson if kept is None else kept).batches():
            change.reader.rows(batch.ids)


def _checkpoint(change: Change, ingest: Ingest) -> Path | None:
    """Where training may save its progress: a name that only this very lesson, on this very model, has."""
    if change.model.file.path is None or isinstance(change.model.method, Additive):
        return None
    name = sha256(change.snapshot.digest + json.dumps([change.model.config.to_json(), list(ingest.names)]).encode())
    name.update(bytes([ingest.relabel]))
    for row in ingest.staging:
        name.update(row.picture + f"{row.label} {row.group!a}".encode())
    return unfinished() / f"{name.hexdigest()[:32]}.safetensors"
