"""Pearson's correlation, of independent points and of points that come in clusters."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from mtevo_jax.report.statistics import (
    Bounds,
    Estimate,
    HypothesisTest,
    standard_deviation,
    student_test,
    unit_of,
    varies,
)

MIN_POINTS = 4
MIN_CLUSTERS = 5
NEARLY_ONE = 1 - 1e-12  # Fisher's z of 1 is infinite


def correlation(points: np.ndarray) -> float:
    """Of the rows of (x, y); NaN if either does not vary."""
    x, y = points.T
    if not (varies(x) and varies(y)):
        return math.nan
    return float(np.corrcoef(x / unit_of(x), y / unit_of(y))[0, 1])


def correlation_test(x: ArrayLike, y: ArrayLike) -> HypothesisTest | None:
    """Fisher's test of whether r is zero. It needs four points that vary."""
    points = np.column_stack([x, y]).astype(float)
    if len(points) < MIN_POINTS or math.isnan(r := correlation(points)):
        return None
    return _from_fisher_z(r, (len(points) - 3) ** -0.5, math.inf)


def clustered_correlation(clusters: Sequence[np.ndarray]) -> Estimate | None:
    """Pearson's r over all the (x, y) rows; None if either does not vary.

    Rows of a cluster are not independent, so the interval is the jackknife's, over whole clusters.
    """
    if math.isnan(r := correlation(np.concatenate(clusters))):
        return None
    error = _jackknife_error(_fisher_z(_leaving_each_out(clusters)))
    return _from_fisher_z(r, error, len(clusters) - 1).estimate() if error else Estimate(r)


def clustered_change(
    before: Sequence[np.ndarray], after: Sequence[np.ndarray]
) -> HypothesisTest | None:
    """The jackknife's test of whether r changes between two measurements of the same clusters."""
    error = _jackknife_error(_leaving_each_out(after) - _leaving_each_out(before))
    change = correlation(np.concatenate(after)) - correlation(np.concatenate(before))
    return student_test(change, error, len(before) - 1) if error else None


def _leaving_each_out(clusters: Sequence[np.ndarray]) -> np.ndarray:
    points = np.concatenate(clusters)
    owner = np.repeat(np.arange(len(clusters)), list(map(len, clusters)))
    return np.array([correlation(points[owner != n]) for n in range(len(clusters))])


def _jackknife_error(values: np.ndarray) -> float | None:
    count = len(values)
    if count < MIN_CLUSTERS or np.isnan(values).any() or not varies(values):
        return None
    return standard_deviation(values) * (count - 1) / count**0.5


def _fisher_z(r: ArrayLike) -> np.ndarray:
    return np.arctanh(np.clip(r, -NEARLY_ONE, NEARLY_ONE))


def _from_fisher_z(r: float, standard_error: float, freedom: float) -> HypothesisTest:
    test = student_test(float(_fisher_z(r)), standard_error, freedom)

    def bounds(level: float) -> Bounds:
        low, high = np.tanh(np.array(test.bounds(level))).tolist()
        return low, high

    return HypothesisTest(r, test.p, bounds)
