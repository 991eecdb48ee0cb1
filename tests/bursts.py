"""Made-up photos for tests of what a model says about itself: two classes that overlap, and near-copies of them."""

import numpy as np
from PIL import Image

from everlearn import Learner
from pictures import write

SIDE = 8
_MEANS = np.random.default_rng(99).normal(0, 1, (2, SIDE, SIDE, 3))


def distinct(count, seed, lead=2.5):
    """Independent images, with their labels. At this `lead`, about 80% can be told apart from 100 examples."""
    classes = np.arange(count) % 2
    images = np.random.default_rng(seed).normal(128 + lead * _MEANS[classes], 25)
    return images.clip(0, 255).astype(np.uint8), np.array(["a", "b"])[classes]


def in_bursts(images, labels, frames=4):
    """Each image as several frames that differ a little."""
    repeated = images.repeat(frames, axis=0)
    noise = np.random.default_rng(0).normal(0, 7, repeated.shape)
    return (repeated + noise).clip(0, 255).astype(np.uint8), labels.repeat(frames)


def new_model(path=None, **settings):
    return Learner(path, encoder="pixels", settings={"size": SIDE, **settings})


def as_files(root, images, labels, start=0):
    """In a folder for each class."""
    pairs = enumerate(zip(images, labels, strict=True), start)
    return [write(root / label / f"{number}.png", Image.fromarray(image)) for number, (image, label) in pairs]


def answers(learner):
    found = learner.predict(distinct(10, 12345)[0])
    return [(sorted(p.top), p.novelty, p.unknown, p.accepted) for p in found]
