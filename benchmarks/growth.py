"""Whether the cost stays flat as a model grows, and grows in line with a lesson.

python benchmarks/growth.py FILES --out benchmarks/results/growth.json

FILES has 100,000 images below it, as Tiny-ImageNet's `train` does. Run it on an idle machine. The large models are
filled with made-up features, and timed with the real encoder. The long lessons use the real encoder at 28 px, so that
all else weighs more than it would at 224.
"""

from itertools import islice
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
from harness import made_up_thumbnail, parser, report, run, seconds

from everlearn import Learner
from everlearn.encoders.protocol import EARLIER_VIEWS, MAIN_VIEW
from everlearn.store.rows import Row

THUMBNAIL = made_up_thumbnail()
WIDTH, TRIES = 384, 15
VIEWS = {"all": (MAIN_VIEW, *EARLIER_VIEWS), "main": (MAIN_VIEW,)}


def filled(path, images, classes, views):
    random = np.random.default_rng(0)
    means = random.normal(size=(classes, len(VIEWS[views]), WIDTH))

    def gather(ingest):
        for number in range(images):
            features = (means[number % classes] + random.normal(size=means.shape[1:])).astype(np.float32)
            row = Row(0, random.bytes(32), random.bytes(16), 0, 0, source=f"{number}.jpg", thumbnail=THUMBNAIL)
            ingest.stage(row.encoded(dict(zip(VIEWS[views], features, strict=True))), str(number % classes))

    with Learner(path, settings={"views": views}) as learner:
        learner._lesson(gather)
    return path


def compared(work, small, large, photos):
    """Median milliseconds on each model, in turns. The first try warms up."""
    tries = [(seconds(work, small, photo), seconds(work, large, photo)) for photo in photos][1:]
    first, second = (1000 * median(times) for times in zip(*tries, strict=True))
    return {"small_ms": first, "large_ms": second, "ratio": second / first}


def predict(learner, photo):
    list(learner.predict(photo))


def opened(path, photo):
    with Learner(path) as learner:
        learner.info()


def first_prediction(path, photo):
    with Learner(path) as learner:
        predict(learner, photo)


def models(work, photos, views):
    paths = [filled(work / f"{images}.everlearn", images, 100, views) for images in (1_000, 100_000)]
    with Learner(paths[0]) as small, Learner(paths[1]) as large:
        result = {
            "teach": compared(lambda learner, photo: learner.learn(photo, label="0"), small, large, photos),
            "predict": compared(predict, small, large, photos),
        }
    result |= {work.__name__: compared(work, *paths, photos) for work in (opened, first_prediction)}
    few, many = (Learner(filled(work / f"{classes} classes", 10_000, classes, views)) for classes in (10, 5_000))
    with few, many:
        return {"images_1000_to_100000": result, "classes_10_to_5000": compared(predict, few, many, photos)}


def lessons(work, files, views):
    result, settings = {}, ("--set", "size=28", "--set", f"views={views}")
    run("-m", "everlearn", "learn", work / "warm", files[0], "--label", "a", *settings)  # builds the graph
    for count in (10_000, 100_000):
        for number, file in enumerate(files[:count]):
            if number < 100:
                (work / str(count) / str(number)).mkdir(parents=True)
            (work / str(count) / str(number % 100) / f"{number}{file.suffix}").symlink_to(file.resolve())
        lesson = work / f"lesson {count}", work / str(count), *settings
        _, taken, most = run("-m", "everlearn", "learn", *lesson)
        result[count] = {"ms_an_image": 1000 * taken / count, "peak_mb": most}
    return result | {"ratios": {name: result[100_000][name] / result[10_000][name] for name in result[10_000]}}


def main():
    arguments = parser(__doc__)
    arguments.add_argument("files", type=Path)
    arguments.add_argument("--views", choices=VIEWS, default="all")
    options = arguments.parse_args()
    images = (path for path in options.files.rglob("*") if path.suffix.lower() in (".jpeg", ".jpg", ".png"))
    if len(files := list(islice(images, 100_000))) < 100_000:
        arguments.error(f"{options.files} has {len(files):,} images, and 100,000 are needed")
    with TemporaryDirectory() as work:
        result = models(Path(work), files[: TRIES + 1], options.views)
        report(result | {"lesson": lessons(Path(work), files, options.views)}, options.out)


if __name__ == "__main__":
    main()
