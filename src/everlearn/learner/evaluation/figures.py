"""The figures of an evaluation, and how they follow from each image's outcome."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from everlearn.errors import EverlearnError
from everlearn.learner.model import Model
from everlearn.reprs import brief
from everlearn.sources.sample import NoReadableImage, Skipped

MISTAKES = 48  # that keep their thumbnails


@dataclass(frozen=True)
class ClassFigures:
    """One class in an evaluation."""

    images: int
    precision: float
    recall: float
    unknown_rate: float  # the share of its images that were flagged as unknown


class Outcome(NamedTuple):
    """One image in an evaluation."""

    id: bytes
    source: str
    label: str
    predicted: str
    score: float
    unknown: bool
    learned: bool  # always false, since learned images are left out
    thumbnail: bytes | None
    accepted: bool = False
    novelty: float = 0


@dataclass(frozen=True)
class Comparison:
    """An older model on the images that both were tested on."""

    images: int
    accuracy: float  # the older model's
    change: float  # this model's accuracy, less that
    better: list[str]  # sources that only this model gets right
    worse: list[str]
    per_class: dict[str, dict[str, float]]  # recall, `before` and `after`


@dataclass
class Evaluation:
    """How well a model did. Classes are matched by name, and an image of an untaught class counts as a mistake."""

    accuracy: float
    balanced_accuracy: float
    images: int
    already_learned: int  # test images that were left out, since the model has learned them or copies of them
    unknown_rate: float
    per_class: dict[str, ClassFigures]
    confusion: dict[str, dict[str, int]]  # by true class, then by predicted class; zeros are left out
    untaught: list[str]  # tested, but never taught
    untested: list[str]  # taught, but not tested
    cross_validated: bool
    skipped: list[Skipped]
    notes: list[str]
    against: Comparison | None = None
    outcomes: list[Outcome] = field(default_factory=list, repr=False)  # only the worst mistakes keep a thumbnail
    coverage: float = 0  # the share of the answers that were accepted
    accepted_precision: float | None = None  # the share of those that were right
    unknown_auroc: float | None = None  # how well `novelty` tells untaught classes from taught ones, if both are tested

    def to_json(self) -> dict[str, Any]:
        """As `evaluate --json` prints it."""
        return {name: value for name, value in asdict(replace(self, outcomes=[])).items() if name != "outcomes"}

    def _repr_html_(self) -> str:
        from everlearn.pages import render  # jinja2 is slow to import

        return render("notebook.html", result=self, rows=20, mistakes=8).encode(errors="backslashreplace").decode()

    def __repr__(self) -> str:
        return brief(self, "accuracy", "balanced_accuracy", "images", "cross_validated", "skipped", "notes")


def compare(model: Model, new: Evaluation, answers: Mapping[bytes, str]) -> Comparison:
    """With an older model's answers, by id."""
    earlier = {id: model.current_name(name) for id, name in answers.items()}
    both = [(o, earlier[o.id] == o.label, o.predicted == o.label) for o in new.outcomes if o.id in earlier]
    if not both:
        raise EverlearnError("The two models were tested on no image in common. Give images that neither has learned.")
    by_class = defaultdict(list)
    for outcome, *rights in both:
        by_class[outcome.label].append(rights)
    before, after = np.mean([rights for _, *rights in both], axis=0).tolist()
    better = [outcome.source for outcome, was, now in both if now and not was]
    worse = [outcome.source for outcome, was, now in both if was and not now]
    recalls = {name: np.mean(by_class[name], axis=0).tolist() for name in sorted(by_class)}
    per_class = {name: {"before": was, "after": now} for name, (was, now) in recalls.items()}
    return Comparison(len(both), before, after - before, better, worse, per_class)


def summarise(model: Model, stream: Iterable[Outcome], skipped: list[Skipped], *, cross_validated: bool) -> Evaluation:
    outcomes: list[Outcome] = []
    worst: list[tuple[float, int, bytes | None]] = []
    for outcome in stream:
        if outcome.predicted != outcome.label:
            keep = heapq.heappush if len(worst) < MISTAKES else heapq.heappushpop
            keep(worst, (outcome.score, len(outcomes), outcome.thumbnail))
        outcomes.append(outcome._replace(thumbnail=None))
    if not outcomes:
        raise NoReadableImage(skipped, "test on")
    for _, index, thumbnail in worst:
        outcomes[index] = outcomes[index]._replace(thumbnail=thumbnail)

    truths, guesses = Counter(o.label for o in outcomes), Counter(o.predicted for o in outcomes)
    confusion: dict[str, dict[str, int]] = defaultdict(dict)
    for (label, guess), count in sorted(Counter((o.label, o.predicted) for o in outcomes).items()):
        confusion[label][guess] = count
    right = {name: row.get(name, 0) for name, row in confusion.items()}
    unknowns = Counter(o.label for o in outcomes if o.unknown)
    per_class = {
        name: ClassFigures(
            truths[name], hits / max(guesses[name], 1), hits / truths[name], unknowns[name] / truths[name]
        )
        for name, hits in right.items()
    }
    accepted = [o.predicted == o.label for o in outcomes if o.accepted]
    return Evaluation(
        accuracy=sum(right.values()) / len(outcomes),
        balanced_accuracy=sum(figures.recall for figures in per_class.values()) / len(per_class),
        images=len(outcomes),
        already_learned=0,
        unknown_rate=sum(o.unknown for o in outcomes) / len(outcomes),
        per_class=per_class,
        confusion=dict(confusion),
        untaught=[name for name in per_class if name not in model.classes],
        untested=[name for name in model.classes if name not in per_class],
        cross_validated=cross_validated,
        skipped=skipped,
        notes=[],
        outcomes=outcomes,
        coverage=len(accepted) / len(outcomes),
        accepted_precision=sum(accepted) / len(accepted) if accepted else None,
        unknown_auroc=_unknown_auroc(model, outcomes),
    )


def _unknown_auroc(model: Model, outcomes: list[Outcome]) -> float | None:
    """The probability that an image of an untaught class is more novel than one of a taught class. A tie is half."""
    taught = np.sort([outcome.novelty for outcome in outcomes if outcome.label in model.classes])
    untaught = [outcome.novelty for outcome in outcomes if outcome.label not in model.classes]
    if not len(taught) or not untaught:
        return None
    below = np.searchsorted(taught, untaught, "left")
    up_to = np.searchsorted(taught, untaught, "right")
    return float((below + up_to).mean() / 2 / len(taught))
