"""Estimates, the tests that give them, and Holm's correction."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

# The most that our own float64 arithmetic can change a score, as a share of its size.
ROUNDING = 1e-14


def unit_of(values: ArrayLike) -> float:
    """A power of two near the largest value. In that unit, no sum or square overflows."""
    return 2.0 ** (int(np.frexp(np.abs(values).max(initial=0))[1]) - 1)


def mean(values: ArrayLike) -> float:
    """NaN if there are no values."""
    sample = np.asarray(values, float)
    unit = unit_of(sample)
    return float((sample / unit).mean()) * unit if len(sample) else np.nan


def standard_deviation(values: ArrayLike) -> float:
    """NaN if there are fewer than two values."""
    sample = np.asarray(values, float)
    unit = unit_of(sample)
    return float((sample / unit).std(ddof=1)) * unit if len(sample) > 1 else np.nan


def varies(values: ArrayLike) -> bool:
    """Whether the values differ by more than rounding error."""
    sample = np.asarray(values, float)
    return len(sample) > 1 and bool(np.ptp(sample / unit_of(sample)) > ROUNDING)


K = TypeVar("K")
Bounds = tuple[float, float] | tuple[None, None]

LEVEL = 0.05
TOO_FEW = "fewer than two runs to compare"
ALL_EQUAL = "the scores are equal"


@dataclass(frozen=True)
class Estimate:
    """A value, and its confidence interval if the data can give one."""

    value: float
    low: float | None = None
    high: float | None = None
    level: float = LEVEL  # the chance that such an interval misses the true value
    p: float | None = None  # of the test that gave the interval


@dataclass(frozen=True)
class HypothesisTest:
    """A two-sided test. Its interval at a level excludes "no effect" just when p is below it."""

    value: float
    p: float
    bounds: Callable[[float], Bounds]  # from the level

    def estimate(self, level: float = LEVEL) -> Estimate:
        low, high = self.bounds(level)
        return Estimate(self.value, low, high, level, self.p)


def student_test(value: float, standard_error: float, freedom: float) -> HypothesisTest:
    """Student's test of whether `value` is zero, with that many degrees of freedom."""

    def bounds(level: float) -> Bounds:
        half = float(special.stdtrit(freedom, 1 - level / 2)) * standard_error
        return value - half, value + half

    p = 2 * special.stdtr(freedom, -abs(value) / standard_error)
    return HypothesisTest(value, float(p), bounds)


def mean_test(values: ArrayLike) -> HypothesisTest | None:
    """Student's test of whether the mean is zero. Values that do not vary give none."""
    sample = np.asarray(values, float)
    if not varies(sample):
        return None
    error = standard_deviation(sample) / len(sample) ** 0.5
    return student_test(mean(sample), error, len(sample) - 1)


def mean_estimate(values: ArrayLike) -> Estimate:
    """The mean, with Student's interval if the values vary."""
    test = mean_test(values)
    return Estimate(test.value, *test.bounds(LEVEL)) if test else Estimate(mean(values))


def mean_bounds(samples: Iterable[ArrayLike]) -> np.ndarray:
    """Rows of the samples' means, and of their intervals' two ends, NaN where there is none."""
    means = [(one.value, one.low, one.high) for one in map(mean_estimate, samples)]
    return np.array(means, float).reshape(-1, 3).T


def corrected(tests: Mapping[K, HypothesisTest]) -> dict[K, Estimate]:
    """Each test's estimate, with Holm's p and the interval at the level of its step.

    Holm's procedure takes the tests from the smallest p, and stops at the first that fails. So a
    corrected interval excludes "no effect" just when the corrected p is below 0.05.
    """
    # statsmodels' `multipletests` would collect garbage in every call, which is most of its time.
    estimates, remaining, holm_p = {}, len(tests), 0.0
    for step, key in enumerate(sorted(tests, key=lambda key: tests[key].p)):
        holm_p = min(max(holm_p, (len(tests) - step) * tests[key].p), 1.0)
        estimates[key] = dataclasses.replace(tests[key].estimate(LEVEL / remaining), p=holm_p)
        if holm_p < LEVEL:
            remaining -= 1
    return {key: estimates[key] for key in tests}
