import numpy as np
import pytest

from everlearn.heads.sequential import is_proven

TARGET = 0.9


def first_claims(error_rate, size, runs=100):
    """For each run that proves the promise at some check, whether it is true of the rest of the pool."""
    claims = []
    for wrong in np.random.default_rng(0).random((runs, size)) < error_rate:
        found = wrong.cumsum()
        for checks in range(1, size):
            left = size - checks
            if is_proven(found[checks - 1], (1 - TARGET) * left, checks / left, tests=1):
                claims.append(wrong[checks:].mean() <= 1 - TARGET)
                break
    return claims


@pytest.mark.parametrize("error_rate", [0.07, 0.1, 0.12])
def test_looking_after_every_check_keeps_the_risk_down_to_the_last_samples(error_rate):
    assert first_claims(error_rate, size=200).count(False) <= 5


def test_a_model_that_is_clearly_better_than_promised_is_proven():
    assert first_claims(0.03, size=1000).count(True) >= 95
