"""The time of a lesson of one image, in small and large models, beside that of an earlier release.

python benchmarks/one_image.py EARLIER_SRC --out benchmarks/results/one_image.json

EARLIER_SRC is the `src` folder of that release. Each release builds its own models from the same made-up features,
and then the two take turns to teach single photos through the default encoder.
"""

import json
import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
from harness import made_up_thumbnail, parser, report, run, seconds

import everlearn
from everlearn import Learner
from everlearn.encoders.protocol import encode
from everlearn.store.rows import Row

# Images, classes, and frames of each scene.
MODELS = [(1000, 10, 1), (1000, 10, 5), (100_000, 10, 1), (100_000, 100, 5), (100_000, 100, 25)]
TURNS, LESSONS = 3, 7


def build(path, images, classes, frames):
    random = np.random.default_rng(0)
    thumbnail = made_up_thumbnail()

    def stage(ingest):
        blank = encode(ingest.model.encoder, np.zeros((1, 224, 224, 3), np.uint8))
        means = {view: random.normal(size=(classes, x.shape[1])) for view, x in blank.items()}
        for scene in range(images // frames):
            centre = {view: random.normal(mean[scene % classes]) for view, mean in means.items()}
            for _ in range(frames):
                features = {view: random.normal(x, 0.3).astype("f4") for view, x in centre.items()}
                row = Row(0, random.bytes(32), random.bytes(16), source="made up", thumbnail=thumbnail)
                ingest.stage(row.encoded(features), str(scene % classes))

    with Learner(path) as learner:
        learner._lesson(stage)


def lessons(path, turn):
    """The first one loads the encoder, and is not counted."""
    photos = np.random.default_rng(turn).integers(0, 256, (1 + LESSONS, 224, 224, 3), np.uint8)
    with Learner(path) as learner:
        taken = [seconds(lambda photo: learner.learn(photo, label="0"), photo) for photo in photos]
    print(json.dumps(taken[1:]))


def main():
    arguments = parser(__doc__)
    arguments.add_argument("earlier", type=Path)
    options = arguments.parse_args()
    sources = {"earlier": str(options.earlier), "now": str(Path(everlearn.__file__).parents[1])}
    result = {}
    for images, classes, frames in MODELS:
        with TemporaryDirectory() as folder:
            taken = {release: [] for release in sources}
            for release, source in sources.items():
                run(__file__, "build", Path(folder, release), images, classes, frames, PYTHONPATH=source)
            for turn in range(TURNS):
                for release, source in sources.items():
                    output, _, _ = run(__file__, "lessons", Path(folder, release), turn, PYTHONPATH=source)
                    taken[release] += json.loads(output)
            megabytes = {release: round(Path(folder, release).stat().st_size / 1e6, 1) for release in sources}
        result[f"{images} images, {classes} classes, {frames} frames a scene"] = {
            "median_seconds": {release: round(median(times), 3) for release, times in taken.items()},
            "median_ratio": round(median(taken["now"]) / median(taken["earlier"]), 2),
            "mean_ratio": round(sum(taken["now"]) / sum(taken["earlier"]), 2),
            "megabytes": megabytes,
        }
    report(result, options.out)


if __name__ == "__main__":
    if sys.argv[1:2] in (["build"], ["lessons"]):  # as a child, under one of the releases
        {"build": build, "lessons": lessons}[sys.argv[1]](sys.argv[2], *map(int, sys.argv[3:]))
    else:
        main()
