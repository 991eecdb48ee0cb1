"""The promised precision in a pool. It rests on the pool's random checks alone."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from everlearn.heads.acceptance import Acceptance
from everlearn.heads.protocol import Floats
from everlearn.heads.sequential import is_proven
from everlearn.learner.checks import BATCH, Checks
from everlearn.learner.left_out import left_out_outputs
from everlearn.learner.model import Model
from everlearn.methods.examples import GROUP, ID, SCENE, Examples
from everlearn.methods.predictor import Answers, Predictor
from everlearn.methods.protocol import Additive
from everlearn.store.examples import ExampleTable
from everlearn.store.reader import RowReader
from everlearn.store.rows import NO_LABEL, Row
from everlearn.streams import batched

COUNTED = 2000  # pooled samples that stand for a larger pool
COVERAGES = (1, 0.93, 0.85, 0.7, 0.5, 0.25)  # that are tested: shares of the answers that are not unknown
ENOUGH = 0.9  # of all the images, labelled or accepted, for the labelling to be done


@dataclass(frozen=True)
class Promise:
    threshold: float | None = None  # the score from which pooled samples are accepted; None accepts none
    accepted: int = 0
    is_enough: bool = False
    checks: int = 0
    lacking: int | None = None  # further checks until it is enough; None if the model must get better first


class _Level(NamedTuple):
    """The evidence for one threshold."""

    threshold: float
    accepted: int
    mistakes: int


def pool_promise(model: Model) -> Promise:
    """Without a target, every answer but an unknown one is accepted."""
    if "promise" not in model.derived:
        model.derived["promise"] = _promise(model, model.pinned().rows)
    promise: Promise = model.derived["promise"]
    return promise


def pool_predictor(model: Model) -> Predictor:
    """The model's predictor, with the pool's threshold in place of that for new images."""
    if not model.config.general.target_precision:
        return model.predictor
    calibration = replace(model.predictor.calibration, acceptance=Acceptance(pool_promise(model).threshold))
    return replace(model.predictor, calibration=calibration)


def _promise(model: Model, rows: ExampleTable) -> Promise:
    keys = rows.pool_keys()
    if not keys or not model.classes:
        return Promise()
    scores = _pool_scores(model, rows, keys)
    scale = len(keys) / len(scores)
    known = np.sort(scores[np.isfinite(scores)])[::-1]
    target = model.config.general.target_precision
    if not target:
        return Promise(accepted=round(scale * len(known)))

    checks = Checks.of(model, rows)
    population = checks.population(rows)
    mistakes, populations = _results(model, rows, checks)
    # An early check was drawn from a larger pool, and so says less about what is left of it.
    checked = float((1 / (len(keys) + populations - population)).sum())
    levels = []
    for coverage in COVERAGES if len(known) else ():
        threshold = float(known[round(coverage * (len(known) - 1))])
        accepted = round(scale * int((known >= threshold).sum()))
        levels.append(_Level(threshold, accepted, int((mistakes >= threshold).sum())))

    labelled = sum(model.snapshot.counts)
    needed = ENOUGH * (labelled + len(keys)) - labelled
    proven = next((level for level in levels if _holds(level, target, checked)), None)
    is_enough = proven is not None and proven.accepted >= needed
    enough = (level for level in levels if level.accepted >= needed)
    lacking = [_lacking(level, target, checked, len(populations), len(keys)) for level in enough]
    return Promise(
        threshold=proven.threshold if proven else None,
        accepted=proven.accepted if proven else 0,
        is_enough=is_enough,
        checks=len(populations),
        lacking=0 if is_enough else min((number for number in lacking if number is not None), default=None),
    )


def _holds(level: _Level, target: float, checked: float) -> bool:
    return is_proven(level.mistakes, (1 - target) * level.accepted, checked, len(COVERAGES))


def _lacking(level: _Level, target: float, checked: float, checks: int, pool: int) -> int | None:
    """The further checks that would prove a level, if they went as those so far did."""
    for more in range(BATCH, min(pool, COUNTED), BATCH):
        left = pool - more
        then = level._replace(
            accepted=level.accepted * left // pool, mistakes=round(level.mistakes * (1 + more / max(checks, 1)))
        )
        if _holds(then, target, (checked * pool + more) / left):
            return more
    return None


def _pool_scores(model: Model, rows: ExampleTable, keys: list[int]) -> Floats:
    chosen = np.random.default_rng(0).permutation(keys)[:COUNTED].tolist()
    return np.concatenate([_scores(model.answers_for(rows.get_many(batch))) for batch in batched(chosen, 512)])


def _results(model: Model, rows: ExampleTable, checks: Checks) -> tuple[Floats, NDArray[np.int64]]:
    """The score of each check that counts as a mistake; and the population of each check that counts at all.

    An unanswered check counts as a mistake until it is answered.
    """
    drawn = checks.drawn_rows(rows)
    unanswered = [row for row in drawn if row and row.label == NO_LABEL]
    answered = [row for row in drawn if row and row.labelled_by == "person"]
    mistakes = [np.full(checks.removed_mistakes, np.inf)]
    if unanswered:
        mistakes.append(_scores(model.answers_for(unanswered)))
    counted = {row.key for row in unanswered}
    for examples, answers in _left_out(model, rows, answered):
        is_check = np.isin(examples.ids, [row.key for row in answered])
        is_wrong = model.columns[answers.probabilities.argmax(axis=1)] != examples.labels
        mistakes.append(_scores(answers)[is_check & is_wrong])
        counted.update(examples.ids[is_check].tolist())
    pairs = zip(checks.draws, drawn, strict=True)
    populations = [draw.population for draw, row in pairs if row is None or row.key in counted]
    return np.concatenate(mistakes), np.array(populations, np.int64)


def _left_out(model: Model, rows: ExampleTable, answered: list[Row]) -> list[tuple[Examples, Answers]]:
    """A check stands for the samples that are still in the pool, and those have taught near-copies just as often.

    So it is left out alone, and not with its group or its scene.
    """
    if not answered:
        return []
    index = rows.memory()
    index[:, [GROUP, SCENE]] = 0
    if isinstance(model.method, Additive):  # another method trains again on the rest of what it is given
        index = index[np.isin(index[:, ID], [row.key for row in answered])]
    reader = RowReader(rows)
    outputs = left_out_outputs(model, Examples(index, reader), reader)
    return [(examples, model.predictor.predict(output)) for examples, output in outputs]


def _scores(answers: Answers) -> Floats:
    """-inf for an unknown sample, which is never accepted."""
    return np.where(answers.unknown, -np.inf, answers.probabilities.max(axis=1))
