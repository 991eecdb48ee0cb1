"""Setting a lesson's images against those that the model holds: duplicates, conflicts and corrections."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

from everlearn.learner.update.change import Change
from everlearn.learner.update.ingest import Ingest, given_group, is_overruled
from everlearn.learner.update.selection import Origins, mark_selections
from everlearn.methods.protocol import Additive, Refittable
from everlearn.reprs import brief
from everlearn.sources.sample import Skipped, place_json
from everlearn.store.examples import Stale
from everlearn.store.rows import NO_LABEL, Row, picture_rank

SHOWN, SHOWN_OF_A_CLASS = 12, 3


@dataclass
class Learned:
    """What a lesson did. One that brings nothing new changes nothing, and `lesson` is then the last one's number."""

    lesson: int
    learned: int = 0
    duplicates: int = 0
    relabelled: int = 0
    skipped: list[Skipped] = field(default_factory=list)
    classes: dict[str, int] = field(default_factory=dict)  # the images that each class gained
    notes: list[str] = field(default_factory=list)
    read_as: list[str] = field(default_factory=list, compare=False)  # how each source was read
    first: list[dict[str, Any]] = field(default_factory=list, compare=False)  # a few samples: `source` and `label`
    scenes: int | None = None  # the distinct ones among the images that it taught; None where they were not compared
    amended: int = 0  # known images that were given a group, or confirmed as reviewed

    def __repr__(self) -> str:
        return brief(
            self,
            "lesson",
            "learned",
            duplicates=self.duplicates or None,
            relabelled=self.relabelled or None,
            amended=self.amended or None,
            skipped=self.skipped,
            classes=self.classes,
            notes=self.notes,
        )


def reconcile(change: Change, ingest: Ingest) -> Learned:
    """Set each staged row against the model as it is now."""
    snapshot, names = change.snapshot, [change.base.current_name(name) for name in ingest.names]
    result = Learned(snapshot.lessons, skipped=list(ingest.skipped), notes=change.notes)
    change.notes += [
        f"{old!r} is now called {new!r}, and was taught as that." for old, new in ingest.redirected.items()
    ]
    change.notes += ingest.notes()
    gained: Counter[str] = Counter()
    moves: list[tuple[Row, Row]] = []
    origins = Origins()
    last_old_key = change.base.snapshot.last_key
    seen_again: set[int] = set()
    for row in ingest.staging:
        name, source = names[row.label], row.source or ""
        if len(result.first) < SHOWN and sum(shown["label"] == name for shown in result.first) < SHOWN_OF_A_CLASS:
            result.first.append({"source": source, "label": name} | place_json(row.box, row.time))
        held = change.rows.find_any(row.id, row.picture)
        known = held if held and held.label != NO_LABEL else None
        stands = known is not None and not is_overruled(known, row.labelled_by)
        if len(labels := sorted({names[label] for label in ingest.staging.labels(row.picture)})) > 1:
            reason = f"conflict: the same picture is also under {' and '.join(repr(n) for n in labels if n != name)}"
            result.skipped.append(Skipped(source, f"{reason} in this lesson; keep it under one", row.box, row.time))
        elif known and stands and snapshot.classes[known.label] == name:
            result.duplicates += 1
            if known.key <= last_old_key and known.key not in seen_again:  # if it comes twice, the first time counts
                seen_again.add(known.key)
                result.amended += _amend(change, known, row, ingest.reviewed)
        elif known and stands and not (ingest.relabel and row.labelled_by == "person"):
            reason = f"conflict: already learned as {snapshot.classes[known.label]!r}; --relabel moves it to {name!r}"
            result.skipped.append(Skipped(source, reason, row.box, row.time))
        else:
            if known and ingest.is_complete(known):  # what the model holds is the very thing that was added
                same_place = not source.startswith("<image ") and (row.box, row.time) == (known.box, known.time)
                row = replace(
                    known,
                    labelled_by=row.labelled_by,
                    group=given_group(row),
                    selection=known.selection or row.selection,
                    source=source if same_place else known.source,
                )
            elif not ingest.can_complete(row):  # it was known when it was read, and another writer has forgotten it
                raise Stale
            row = replace(row, label=change.class_id(name), lesson=snapshot.lessons + 1, rank=picture_rank(row.picture))
            if ingest.reviewed:
                row = replace(row, selection=None)
            if known:
                moves.append((known, row))
            if held:
                origins.note(held, row)
                change.rows.remove(held.key)
            change.add(replace(row, group=given_group(row) or (held and held.group) or row.group))
            gained[name] += 1
    result.classes = dict(sorted(gained.items()))
    result.relabelled, result.learned = len(moves), gained.total() - len(moves)
    if not ingest.dry_run:
        mark_selections(change, origins, reviewed=ingest.reviewed, by_id=ingest.by_id)
    if moves and not ingest.dry_run:
        _unlearn(change, moves)
    return result


def _amend(change: Change, known: Row, given: Row, reviewed: bool) -> bool:
    """Record what a lesson adds about an image that is known under the same label. Gives whether it adds anything."""
    group = given_group(given) or known.group
    selection = None if reviewed else known.selection
    if (group, selection) == (known.group, known.selection):
        return False
    change.rows.put(replace(known, group=group, selection=selection))
    return True


def _unlearn(change: Change, moves: list[tuple[Row, Row]]) -> None:
    """Take relabelled images out of their old classes."""
    change.remove([replace(old, features=new.features) if old.checksum == new.checksum else old for old, new in moves])
    heirs = {old.label: new.label for old, new in moves}
    for label in change.emptied():
        change.end_class(label, heirs[label])
    if not isinstance(method := change.model.method, Additive | Refittable):
        change.notes.append(f"{method.traits.name} was taught the new labels, but keeps traces of the old ones.")
