"""An evaluation as one HTML page."""

from pathlib import Path

import numpy as np

from everlearn.learner.evaluation.figures import Evaluation
from everlearn.learner.info import Info
from everlearn.machine import atomic_write
from everlearn.pages import render

MATRIX_ROWS = 100
CURVE_POINTS = 400


def write_report(path: Path, model: str, info: Info, result: Evaluation) -> None:
    rows = sorted(sorted(result.per_class, key=lambda name: result.per_class[name].recall)[:MATRIX_ROWS])
    others = {guess for row in rows for guess in result.confusion[row]}.difference(rows)
    mistakes = sorted((outcome for outcome in result.outcomes if outcome.thumbnail), key=lambda o: -o.score)
    drawn = {"curve": _curve(result), "rows": rows, "columns": rows + sorted(others)}
    page = render("evaluation.html", name=Path(model).name, info=info, result=result, mistakes=mistakes, **drawn)
    with atomic_write(path) as scratch:
        scratch.write_text(page, "utf-8", "backslashreplace")


def _curve(result: Evaluation) -> list[tuple[float, float]]:
    """Coverage and precision as answers are accepted from the surest down, and the unknown ones last."""
    ranked = sorted(result.outcomes, key=lambda outcome: (outcome.unknown, -outcome.score))
    right = np.cumsum([outcome.predicted == outcome.label for outcome in ranked])
    counts = np.unique(np.ceil(np.linspace(0, len(ranked), CURVE_POINTS + 1)[1:]).astype(int))
    return [(count / len(ranked), right[count - 1].item() / count) for count in counts.tolist()]
