import numpy as np

from everlearn.heads.sequential import is_proven


def share_proven(error_rate, target=0.9, runs=300, checks=400):
    """Of the runs in which the promise is tested after every single check."""
    mistakes = (np.random.default_rng(0).random((runs, checks)) < error_rate).cumsum(axis=1)
    return np.mean([any(is_proven(k, (1 - target) * n, 1) for n, k in enumerate(run, 1)) for run in mistakes])


def test_looking_after_every_check_keeps_the_risk():
    assert share_proven(error_rate=0.1) <= 0.05


def test_a_model_that_is_clearly_better_than_promised_is_proven():
    assert share_proven(error_rate=0.03) > 0.95
