"""A test of precision that may be repeated after every answer, and still errs with a probability of at most RISK.

Suppose that the accepted answers were only just as good as promised. The checks would then find about `expected`
mistakes. The evidence against that is a likelihood ratio of Poisson counts, averaged over some better precisions. By
Ville's inequality such a ratio ever reaches x with a probability of at most 1 / x, however often it is looked at.
"""

from math import log

import numpy as np

from everlearn.heads.acceptance import RISK

# The better precisions, each as its mistakes over those that the promise allows.
_BETTER = np.array([0.01, 0.25, 0.5, 0.7])


def is_proven(mistakes: float, expected: float, tests: int) -> bool:
    """Whether so few mistakes prove the promise. The risk is shared among this many tests of the same checks."""
    log_ratios = mistakes * np.log(_BETTER) + (1 - _BETTER) * expected
    evidence = np.logaddexp.reduce(log_ratios) - log(len(_BETTER))
    return bool(evidence >= log(tests / RISK))
