"""Whether `target_precision` is kept on test images, and how much it accepts.

python benchmarks/precision.py DATA --out benchmarks/results/precision.json

DATA is as for alternatives.py. The draws of a case come from one pool, so they overlap, and share its test set.
"""

from hashlib import sha256
from pathlib import Path
from statistics import fmean

import numpy as np
from alternatives import Features
from harness import parser, report
from rivals import labels
from splits import DATASETS

from everlearn import Learner
from everlearn.images.decode import decode, thumbnail
from everlearn.methods.examples import ArrayReader
from everlearn.store.rows import Row, main_view

DRAWS, TARGETS = 10, (0.95, 0.98, 0.99)
CASES = [("eurosat", 200, "all"), ("eurosat", 200, "main"), ("gtsrb", 60, "all"), ("cifar100", 20, "all")]


def taught(items, features, views):
    """As `learn` with each item's group, from features that are at hand."""

    def stage(ingest):
        for item in items:
            content = item.path.read_bytes()
            id = sha256(content).digest()
            row = Row(0, id, id[:16], group=f"{item.label} {item.group}", thumbnail=thumbnail(decode(content, 224)))
            row = row.encoded(features.known[item])
            ingest.stage(row if views == "all" else main_view(row), item.label)

    features(items)
    (learner := Learner(settings={"views": views}))._lesson(stage)
    return learner


def run_case(split, size, views, features):
    test, truth = ArrayReader(features=features(split.test)).examples(), labels(split.test)
    found = {target: {"precision": [], "coverage": []} for target in TARGETS}
    accuracies = []
    for draw in range(DRAWS):
        with taught(split.draw(draw, size), features, views) as learner:
            for target, figures in found.items():
                learner.set(target_precision=target)
                answers = learner._model().predictor.predict(test)
                right = np.array(list(learner.classes))[answers.probabilities.argmax(axis=1)] == truth
                figures["coverage"].append(round(answers.accepted.mean(), 4))
                figures["precision"].append(
                    round(right[answers.accepted].mean(), 4) if answers.accepted.any() else None
                )
            accuracies.append(right.mean())
    for target, figures in found.items():  # accepting nothing keeps the promise
        figures["kept"] = int(sum(precision is None or precision >= target for precision in figures["precision"]))
        figures["mean_coverage"] = round(fmean(figures["coverage"]), 4)
    return {"accuracy": round(fmean(accuracies), 4), "test_images": len(truth), **found}


def main():
    arguments = parser(__doc__)
    arguments.add_argument("data", type=Path)
    options, features, result = arguments.parse_args(), Features(), {}
    for name, size, views in CASES:
        result[f"{name}/{size}/{views}"] = run_case(DATASETS[name].split(options.data), size, views, features)
        report(result, options.out)


if __name__ == "__main__":
    main()
