"""Choosing the left-out examples that calibrate a model, and set its threshold for a promised precision."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import tee
from math import ceil
from typing import NamedTuple

import numpy as np

from everlearn.heads.acceptance import Acceptance, fit_acceptance
from everlearn.heads.calibration import MIN_EXAMPLES, Calibration, fit_scale
from everlearn.heads.protocol import Integers, Output
from everlearn.learner.left_out import left_out_outputs, remembered, whole
from everlearn.learner.model import Model
from everlearn.learner.scenes import KEPT_WINDOW
from everlearn.methods.examples import SCENE, Examples, Reader
from everlearn.methods.folds import units
from everlearn.methods.memories import by_class, places
from everlearn.methods.predictor import Predictor, default_calibration
from everlearn.methods.protocol import Additive, Calibrates

SIZE = 1000  # examples, for a method whose left-out outputs are cheap
COSTLY_SIZE = 400  # and for one that must train for them
ACCEPTANCE_SIZE = 5000
# Each example's near-copies must be read too. So where there are many, fewer examples are sampled.
READ_FOR_EACH = 1.25  # examples in all, for each one of a full sample
FEWEST_SCENES = 150
_TOP_WRONG = 32  # the best wrong classes hold nearly all of the probability


class Calibrated(NamedTuple):
    calibration: Calibration
    untested: list[int]  # the classes that its accuracy says nothing about


class _Sample(NamedTuple):
    counted: Examples
    left_out: Examples  # those, with their groups and scenes
    passed_over: Integers  # classes that could have been tested, had the sample been larger


def calibrate(model: Model, reader: Reader) -> Calibrated:
    """For the model as its draft has it."""
    method = model.method
    if not isinstance(method, Calibrates):
        return Calibrated(default_calibration(method), [])
    live = np.flatnonzero([bool(name) for name in model.snapshot.classes])
    cheap = isinstance(method, Additive)
    sample = _even_sample(model, live, reader) if cheap else _whole_memory(model, reader)
    outputs, same_outputs = tee(left_out_outputs(model, sample.left_out, reader))
    calibration, tested = _fit(outputs, sample.counted, live, SIZE if cheap else COSTLY_SIZE)
    untested = np.setdiff1d(live, [*tested, *sample.passed_over]).tolist() if calibration else []
    calibration = calibration or default_calibration(method)

    target = model.config.general.target_precision
    if not target:
        return Calibrated(calibration, untested)
    trials = _as_taught(model, reader)
    if cheap:
        larger = _with_companions(model, trials, reader, ACCEPTANCE_SIZE)
        trials = larger.counted
        if not np.array_equal(larger.left_out.ids, sample.left_out.ids):
            same_outputs = left_out_outputs(model, larger.left_out, reader)
    predictor = Predictor(method, calibration, live, model.config.general.unknown_rate)
    acceptance = _acceptance(predictor, same_outputs, _one_of_each_unit(trials), target)
    return Calibrated(replace(calibration, acceptance=acceptance), untested)


def _even_sample(model: Model, live: Integers, reader: Reader) -> _Sample:
    """The lowest ranks of each class."""
    each = ceil(SIZE / len(live))
    found = Examples(model.rows.lowest_ranks(live.tolist(), each, fair=True), reader)
    found = found[places(found.labels, found.ranks) < each]
    sample = _with_companions(model, by_class(found, SIZE), reader, SIZE)
    too_many = np.setdiff1d(found.labels, by_class(found, SIZE).labels)
    return sample._replace(passed_over=np.union1d(sample.passed_over, too_many))


def _whole_memory(model: Model, reader: Reader) -> _Sample:
    memory = Examples(model.rows.memory(), reader)
    return _Sample(model.testable(memory), memory, np.zeros(0, np.int64))


def _as_taught(model: Model, reader: Reader) -> Examples:
    """Testable examples, in the proportions that their classes were taught in."""
    memory = Examples(model.rows.memory(), reader)
    testable = model.testable(memory)
    counts = np.array(model.snapshot.counts)
    in_memory = np.bincount(memory.labels, minlength=len(counts))
    held = np.bincount(testable.labels, minlength=len(counts))
    taught = counts * held / np.maximum(in_memory, 1)  # as if the evicted ones were testable as often
    limits = np.minimum(held, KEPT_WINDOW)[held > 0] / taught[held > 0]
    share = min([ACCEPTANCE_SIZE / max(taught.sum(), 1), *limits])
    return testable[places(testable.labels, testable.ranks) < share * taught[testable.labels] - 1e-9]


def _one_of_each_unit(examples: Examples) -> Examples:
    """Independent trials: no two share a group or a scene."""
    first_of_group = (examples.groups == 0) | (places(examples.groups, examples.ranks) == 0)
    examples = examples[first_of_group]
    return examples[(examples.scenes == 0) | (places(examples.scenes, examples.ranks) == 0)]


def _with_companions(model: Model, chosen: Examples, reader: Reader, size: int) -> _Sample:
    """As many of the chosen as can be afforded, with the rest of their groups and scenes, which are left out too."""
    chosen = model.testable(chosen)
    in_scenes = model.rows.in_scenes(np.unique(chosen.scenes).tolist())
    affordable = _affordable_scenes(chosen, in_scenes[:, SCENE], READ_FOR_EACH * size)
    kept = chosen[(chosen.scenes == 0) | np.isin(chosen.scenes, affordable)]
    in_scenes = in_scenes[np.isin(in_scenes[:, SCENE], affordable)]
    in_groups = model.rows.in_groups_of(kept.ids[kept.groups != 0].tolist())
    index = np.unique(np.concatenate([kept.rows, in_scenes, in_groups]), axis=0)
    passed_over = np.setdiff1d(chosen.labels, kept.labels)
    return _Sample(whole(model, kept, index), remembered(index, reader), passed_over)


def _affordable_scenes(chosen: Examples, members: Integers, most: float) -> list[int]:
    """The chosen examples' scenes, taken from each class in turn until they have `most` members in all."""
    numbers, sizes = np.unique(members, return_counts=True)
    size_of = dict(zip(numbers.tolist(), sizes.tolist(), strict=True))
    order = np.lexsort((chosen.ranks, places(chosen.labels, chosen.ranks)))
    scenes = list(dict.fromkeys(chosen.scenes[order].tolist()))
    totals = np.cumsum([size_of.get(scene, 0) for scene in scenes])
    return scenes[: max(FEWEST_SCENES, int((totals <= most).sum()))]


def _fit(
    left_out: Iterable[tuple[Examples, Output]], counted: Examples, live: Integers, enough: int
) -> tuple[Calibration | None, Integers]:
    """Fit on the outputs for `counted` until `enough` are seen; None if too few are. Gives the classes tested too."""
    tested = counted[:0]
    if len(counted) < MIN_EXAMPLES:
        return None, tested.labels
    in_distribution = []
    gaps = []
    for examples, output in left_out:
        own = output.scores[np.arange(len(examples)), examples.labels]
        use = np.isfinite(own) & np.isin(examples.ids, counted.ids)
        gap = output.scores[use][:, live].astype(np.float64) - own[use, None]
        gap[live == examples.labels[use, None]] = -np.inf
        gaps.append(np.sort(gap, axis=1)[:, -_TOP_WRONG:])
        in_distribution.append(output.in_distribution[use])
        tested += examples[use]
        if len(tested) >= enough:
            break
    if len(tested) < MIN_EXAMPLES:
        return None, tested.labels
    gap = np.concatenate(gaps)[np.argsort(tested.ranks, kind="stable")]
    calibration = Calibration(
        scale=fit_scale(gap, trials=len(np.unique(units(tested)))),
        in_distribution=np.sort(np.concatenate(in_distribution)).tolist(),
        accuracy=float((gap[:, -1] < 0).mean()),
        scenes=len(np.unique(tested.scenes[tested.scenes != 0])) + int((tested.scenes == 0).sum()),
    )
    return calibration, tested.labels


def _acceptance(
    predictor: Predictor, left_out: Iterable[tuple[Examples, Output]], counted: Examples, target: float
) -> Acceptance:
    scores, right = [np.zeros(0)], [np.zeros(0, bool)]
    for examples, output in left_out:
        answers, use = predictor.predict(output), np.isin(examples.ids, counted.ids)
        scores.append(np.where(answers.unknown, -np.inf, answers.probabilities.max(axis=1))[use])
        right.append((predictor.columns[answers.probabilities.argmax(axis=1)] == examples.labels)[use])
    return fit_acceptance(np.concatenate(scores), np.concatenate(right), target)
