"""Noting how examples came to be labelled, since only a fair sample can say how good the model is."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from everlearn.learner.checks import BATCH, Checks, takes_checks
from everlearn.learner.update.change import Change
from everlearn.sources.sample import Selection
from everlearn.store.rows import NO_LABEL, Row


@dataclass
class Origins:
    """What the model held of a lesson's examples before it."""

    pooled: set[bytes] = field(default_factory=set)  # the pictures that were in the pool
    corrected: list[bytes] = field(default_factory=list)  # pictures that the model had labelled otherwise
    confirmed: int = 0  # examples that it had labelled the same

    def note(self, held: Row, new: Row) -> None:
        if held.label == NO_LABEL:
            self.pooled.add(held.picture)
        elif held.labelled_by == "model" and held.label == new.label:
            self.confirmed += 1
        elif held.labelled_by == "model":
            self.corrected.append(new.picture)


def mark_selections(change: Change, origins: Origins, *, reviewed: bool, by_id: bool) -> None:
    """Checks are a fair sample of the pool, and so is all of it. What else comes from there was picked.

    The exception is a lesson of more files than one suggestion holds. That is the user's own choice, as any folder is.
    """
    if origins.pooled:
        checks = _note_answers(change, origins.pooled)
        is_emptied = len(origins.pooled) == change.rows.pool_size()
        if is_emptied and not change.rows.model_labelled():
            _unmark_picked(change)
        elif not (reviewed or is_emptied) and (by_id or len(origins.pooled) <= BATCH):
            _mark(change, list(origins.pooled - checks), "picked")
    if len(origins.corrected) > origins.confirmed and not reviewed:
        _mark(change, origins.corrected, "correction")


def note_removals(change: Change, rows: Sequence[Row]) -> None:
    """Before these rows are forgotten. Removing a check must not hide that the model was wrong about it."""
    base = change.base
    saved = change.rows.without_draft()
    pooled = {row.picture: row for row in rows if row.label == NO_LABEL}
    if len(pooled) > BATCH:
        change.abandon_pool()
        return
    if not (saved.pool_size() and takes_checks(base, saved)):
        change.snapshot.checks = {}
        return
    checks = Checks.of(base, saved)
    drawn = {draw.picture for draw in checks.draws}
    if any(row.picture in drawn for row in rows if row.label != NO_LABEL):
        change.snapshot.checks = {}  # an answer is gone, and with it whether the model was right
        return
    checks = checks.opened(saved, pooled)
    removed = [pooled[draw.picture] for draw in checks.draws if draw.picture in pooled]
    mistakes = int((~base.answers_for(removed).unknown).sum()) if removed else 0
    draws = tuple(draw._replace(picture=b"") if draw.picture in pooled else draw for draw in checks.draws)
    change.snapshot.checks = replace(checks, draws=draws, removed_mistakes=checks.removed_mistakes + mistakes).to_json()


def _note_answers(change: Change, pooled: set[bytes]) -> set[bytes]:
    """Gives the pictures of all the checks so far."""
    saved = change.rows.without_draft()
    if not takes_checks(change.base, saved):
        change.snapshot.checks = {}
        return set()
    checks = Checks.of(change.base, saved).opened(saved, pooled)
    change.snapshot.checks = checks.to_json()
    return {draw.picture for draw in checks.draws}


def _unmark_picked(change: Change) -> None:
    """Not those of an earlier pool, whose rest was never labelled."""
    for key in change.rows.selected("picked"):
        if key > change.snapshot.abandoned_key:
            change.rows.put(replace(change.rows.get(key), selection=None))


def _mark(change: Change, pictures: list[bytes], selection: Selection) -> None:
    for picture in pictures:
        if row := change.rows.find(b"", picture):
            change.rows.put(replace(row, selection=selection))
