"""How well a model does: on labelled images, or on its own memory, each example left out in turn."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from everlearn.errors import EverlearnError, listing
from everlearn.heads.calibration import MIN_EXAMPLES
from everlearn.learner.evaluation.copies import LearnedImages
from everlearn.learner.evaluation.cross_validation import CrossValidation
from everlearn.learner.inference.predict import Result, as_examples, predict, top_classes
from everlearn.learner.info import promise_notes
from everlearn.learner.model import Model
from everlearn.learner.scales import Tally
from everlearn.reprs import brief
from everlearn.sources.resolve import Samples
from everlearn.sources.sample import NoReadableImage, Skipped, place_name
from everlearn.streams import batched

MISTAKES = 48
ONLY_A_CORRECTION = (
    "it corrects a sorted folder, and corrections alone are no sample; --reviewed tests on all its files"
)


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


def on_samples(model: Model, samples: Samples, older: Model | None = None) -> Evaluation:
    """An `older` model, which must read this one's features, is tested on them as they go by."""
    skipped: list[Skipped] = []
    earlier: dict[bytes, str] = {}
    tally = Tally()
    learned = LearnedImages(model)
    already_learned = 0
    results = predict(model, samples, samples.count(), 1, thumbnails=True)
    if older:
        results = _noting(older, results, earlier)

    def outcomes() -> Iterator[Outcome]:
        nonlocal already_learned
        tested = 0
        for image, p in results:
            if image is None:
                skipped.append(Skipped(p.source, p.error or "", p.box, p.time))
            elif image in learned:
                already_learned += 1
            elif image.sample.selection == "correction":
                skipped.append(Skipped(p.source, ONLY_A_CORRECTION, p.box, p.time))
            else:
                tested += 1
                tally.add(p.source, p.warning)
                yield Outcome(
                    id=image.id,
                    source=place_name(p.source, p.box, p.time),
                    label=model.current_name(image.sample.label or ""),
                    predicted=p.top[0].label,
                    score=p.top[0].score,
                    unknown=bool(p.unknown),
                    learned=False,
                    thumbnail=image.thumbnail,
                    accepted=bool(p.accepted),
                    novelty=p.novelty or 0,
                )
        if already_learned and not tested:
            raise EverlearnError(
                f"No image is left to test on: the model has already learned all {already_learned:,} of them, or "
                "copies of them. Give images that it has never seen; or give none, to cross-validate on its memory."
            )

    result = _summary(model, outcomes(), skipped, cross_validated=False)
    result.already_learned = already_learned
    result.against = compare(model, result, earlier) if older else None
    result.notes = [*samples.report.notes, *_notes(result, model), *tally.notes()]
    return result


def _noting(model: Model, results: Iterable[Result], answers: dict[bytes, str]) -> Iterator[Result]:
    """Pass another model's results on, and note this one's answer to each image that it has not learned."""
    learned = LearnedImages(model)
    for batch in batched(results):
        if images := [image for image, _ in batch if image and image not in learned]:
            best = model.predictor.predict(as_examples(model, images)).probabilities.argmax(axis=1)
            answers |= {image.id: model.names[index] for image, index in zip(images, best, strict=True)}
        yield from batch


def on_memory(model: Model) -> Evaluation:
    validation = CrossValidation(model)
    tested = model.testable(validation.candidates)
    selected = model.rows.selected("picked") + model.rows.selected("correction")
    if len(tested) < min(MIN_EXAMPLES, len(selected)):
        raise EverlearnError(
            "The model cannot measure its accuracy yet. Its labels were picked out of the pool, or correct its own "
            "mistakes, so they are no fair sample. Go on labelling, and answer the random checks that will be "
            "suggested; or test it on other images."
        )

    def outcomes() -> Iterator[Outcome]:
        for rows, output in validation.outputs(tested):
            answers = model.predictor.predict(output)
            for row, probabilities, novelty, unknown, accepted in zip(rows, *answers, strict=True):
                (best,) = top_classes(model, probabilities, 1)
                yield Outcome(
                    id=row.id,
                    source=place_name(row.source or "", row.box, row.time),
                    label=model.snapshot.classes[row.label],
                    predicted=best.label,
                    score=best.score,
                    unknown=bool(unknown),
                    learned=False,
                    thumbnail=row.thumbnail,
                    accepted=bool(accepted),
                    novelty=float(novelty),
                )

    result = _summary(model, outcomes(), [], cross_validated=True)
    result.notes = list(_notes(result, model))
    return result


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


def _summary(model: Model, stream: Iterable[Outcome], skipped: list[Skipped], *, cross_validated: bool) -> Evaluation:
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


def _notes(evaluation: Evaluation, model: Model) -> Iterator[str]:
    taught, target = sum(model.snapshot.counts), model.config.general.target_precision
    if len(model.classes) == 1:
        yield f"The model has one class, {model.names[0]!r}, and gives it to every image, so its accuracy says nothing."
    if evaluation.untaught:
        yield f"Never taught, so counted as mistakes: {listing(evaluation.untaught)}."
    if evaluation.untested and evaluation.cross_validated:
        yield (
            f"Could not be tested, so not in these figures: {listing(evaluation.untested)}. "
            "A class needs two distinct scenes, or two groups, that a person labelled and that were not selected."
        )
    elif evaluation.untested:
        yield f"Taught, but not among the test images: {listing(evaluation.untested)}."
    if evaluation.already_learned:
        yield f"{evaluation.already_learned:,} of the test images, or copies of them, were learned, and are left out."
    if evaluation.cross_validated and evaluation.images < taught:
        yield f"{evaluation.images:,} of the {taught:,} taught images could be left out and tested."
    if evaluation.accepted_precision is None:
        yield from promise_notes(model.snapshot)
    elif evaluation.accepted_precision < target:
        yield (
            f"Only {evaluation.accepted_precision:.1%} of the accepted answers are right, and the target is {target}. "
            "If these images are unlike the taught ones, teach some that are like them."
        )
    elif target and evaluation.cross_validated:
        yield "These examples also set the threshold for accepting. Only new images can check that promise."
