"""Shares of runs that succeed: their intervals, and the difference between two."""

import math

from scipy import optimize

from mtevo_jax.report.paired import sign_test
from mtevo_jax.report.statistics import LEVEL, Estimate, HypothesisTest

SMALLEST_P = 1e-15


def share_of(successes: int, runs: int, level: float = LEVEL) -> Estimate:
    """With Clopper and Pearson's exact interval."""
    low, high = sign_test(successes, runs - successes).bounds(level)
    return Estimate(successes / runs, low, high, level)


def share_difference(first: tuple[int, int], second: tuple[int, int]) -> HypothesisTest:
    """Each is a number of successes and of runs.

    The interval joins the two shares' exact ones, by Newcombe's (1998) square-and-add method. The p
    is the level at which it reaches 0.
    """
    value = first[0] / first[1] - second[0] / second[1]

    def ends(level: float) -> tuple[float, float]:
        (one_below, one_above), (other_below, other_above) = (
            _reach(share_of(*counts, level)) for counts in (first, second)
        )
        return value - math.hypot(one_below, other_above), value + math.hypot(
            one_above, other_below
        )

    def clearance(log_level: float) -> float:
        low, high = ends(math.exp(log_level))
        return low if value > 0 else -high

    lowest, highest = math.log(SMALLEST_P), math.log(1 - 1e-9)
    if clearance(highest) <= 0:
        p = 1.0
    elif clearance(lowest) > 0:
        p = SMALLEST_P
    else:
        p = math.exp(optimize.brentq(clearance, lowest, highest, xtol=1e-6))

    return HypothesisTest(value, p, ends)


def _reach(share: Estimate) -> tuple[float, float]:
    assert share.low is not None and share.high is not None
    return share.value - share.low, share.high - share.value
