import math

import pytest
import torch

from everlearn.methods.baselines.lwf import distillation
from everlearn.methods.cvm.cvm import mapping_loss, retention_loss
from everlearn.methods.cvm.cvm_plus import balanced_loss
from everlearn.nets import training

COSINES, LABELS = torch.tensor([[0.9, 0.6, 0.1], [0.5, 0.2, 0.4]]), torch.tensor([0, 1])


@pytest.mark.parametrize(
    ("negatives", "expected"), [("mined", 0.475), ("mean", 0.425), ("sum", 0.85), ("hardest", 0.5)]
)
def test_the_mapping_loss_by_hand(negatives, expected):
    # With a margin of 0.5, the hinges are 0.2 and 0 for the first image, and 0.8 and 0.7 for the second.
    assert mapping_loss(COSINES, LABELS, 0.5, negatives) == pytest.approx(expected)


def test_an_image_with_no_class_inside_its_margin_has_no_mined_loss():
    assert mapping_loss(COSINES[:1], LABELS[:1], 0.2, "mined") == 0


def test_with_one_class_the_mapping_loss_is_the_distance_to_its_anchor():
    assert mapping_loss(COSINES[:, :1], torch.tensor([0, 0]), 0.5, "sum") == pytest.approx(0.3)


def test_the_retention_loss_by_hand():
    # The distances are (0.3, 0.4) and (0.4, 0.3), whose cosine is 24 / 25.
    assert retention_loss(torch.tensor([[0.7, 0.6]]), torch.tensor([[0.6, 0.7]]), "cosine") == pytest.approx(
        0.04, abs=1e-6
    )


def test_distillation_by_hand():
    earlier = torch.tensor([[2 * math.log(3), 0]])  # 3/4 and 1/4 at a temperature of 2
    assert distillation(torch.zeros(1, 2), earlier, 2) == pytest.approx(0.75 * math.log(1.5) + 0.25 * math.log(0.5))


def test_the_balanced_loss_by_hand():
    # Counts of 2.5 and 0.5 against their mean give odds of 5 : 1, and 3 for "unrelated".
    logs = -torch.tensor([5 / 9, 1 / 9, 3 / 9]).log()
    expected = 0.95 * logs[0] + 0.05 * logs.mean()
    assert balanced_loss(torch.zeros(2, 2), torch.eye(2)[[0, 0]]) == pytest.approx(float(expected))


@pytest.mark.parametrize(("negatives", "hinges"), [("batch", {0.1}), ("random", {0.1, 0.2})])
def test_a_single_negative_is_one_wrong_class_of_the_batch_or_any(negatives, hinges):
    cosines = torch.tensor([[0.5, 0.2, 0.4], [-1, 1, -1]])  # only the first image has hinges: 0.2 and 0.4
    with training.seeded(0):
        assert {round(float(mapping_loss(cosines, LABELS, 0.5, negatives)), 4) for _ in range(30)} == hinges


def test_a_batch_of_one_class_still_has_a_negative():
    assert mapping_loss(COSINES[:1, :2], LABELS[:1], 0.5, "batch") == pytest.approx(0.2)


def test_the_euclidean_retention_loss_is_the_root_mean_square_change_and_has_a_gradient_at_zero():
    assert retention_loss(torch.tensor([[0.7, 0.1]]), torch.zeros(1, 2), "euclidean") == pytest.approx(0.5)
    retention_loss(cosines := COSINES.clone().requires_grad_(), COSINES, "euclidean").backward()
    assert cosines.grad.isfinite().all()
