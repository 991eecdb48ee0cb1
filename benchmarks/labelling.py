"""How few answers a heap needs, by a labeller simulated with the true labels; and what a large pool costs.

python benchmarks/labelling.py DATA --out benchmarks/results/labelling.json [--part NAME] [--validation]

DATA is as for alternatives.py. A part that is in the result file already is kept.
"""

import json
import shutil
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from random import Random
from statistics import median
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
from harness import made_up_thumbnail, parser, report, run
from labeller import Labeller
from splits import DATASETS

from everlearn import Learner
from everlearn.encoders.protocol import encode
from everlearn.machine import cache_folder
from everlearn.store.feature_cache import FeatureCache
from everlearn.store.rows import Row

DRAWS = 3
THUMBNAIL = made_up_thumbnail()
ACTIONS, GROUPS = 60, 15


def kept_features(target, recipe, decoding):
    """In the place of a job's own cache, so that each image is encoded once over all draws."""
    return closing(FeatureCache(cache_folder() / "features", recipe.key))


def teach(learner, items):
    return learner.learn([item.path for item in items], labels=[item.label for item in items])


def pooled(items):
    """A new model with these in its pool, and each one's true label by source."""
    (learner := Learner()).pool([item.path for item in items])
    return learner, {str(item.path.absolute()): item for item in items}


def long_tail(data, validation):
    """Balanced accuracy over all of CIFAR-100, from a pool whose classes fall from 70 images to 1."""
    split = replace(DATASETS["cifar100"], limits=(70, *DATASETS["cifar100"].limits[1:])).split(data)
    test, found = split.validation if validation else split.test, {"pool": [], "chosen_150": [], "random_300": []}

    def accuracy(learner):
        return (
            100 * learner.evaluate([item.path for item in test], labels=[item.label for item in test]).balanced_accuracy
        )

    for draw in range(DRAWS):
        random, classes = Random(draw), sorted({item.label for item in split.pool})
        sizes = zip(random.sample(classes, len(classes)), np.geomspace(70, 1, len(classes)).round(), strict=True)
        heap = [item for label, n in sizes for item in [x for x in split.pool if x.label == label][: int(n)]]
        learner, truth = pooled(heap)
        for _ in range(15):
            teach(learner, [truth[suggestion.source] for suggestion in learner.suggest(10)])
        teach(by_chance := Learner(), random.sample(heap, 300))
        for name, value in zip(found, (len(heap), accuracy(learner), accuracy(by_chance)), strict=True):
            found[name].append(round(value, 2))
    return found


def flowers(data, validation):
    """The share of 1,000 photos that `labels` has right, the person's and the model's together."""
    found = {"right": [], "actions": [], "groups": [], "by_person": []}
    for draw in range(DRAWS):
        split = DATASETS["flowers"].split(data)
        heap = split.draw(draw + DRAWS * validation, 200)
        learner, truth = pooled(heap)
        person = Labeller(learner, heap)
        groups = -1
        while person.actions <= ACTIONS:
            actions = person.actions
            groups += 1
            person.step()
        learner.undo()  # the answer that went over
        right = 100 * np.mean([one.label == truth[one.source].label for one in learner.labels()])
        for name, value in zip(found, (round(right, 2), actions, groups, learner.info().images), strict=True):
            found[name].append(value)
    return found


def rare_classes(data, validation):
    """The group in which each of three untaught classes, of 20 images in 1,000, is first the commonest."""
    found = {}
    for name, taught in (("eurosat", 7), ("cifar100", 47)):
        split = DATASETS[name].split(data)
        for draw in range(DRAWS):
            random = Random(draw + DRAWS * validation)
            classes = random.sample(sorted({item.label for item in split.pool}), 3 + taught)
            sizes = [20] * 3 + [len(part) for part in np.array_split(range(940), taught)]
            heap = [
                item
                for c, n in zip(classes, sizes, strict=True)
                for item in [x for x in split.pool if x.label == c][:n]
            ]
            learner, _ = pooled(heap)
            teach(learner, [item for c in classes[3:] for item in [x for x in split.validation if x.label == c][:20]])
            first = dict.fromkeys(classes[:3])
            person = Labeller(learner, heap)
            for number in range(1, GROUPS + 1):
                label = person.step()
                if label in first:
                    first[label] = first[label] or number
                if all(first.values()):
                    break
            found.setdefault(name, []).append(first)
    return found


ANSWERS = """
import json, sys, time, numpy
from starlette.testclient import TestClient
from everlearn.serve.access import Access
from everlearn.serve.app import create_app
from everlearn.serve.limits import Limits
from everlearn.serve.served import Served

def timed(name, work):
    started, result = time.process_time(), work()
    taken[name] = time.process_time() - started
    return result

def ask(name, route, **body):
    send = lambda: page.request("POST" if body else "GET", f"/api/{route}", json=body or None)
    return timed(name, lambda: send().raise_for_status().json())

served, taken = Served(sys.argv[1], Access(), Limits()), {}
photos = numpy.random.default_rng(0).integers(0, 256, (50, 224, 224, 3), numpy.uint8)
with TestClient(create_app(served), "http://127.0.0.1") as page:
    (group,) = page.post("/api/suggest", json={}).json()
    for _ in range(7):
        label, ids = group["name"], [one["id"] for one in (group, *group["similar"]) if one["name"] == group["name"]]
        ask("teach", "pool/label", ids=ids, label=label)
        ask("overview", "model")
        (group,) = ask("next_group", "suggest", count=1)
        ask("progress", "pool")
        timed("encoding_50", lambda: served.reader.embed(photos))
        print(json.dumps(taken))
"""


def scaling(data, validation):
    """The requests that one answer makes in the page, on made-up features of 20 classes, with 400 labelled."""
    found, random = {}, np.random.default_rng(0)
    with TemporaryDirectory() as folder, Learner(path := Path(folder, "pool.everlearn")) as learner:
        learner.pool(blank := np.zeros((1, 224, 224, 3), np.uint8))
        learner.pool(clear=True)
        means = {
            view: random.normal(size=(20, x.shape[1])) for view, x in encode(learner._model().encoder, blank).items()
        }

        def fill(size, change):
            for number in range(size - learner.info().pool):
                features = {v: (m[number % 20] + random.normal(size=m.shape[1])).astype("f4") for v, m in means.items()}
                row = Row(
                    0,
                    random.bytes(32),
                    random.bytes(16),
                    labelled_by=None,
                    thumbnail=THUMBNAIL,
                )
                change.add(replace(row, source=f"{number}/{number % 20}").encoded(features))
            change.commit()

        def label(ingest):
            for row in map(ingest.model.rows.get, ingest.model.rows.pool_keys()):
                ingest.stage(replace(row, labelled_by="person"), Path(row.source).name)

        learner._edit(partial(fill, 400))
        learner._lesson(label)
        learner.set(target_precision=0.95)
        for size in (10_000, 100_000):
            learner._edit(partial(fill, size))
            output, _, peak = run("-c", ANSWERS, shutil.copy(path, Path(folder, "served.everlearn")))
            answers = [json.loads(line) for line in output.splitlines()[1:]]
            seconds = {step: round(median(answer[step] for answer in answers), 3) for step in answers[0]}
            ratio = median(sum(answer.values()) / answer["encoding_50"] - 1 for answer in answers)
            found[size] = {"processor_seconds": seconds, "answer_over_encoding": round(ratio, 2)}
            found[size]["peak_mb"] = round(peak)
    return found


def main():
    parts = {part.__name__: part for part in (long_tail, flowers, rare_classes, scaling)}
    arguments = parser(__doc__)
    arguments.add_argument("data", type=Path)
    arguments.add_argument("--part", action="append", choices=parts)
    arguments.add_argument("--validation", action="store_true", help="other draws or images, to choose defaults on")
    options = arguments.parse_args()
    result = json.loads(options.out.read_text()) if options.out and options.out.exists() else {}
    for name in options.part or [name for name in parts if name not in result]:
        with patch("everlearn.learner.model.job_cache", kept_features):
            result[name] = parts[name](options.data, options.validation)
        report(result, options.out)


if __name__ == "__main__":
    main()
