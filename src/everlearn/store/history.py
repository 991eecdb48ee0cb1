"""The rows of a model's history: one for each change, and one for each lesson that still stands."""

import json
from dataclasses import dataclass, field
from datetime import UTC, datetime
from math import isfinite
from typing import Any, Self

from everlearn.store.database import typed


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


@dataclass(frozen=True)
class ChangeRecord:
    """It holds no class's name, only places in `Snapshot.names`, so that a name is erased in one place."""

    kind: str  # the command that made it, or lesson
    summary: str  # each {} stands for the next of `classes`
    classes: list[tuple[int, int]] = field(default_factory=list)  # a name's place, and the images that it concerned
    lesson: int | None = None  # its number, while it stands
    time: str | None = field(default_factory=now)

    def to_row(self) -> tuple[object, ...]:
        return self.time, self.kind, self.summary, json.dumps(self.classes), self.lesson

    @classmethod
    def from_row(cls, row: tuple[Any, ...], names: int, lessons: int) -> Self:
        time, kind, summary, classes, lesson = row
        pairs = _counts(json.loads(classes), names)
        if typed(summary, str).count("{}") > len(pairs):
            raise ValueError("a change lacks its classes")
        if typed(lesson, int | None) is not None and not 1 <= lesson <= lessons:
            raise ValueError("a change has a lesson that does not exist")
        return cls(typed(kind, str), summary, pairs, lesson, typed(time, str | None))


@dataclass(frozen=True)
class LessonRecord:
    number: int
    taught: list[tuple[int, int]]  # a class's id, and the images that it gained
    relabelled: int
    images: int  # in the model after it
    accuracy: float | None  # on left-out examples after it
    untested: list[int] = field(default_factory=list)  # the classes that `accuracy` leaves out
    time: str = field(default_factory=now)

    def to_row(self) -> tuple[object, ...]:
        saved = {"number": self.number, "time": self.time, "taught": self.taught, "relabelled": self.relabelled}
        saved |= {"images": self.images, "accuracy": self.accuracy, "untested": self.untested}
        return self.number, json.dumps(saved)

    @classmethod
    def from_row(cls, row: tuple[Any, ...], classes: int) -> Self:
        saved = json.loads(row[1])
        number, relabelled, images = (typed(saved[key], int) for key in ("number", "relabelled", "images"))
        if number != row[0] or not isfinite((accuracy := typed(saved["accuracy"], float | None)) or 0):
            raise ValueError("a lesson has a wrong number")
        untested = [_place(label, classes) for label in typed(saved.get("untested", []), list)]
        taught = _counts(saved["taught"], classes)
        return cls(number, taught, relabelled, images, accuracy, untested, typed(saved["time"], str))


def _counts(saved: Any, classes: int) -> list[tuple[int, int]]:
    return [(_place(place, classes), typed(count, int)) for place, count in typed(saved, list)]


def _place(saved: Any, classes: int) -> int:
    if not 0 <= typed(saved, int) < classes:
        raise ValueError("its history has a class that does not exist")
    return int(saved)
