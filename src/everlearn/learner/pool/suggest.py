"""The pooled samples that are most worth labelling next."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import chain, islice
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np

from everlearn.encoders.protocol import MAIN_VIEW
from everlearn.errors import EverlearnError
from everlearn.heads.coverage import choose
from everlearn.images.decode import Box
from everlearn.learner.checks import BATCH, Checks, takes_checks
from everlearn.learner.model import Model
from everlearn.learner.pool.status import checks_are_due
from everlearn.machine import atomic_write
from everlearn.reprs import brief
from everlearn.sources.sample import Sample, place_json
from everlearn.store.examples import ExampleTable
from everlearn.store.reader import RowReader
from everlearn.store.rows import Row
from everlearn.writers import csv_table
from everlearn.writers.records import Record

CANDIDATES = 2500  # of a larger pool, drawn anew after each change
MOST = 1000  # suggestions at a time
LABELLED = 1000  # that the candidates are set against
SURE = 0.9  # a score. Sure samples need no label, so they do not fill an unsure one's group


@dataclass(frozen=True)
class PooledSample:
    """A sample that waits for its label."""

    id: str
    source: str
    box: Box | None
    time: float | None
    thumbnail: bytes = field(repr=False)  # a JPEG

    def to_json(self) -> dict[str, Any]:
        """As `suggest --json` prints it."""
        return {"id": self.id, "source": self.source, **place_json(self.box, self.time)}


@dataclass(frozen=True)
class Suggestion(PooledSample):
    """A pooled sample that is worth labelling, with the fields of a `PooledSample`."""

    label: str | None  # the model's answer; None where it has no idea
    score: float | None
    similar: list[PooledSample]  # most alike first
    check: bool = False  # it was drawn at random, to measure the precision

    def to_json(self) -> dict[str, Any]:
        """As `suggest --json` prints it."""
        similar = [sample.to_json() for sample in self.similar]
        return super().to_json() | {"label": self.label, "score": self.score, "similar": similar, "check": self.check}

    def __repr__(self) -> str:
        return brief(self, "source", "label", "score", similar=len(self.similar), check=self.check or None)


def suggestions(model: Model, count: int, skip: Iterable[str], *, only_checks: bool = False) -> list[Suggestion]:
    """Most of the suggestions are checks while those are due. At other times a quarter are, if a target is set."""
    if count > MOST:
        raise EverlearnError(f"Ask for at most {MOST:,} suggestions, and for more once those are labelled.")
    skipped = [row for id in skip if (row := model.row_by_id(id)) and row.features]
    table = model.pinned().rows
    if not takes_checks(model, table):
        return [] if only_checks else _most_useful(model, table, count, skipped, [])

    checks = Checks.of(model, table)
    skipped_keys = {row.key for row in skipped}
    unanswered = checks.unanswered(table)
    coming = checks.coming(table)
    next_batch = next(coming, [])
    owed = [row for row in unanswered if row.key not in skipped_keys]
    fresh = [row for row in next_batch if row.key not in skipped_keys]
    if only_checks:
        return _as_checks(model, (owed or fresh)[:count])

    wanted = count // 4 if model.config.general.target_precision else 0
    if checks_are_due(model, checks, table):
        wanted = count - count // 4
    wanted = min(count, max(wanted, len(owed)))
    # A later batch counts if most of the one before it is answered. So it too is kept out of the other suggestions,
    # since it is a random sample only as long as nobody picks from it. None is offered past a skipped check.
    later_batches = (wanted - len(owed) + BATCH // 2 - 1) // BATCH if len(fresh) == len(next_batch) else 0
    later = list(chain.from_iterable(islice(coming, max(later_batches, 0))))
    chosen = [*owed, *fresh, *later][:wanted]
    useful = _most_useful(model, table, count - len(chosen), skipped, [*unanswered, *next_batch, *later])
    if not useful:  # only checks are left
        chosen += [row for row in fresh if row.key not in {one.key for one in chosen}][: count - len(chosen)]
    return _as_checks(model, chosen) + useful


def _as_checks(model: Model, rows: list[Row]) -> list[Suggestion]:
    """A check has the model's best answer, however unsure, and no similar samples."""
    if not rows:
        return []
    found = []
    for row, probabilities in zip(rows, model.answers_for(rows).probabilities, strict=True):
        label = model.names[probabilities.argmax()]
        found.append(Suggestion(*_fields(row), label, float(probabilities.max()), [], check=True))
    return found


def _most_useful(
    model: Model, table: ExampleTable, count: int, skipped: list[Row], reserved: list[Row]
) -> list[Suggestion]:
    keys = np.setdiff1d(np.array(table.pool_keys(), np.int64), [row.key for row in (*skipped, *reserved)])
    if not len(keys) or not count:
        return []
    if len(keys) > CANDIDATES:
        keys = np.sort(np.random.default_rng(model.snapshot.changes).choice(keys, CANDIDATES, replace=False))
    reader, each = RowReader(table), ceil(LABELLED / max(len(model.classes), 1))
    rows, labelled = reader.rows(keys), reader.rows(table.lowest_ranks(model.columns.tolist(), each)[:, 0])
    features = np.array([(row.features or {})[MAIN_VIEW] for row in (*rows, *labelled, *skipped)])
    doubt, predicted, scores = np.ones(len(rows)), np.full(len(rows), -1), np.zeros(len(rows))
    if model.classes:
        answers = model.answers_for(rows)
        second, scores = np.sort(np.pad(answers.probabilities, ((0, 0), (1, 0))), axis=1)[:, -2:].T
        doubt = 1 - (scores - second) + answers.novelty
        predicted = np.where(answers.unknown, -1, answers.probabilities.argmax(axis=1))
    found, kinds = [], np.where(predicted < 0, -1, 2 * predicted + (scores >= SURE))
    for index, group in choose(features[: len(rows)], features[len(rows) :], doubt, kinds, count):
        label, score = (None, None) if predicted[index] < 0 else (model.names[predicted[index]], float(scores[index]))
        similar = [PooledSample(*_fields(rows[other])) for other in group]
        found.append(Suggestion(*_fields(rows[index]), label, score, similar))
    return found


def write_sheet(found: list[Suggestion], path: Path) -> None:
    """Its labels are empty, so that the model's answers are never learned unseen."""
    if path.suffix.lower() != ".csv":
        raise EverlearnError(f"The sheet to fill in is a CSV. Give a name that ends in .csv; not {path.name}.")
    if os.path.lexists(path):
        raise EverlearnError(f"{path} exists, and may hold labels that someone typed. Choose a new name, or remove it.")
    with atomic_write(path) as scratch, scratch.open("w", 1, "utf-8", "backslashreplace", newline="") as file:
        add = csv_table.start(file, csv_table.SUGGESTION_COLUMNS)
        for one in found:
            add(Record(Sample(one.source, bytes), one.to_json() | {"label": None, "suggested": one.label}))


def _fields(row: Row) -> tuple[str, str, Box | None, float | None, bytes]:
    return row.id.hex(), row.source or "", row.box, row.time, row.thumbnail or b""
