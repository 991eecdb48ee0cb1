"""Boxes and frames are samples like whole pictures, from their files to the model's rows."""

import sqlite3
from contextlib import closing
from dataclasses import replace
from hashlib import sha256

import numpy as np
import pytest
from PIL import ExifTags, Image

from everlearn import Learner
from everlearn.images.decode import Box
from everlearn.sources.sample import Sample
from pictures import Counting, picture, saved, scores, teach

LEFT, RIGHT = Box(0, 0, 24, 16), Box(24, 0, 24, 16)


def pair(number=0, sideways=False):
    """A file with a red picture on the left, and a blue one on the right."""
    image = Image.fromarray(np.hstack([picture("red", number), picture("blue", number)]))
    (exif := Image.Exif())[ExifTags.Base.Orientation] = 6 if sideways else 1
    return saved(image.rotate(90, expand=True) if sideways else image, exif=exif)


def boxes(content, reads=None):
    def read():
        if reads is not None:
            reads.append(content)
        return content

    whole = Sample("pair.png", read, on_disk=False)
    return [replace(whole, box=LEFT, label="red"), replace(whole, box=RIGHT, label="blue")]


@pytest.mark.parametrize("sideways", [False, True])
def test_boxes_of_the_upright_picture_teach_what_their_crops_do_from_one_reading(learner, sideways):
    reads = []
    learner.learn([box for number in range(3) for box in boxes(pair(number, sideways), reads)])
    teach(crops := Learner(encoder="pixels"), red=3, blue=3)
    assert scores(learner) == scores(crops) and len(reads) == 3


def test_a_prediction_says_which_box_or_frame_it_is_of(learner):
    teach(learner, red=2, blue=2)
    red, blue = boxes(pair(9))
    frame = Sample("clip", lambda: picture("blue", 9), time=0.0, file=bytes(32))
    samples = [replace(red, box=Box(-5, -5, 29, 99)), replace(red, box=Box(48, 0, 5, 5)), blue, frame, picture("red")]
    found = [p.to_json() for p in learner.predict(samples)]
    assert [(p.get("label"), p.get("box"), p.get("time")) for p in found if "error" not in p] == [
        ("red", [-5, -5, 29, 99], None),
        ("blue", [24, 0, 24, 16], None),
        ("blue", None, 0.0),
        ("red", None, None),
    ]
    assert "holds nothing of the picture" in found[1]["error"] and found[3].keys() - found[4].keys() == {"time"}


def test_a_row_keeps_its_file_place_and_labeller_and_a_whole_picture_has_its_files_hash(learner, path):
    file = sha256(content := pair()).digest()
    frame = Sample("clip", lambda: picture("green"), "green", time=1.5, file=bytes(32), labelled_by="model")
    learner.learn([*boxes(content), frame, Sample("pair.png", lambda: content, "both")], accept_model_labels=True)
    learner.set(memory=0)
    with closing(sqlite3.connect(path)) as database:
        rows = database.execute("SELECT id, file, box, time, labelled_by FROM examples ORDER BY key").fetchall()
    assert len({row[0] for row in rows}) == 4 and rows[3][0] == file
    assert [row[1:] for row in rows] == [
        (file, "[0, 0, 24, 16]", None, "person"),
        (file, "[24, 0, 24, 16]", None, "person"),
        (bytes(32), None, 1.5, "model"),
        (None, None, None, "person"),
    ]
    assert learner.forget(boxes(content)[:1]).classes == {"blue": 1, "both": 1, "green": 1}


class TwoViews(Counting):
    def encode_views(self, pixels):
        return {"main": self.encode(pixels), "mean": pixels.mean(axis=(1, 2))}


def test_every_view_is_stored_and_handed_to_a_method(path):
    from everlearn.methods.frozen.ncm import Ncm

    class Spy(Ncm):
        def learn(self, lesson, memory):
            means.append((memory + lesson).features(view="mean").argmax(axis=1).tolist())
            super().learn(lesson, memory)

    means = []
    for colour in ("red", "blue"):
        teach(Learner(path, method=Spy, encoder=TwoViews()), **{colour: 2})
    assert means == [[0, 0], [0, 0, 2, 2]]
