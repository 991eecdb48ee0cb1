"""Scores, `unknown`, the audit and evaluation."""

import numpy as np
import pytest

from everlearn import EverlearnError, Learner
from pictures import Counting, folder, picture, pictures, teach


def blurred(random, count, offset):
    """Classes that overlap, so that no model can be sure of them."""
    return random.normal(120 + offset * np.array([1, 0, -1]), 40, (count, 3, 3, 3)).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize("method", ["exact", "clare"])
def test_scores_are_calibrated_and_unknown_follows_its_rate(method, quick):
    random, learner = (
        np.random.default_rng(0),
        Learner(
            method=method,
            encoder="pixels",
            settings=quick(method)
            | {"size": 3}
            | ({"rate": 0.03, "epochs": 64, "cutmix": "none"} if method == "clare" else {}),
        ),
    )
    learner.learn([*blurred(random, 300, 8), *blurred(random, 300, -8)], labels=["a"] * 300 + ["b"] * 300)
    test, truth = [*blurred(random, 500, 8), *blurred(random, 500, -8)], np.repeat(["a", "b"], 500)
    results = list(learner.predict(test))
    assert np.mean([p.score for p in results]) == pytest.approx(np.mean([p.label for p in results] == truth), abs=0.05)
    for rate in (0, 0.05, 0.3, 1):
        learner.set(unknown_rate=rate)
        assert np.mean([p.unknown for p in learner.predict(test)]) == pytest.approx(rate, abs=rate / 2 * (1 - rate))


def test_a_model_taught_only_good_things_detects_the_rest(learner):
    teach(learner, green=100)
    assert np.mean([p.unknown for p in learner.predict(pictures("green", 100, 500))]) <= 0.12
    assert all(p.unknown for p in learner.predict(pictures("yellow", 20)))


def test_bursts_do_not_make_a_model_overconfident_with_their_groups_or_without():
    random = np.random.default_rng(0)
    scenes = np.concatenate([blurred(random, 8, 2), blurred(random, 8, -2)]).repeat(10, axis=0)
    frames = (scenes + random.normal(0, 2, scenes.shape)).clip(0, 255).astype(np.uint8)
    figures = []
    for groups in (None, np.arange(160) // 10):
        learner = Learner(encoder="pixels", settings={"size": 3})
        learner.learn(frames, labels=np.arange(160) // 80, groups=groups)
        figures.append(
            (learner.evaluate().accuracy, np.mean([p.score for p in learner.predict(blurred(random, 200, 2))]))
        )
    assert np.max(figures) < 0.7


def test_the_audit_puts_wrong_labels_first_and_they_can_be_mended_by_id(learner):
    teach(learner, red=15, blue=15, green=15)
    learner.learn(pictures("red", 2, 50), label="blue")
    suspects = learner.audit()
    assert [(s.label, s.suggested) for s in suspects[:2]] == [("blue", "red")] * 2 and suspects[0].score >= suspects[
        1
    ].score
    learner.relabel([suspects[0].id], "red")
    learner.forget(ids=[suspects[1].id])
    assert learner.classes == {"blue": 15, "green": 15, "red": 16} and not learner.audit()


def test_a_test_folder_is_scored_by_name(learner, tmp_path):
    teach(learner, blue=5, green=5, red=5)
    result = learner.evaluate(folder(tmp_path / "test", start=4, red=3, yellow=1))
    assert (result.accuracy, result.balanced_accuracy, result.images, result.already_learned) == (2 / 3, 0.5, 3, 1)
    assert (result.untaught, result.untested, result.confusion["red"]) == (["yellow"], ["blue", "green"], {"red": 2})
    assert (result.per_class["red"].recall, result.per_class["yellow"].recall, len(result.notes)) == (1, 0, 3)


def test_cross_validation_needs_a_memory():
    teach(learner := Learner(encoder="pixels", memory=0), red=5, blue=5)
    with pytest.raises(EverlearnError, match="the 0 examples that it remembers"):
        learner.evaluate()


def test_against_an_older_model(learner, tmp_path):
    teach(learner, red=4, blue=4)
    learner.pack(old := tmp_path / "old.everlearn")
    teach(learner, green=4)
    change = learner.evaluate(folder(tmp_path / "test", start=9, red=2, green=2), against=old).against
    assert (change.accuracy, change.change, len(change.better), change.worse) == (0.5, 0.5, 2, [])
    assert change.per_class["green"] == {"before": 0, "after": 1}


def test_the_report_is_self_contained_and_names_stay_text(learner, tmp_path):
    learner.learn([*pictures("red", 5), *pictures("blue", 5), picture("red", 7)], labels=["<script>x"] * 5 + ["b"] * 6)
    learner.evaluate(report=(report := tmp_path / "report.html"))
    page = report.read_text()
    assert "&lt;script&gt;x" in page and "<script" not in page
    assert page.count('src="data:image/jpeg') == page.count("src=") == 1 and "href=" not in page


def test_against_a_model_with_the_same_encoder_each_image_is_encoded_once(tmp_path):
    older, newer = Learner(encoder=(encoder := Counting())), Learner(encoder=encoder)
    teach(older, red=3, green=3), teach(newer, red=3, green=3, blue=3)
    encoder.images = 0
    compared = newer.evaluate(folder(tmp_path, 50, red=20, blue=20), against=older).against
    assert (encoder.images, compared.accuracy, len(compared.better), compared.worse) == (40, 0.5, 20, [])
