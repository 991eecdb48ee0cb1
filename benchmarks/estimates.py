"""Whether what a model says about itself is true: its accuracy, `unknown`, and the promise in a pool.

python benchmarks/estimates.py DATA --out benchmarks/results/estimates.json [--part NAME] [--validation]

DATA is as for alternatives.py, with groceries/ too. No groups are given. A part that is in the result file is kept,
and the labeller's runs resume. All but that part also run on an earlier release, through PYTHONPATH.
"""

import json
import shutil
from pathlib import Path
from random import Random
from statistics import fmean, median
from tempfile import TemporaryDirectory
from unittest.mock import patch

import near_copy_sets as sets
import numpy as np
from harness import parser, report
from labeller import Labeller
from labelling import kept_features, teach
from PIL import Image
from sklearn.metrics import roc_auc_score

from everlearn import Learner

POOLS = ("eurosat", "scenes", "groceries", "flowers")
POOL_SIZES = (500, 3000)
TARGETS = (0.9, 0.95)
RUNS = 5  # for each pool, size and target
RANDOM_RUNS = 2


def paths(items):
    return [item.path for item in items]


def percent(share):
    return None if share is None else round(100 * float(share), 1)


def truth(learner, items):
    """The accuracy and the share called unknown. It predicts, since `evaluate` would leave out copies."""
    answers = list(learner.predict(paths(items), top=1))
    right = fmean(answer.label == item.label for answer, item in zip(answers, items, strict=True))
    return right, fmean(answer.unknown for answer in answers)


def near_copies(data, validation, result):
    """Each set's estimate after its lesson and by cross-validation, against new images."""
    for name, make in sets.CASES.items():
        case = make(data, validation)
        with Learner() as learner:
            learned = teach(learner, case.taught)
            accuracy, unknown = truth(learner, case.new)
            result[name] = {
                "images": len(case.taught),
                "scenes": getattr(learned, "scenes", None),
                "lesson_estimate": percent(learner.info().history[-1].accuracy),
                "cross_validated": percent(learner.evaluate().accuracy),
                "true_accuracy": percent(accuracy),
                "new_unknown": percent(unknown),
            }
        yield


def untaught(data, validation, result):
    """How well novelty tells untaught images from new ones of taught classes. A fifth of the classes are not taught."""
    for name, make in sets.CASES.items():
        case = make(data, validation)
        left_out = sorted({item.label for item in case.taught})[1::5]
        strange = [item for item in case.new if item.label in left_out] or sets.defective_tiles(data, validation)
        usual = [item for item in case.new if item.label not in left_out]
        with Learner() as learner:
            teach(learner, [item for item in case.taught if item.label not in left_out])
            answers = list(learner.predict(paths(usual + strange), top=1))
        novelty = np.array([answer.novelty for answer in answers])
        is_strange = np.arange(len(answers)) >= len(usual)
        result[name] = {
            "auroc": round(roc_auc_score(is_strange, novelty), 3),
            "caught_at_10_percent_false": percent(
                np.mean(novelty[is_strange] > np.quantile(novelty[~is_strange], 0.9))
            ),
            "flagged": percent(fmean(answer.unknown for answer in answers[len(usual) :])),
        }
        yield


def model_labels(data, validation, result):
    """Four noisy classes, with 80 labels each from a person, and then 2,000 from the model itself."""
    random = np.random.default_rng(int(validation))
    means = random.normal(128, 3.6, (4, 8, 8, 3))

    def draw(count):
        labels = np.arange(count) % len(means)
        images = random.normal(means[labels], 25).clip(0, 255).astype(np.uint8)
        return images, labels.astype(str)

    with TemporaryDirectory() as folder, Learner(encoder="pixels", settings={"size": 8}) as learner:
        images, labels = draw(320)
        learner.learn(images, labels=labels)
        for number, image in enumerate(draw(2000)[0]):
            Image.fromarray(image).save(Path(folder, f"{number}.png"))
        learner.pool(folder)
        list(learner.labels(out=Path(folder, "labels.csv")))
        learner.learn(Path(folder, "labels.csv"), accept_model_labels=True)
        learner.set(target_precision=0.95)
        images, labels = draw(4000)
        tested = learner.evaluate(images, labels=labels)
        result |= {
            "lesson_estimate": percent(learner.info().history[-1].accuracy),
            "cross_validated": percent(learner.evaluate().accuracy),
            "true_accuracy": percent(tested.accuracy),
            "new_unknown": percent(tested.unknown_rate),
            "accepted_at_95": percent(tested.coverage),
            "accepted_precision": percent(tested.accepted_precision),
        }
    yield


def pool_images(name, data, validation):
    if name == "groceries":
        case = sets.groceries(data, validation)
        return case.taught + case.new
    if name == "eurosat":
        return sets.take(sets.half(name, data, validation), 0, 300)
    return [item for part in (False, True) for item in sets.take(sets.half(name, data, part), 0, 1000)]


def labeller(data, validation, result):
    """From a heap to "You can stop". A pool that is labelled to its end promises nothing, and has no precision."""
    for run in range(RUNS):
        for name, size in ((name, size) for size in POOL_SIZES for name in POOLS):
            ways = ("suggested", "random") if run < RANDOM_RUNS else ("suggested",)
            cells = [
                (way, target, result.setdefault(f"{name} {size} {target} {way}", []))
                for way in ways
                for target in TARGETS
            ]
            if all(len(outcomes) > run for _, _, outcomes in cells):
                continue
            random = Random(f"{name} {size} {run} {validation}")
            images = pool_images(name, data, validation)
            heap = random.sample(images, min(size, len(images)))
            with TemporaryDirectory() as folder:
                with Learner(Path(folder, "pooled")) as learner:
                    learner.pool(paths(heap))
                for way, target, outcomes in cells:
                    if len(outcomes) <= run:
                        outcomes.append(label_heap(Path(folder), heap, way, target, random))
                        yield


def label_heap(folder, heap, way, target, random):
    with Learner(shutil.copy(folder / "pooled", folder / "model")) as learner:
        learner.set(target_precision=target)
        person = Labeller(learner, heap)
        if way == "random":
            person.label_at_random(random)
        else:
            person.follow_suggestions()
        return person.outcome()


def summary(cells):
    """A run with nothing accepted keeps the promise, but says nothing about it, so those are counted apart."""
    found = {}
    for cell, outcomes in cells.items():
        target = float(cell.split()[2])
        precisions = [outcome["precision"] for outcome in outcomes if outcome["accepted"]]
        found[cell] = {
            "runs": len(outcomes),
            "promised": len(precisions),
            "kept": sum(precision >= target for precision in precisions),
            "lowest_precision": min(precisions, default=None),
            "median_actions": median(outcome["actions"] for outcome in outcomes),
            "median_accepted": median(outcome["accepted"] for outcome in outcomes),
        }
    return found


PARTS = {part.__name__: part for part in (near_copies, untaught, model_labels, labeller)}


def main():
    arguments = parser(__doc__)
    arguments.add_argument("data", type=Path)
    arguments.add_argument("--part", action="append", choices=PARTS)
    arguments.add_argument("--validation", action="store_true", help="other images or draws, to choose defaults on")
    options = arguments.parse_args()
    result = json.loads(options.out.read_text()) if options.out and options.out.exists() else {}
    names = options.part or [name for name in PARTS if name not in result or name == "labeller"]
    with patch("everlearn.learner.model.job_cache", kept_features):
        for name in names:
            for _ in PARTS[name](options.data, options.validation, result.setdefault(name, {})):
                if options.out:
                    options.out.write_text(json.dumps(result))
    if "labeller" in names:
        result["labeller_summary"] = summary(result["labeller"])
    report(result, options.out)


if __name__ == "__main__":
    main()
