"""Labels that the rest of the model disagrees with."""

from dataclasses import dataclass

import numpy as np

from everlearn.images.decode import Box
from everlearn.learner.evaluation.cross_validation import CrossValidation
from everlearn.learner.model import Model
from everlearn.methods.examples import Examples


@dataclass(frozen=True)
class Suspect:
    """A remembered example whose label is likely wrong."""

    source: str
    label: str
    suggested: str
    score: float  # the probability of `suggested`, given that it or `label` is right
    id: str
    box: Box | None = None
    time: float | None = None


def suspects(model: Model) -> list[Suspect]:
    found: list[tuple[float, Suspect]] = []
    validation = CrossValidation(model)
    for rows, output in validation.outputs(_without_main_scenes(model, validation.candidates)):
        for row, scores in zip(rows, output.scores, strict=True):
            best = int(scores[model.columns].argmax())
            lead = model.predictor.calibration.scale * float(scores[model.columns[best]] - scores[row.label])
            if lead > 0:
                label, score = model.snapshot.classes[row.label], float(1 / (1 + np.exp(-lead)))
                suspect = Suspect(row.source or "", label, model.names[best], score, row.id.hex(), row.box, row.time)
                found.append((lead, suspect))
    return [suspect for _, suspect in sorted(found, key=lambda pair: (-pair[0], pair[1].id))]


def _without_main_scenes(model: Model, examples: Examples) -> Examples:
    """A scene that is most of its class is what the class looks like. The odd examples beside it cannot judge it."""
    _, scene_of, sizes = np.unique(examples.scenes, return_inverse=True, return_counts=True)
    class_sizes = np.array(model.snapshot.counts)[examples.labels]
    return examples[(examples.scenes == 0) | (2 * sizes[scene_of] <= class_sizes)]
