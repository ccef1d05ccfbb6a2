"""Estimates, hypothesis tests and Holm's correction, at any scale of scores.

A table of scores has a row for each replicate and a column for each condition. NaN stands for a run
that was not made or not scored. `INVALID` stands for a run with no valid score, which ranks last.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import optimize, special, stats

K = TypeVar("K")
Bounds = tuple[float, float] | tuple[None, None]
Clusters = Sequence[np.ndarray]  # each has rows of (x, y)

LEVEL = 0.05
INVALID = -np.inf
ROUNDING = 1e-14  # the most that our own float64 arithmetic changes a score, as a share of its size
MAX_EXACT = 16  # pairs whose every pattern of signs is tried; for more, as many are drawn
BLOCK = 12  # pairs whose signs are drawn at once
MIN_POINTS, MIN_CLUSTERS = 4, 5  # for the interval of a correlation
NEARLY_ONE = 1 - 1e-12  # Fisher's z of 1 is infinite
SMALLEST_P = 1e-15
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

    @property
    def cells(self) -> dict[str, Any]:
        """Its interval, as the cells of a table's row."""
        return {"95% from": self.low, "95% to": self.high}


@dataclass(frozen=True)
class HypothesisTest:
    """A two-sided test. Its interval at a level excludes "no effect" just when p is below it."""

    value: float
    p: float
    bounds: Callable[[float], Bounds]  # from the level

    def estimate(self, level: float = LEVEL) -> Estimate:
        low, high = self.bounds(level)
        return Estimate(self.value, low, high, level, self.p)


def corrected(tests: Mapping[K, HypothesisTest]) -> dict[K, Estimate]:
    """Each test's estimate, with Holm's p and the interval at the level of its step.

    Holm's procedure takes the tests from the smallest p, and stops at the first that fails. So a
    corrected interval excludes "no effect" just when the corrected p is below 0.05.
    """
    # statsmodels' `multipletests` would collect garbage in every call, which is most of its time.
    estimates, remaining, holm_p = {}, len(tests), 0.0
    for step, key in enumerate(sorted(tests, key=lambda key: tests[key].p)):
        holm_p = min(max(holm_p, (len(tests) - step) * tests[key].p), 1.0)
        estimates[key] = replace(tests[key].estimate(LEVEL / remaining), p=holm_p)
        if holm_p < LEVEL:
            remaining -= 1
    return {key: estimates[key] for key in tests}


# Means


def unit_of(values: ArrayLike) -> float:
    """A power of two near the largest value. In that unit, no sum or square overflows."""
    return 2.0 ** (int(np.frexp(np.abs(values).max(initial=0))[1]) - 1)


def mean(values: ArrayLike) -> float:
    """The mean, or NaN if there are no values."""
    sample = np.asarray(values, float)
    unit = unit_of(sample)
    return float((sample / unit).mean()) * unit if len(sample) else np.nan


def standard_deviation(values: ArrayLike) -> float:
    """The sample's standard deviation, or NaN if there are fewer than two values."""
    sample = np.asarray(values, float)
    unit = unit_of(sample)
    return float((sample / unit).std(ddof=1)) * unit if len(sample) > 1 else np.nan


def varies(values: ArrayLike) -> bool:
    """Whether the values differ by more than rounding error."""
    sample = np.asarray(values, float)
    return len(sample) > 1 and bool(np.ptp(sample / unit_of(sample)) > ROUNDING)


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
    """Three rows: the samples' means, and the two ends of their intervals or else NaN."""
    means = [(own.value, own.low, own.high) for own in map(mean_estimate, samples)]
    return np.array(means, float).reshape(-1, 3).T


# Tables of scores


def valid(scores: pd.Series) -> pd.Series:
    return scores[np.isfinite(scores)]


def valid_means(table: pd.DataFrame, statistic: Any = pd.DataFrame.mean) -> pd.Series:
    """Each condition's mean or other statistic, which is NaN if it has no valid score."""
    scores = table.where(table > INVALID)
    units = scores.abs().max().fillna(0).map(unit_of)
    return statistic(scores / units) * units


def ranking(table: pd.DataFrame) -> list[str]:
    """The scored conditions from best to worst: by their share of valid runs, then by the mean."""
    table = table.dropna(axis="columns", how="all")
    shares = (table > INVALID).sum() / table.count()
    merits = pd.DataFrame({"share": shares, "mean": valid_means(table)})
    return list(merits.sort_values(["share", "mean"], ascending=False, kind="stable").index)


def percentile_ranks(table: pd.DataFrame) -> pd.DataFrame:
    """Each run's place among all the table's runs, from 0 for the worst to 100 for the best."""
    ranks = pd.Series(table.to_numpy().ravel()).rank()
    places = 100 * (ranks - 0.5) / ranks.count()
    return pd.DataFrame(places.to_numpy().reshape(table.shape), table.index, table.columns)


# Paired tests


def sign_flip_test(first: np.ndarray, second: np.ndarray) -> HypothesisTest:
    """Fisher's permutation test of the mean difference, with the interval that inverts it.

    Were two conditions alike, each difference could as well have had the other sign. Flipping a
    subset of them lowers the total just when the subset's mean is positive. So p counts the subsets
    on each side of zero, and the interval lies between quantiles of their means (Hartigan, 1969).
    """
    unit = unit_of(np.hstack([first, second]))
    first, second = first / unit, second / unit
    terms = np.array([first - second, _rounding(first, second), np.ones(len(first))])
    terms[:2, are_tied(first, second)] = 0
    sums, roundings, sizes = _subset_sums(terms)
    sums[np.abs(sums) <= roundings] = 0
    means = np.sort(sums[sizes > 0] / sizes[sizes > 0])
    patterns = len(means) + 1  # with the signs as they were observed

    def bounds(level: float) -> Bounds:
        outside = math.ceil(level * patterns / 2) - 1
        if outside == 0:
            return None, None
        return float(means[outside - 1]) * unit, float(means[-outside]) * unit

    as_extreme = 1 + int(min((means <= 0).sum(), (means >= 0).sum()))
    return HypothesisTest(mean(first - second) * unit, min(2 * as_extreme / patterns, 1), bounds)


def sign_test(wins: int, losses: int) -> HypothesisTest:
    """The exact test of whether half are wins, with Clopper and Pearson's interval of the share."""
    test = stats.binomtest(wins, wins + losses)
    share, p = float(test.statistic), float(test.pvalue)
    return HypothesisTest(share, p, lambda level: test.proportion_ci(1 - level))


def are_tied(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.abs(first / 2 - second / 2) <= _rounding(first, second) / 2  # halves cannot overflow


def _rounding(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return ROUNDING * np.maximum(np.abs(first), np.abs(second))


def _subset_sums(terms: np.ndarray) -> np.ndarray:
    """Each row's sum over every subset of the columns or, of many, over seeded random subsets."""
    if terms.shape[1] > MAX_EXACT:
        rng = np.random.default_rng(0)
        blocks = np.array_split(terms, math.ceil(terms.shape[1] / BLOCK), axis=1)
        total = np.zeros((len(terms), 2**MAX_EXACT))
        for sums in map(_subset_sums, blocks):
            total += sums.take(rng.integers(sums.shape[1], size=total.shape[1]), axis=1)
        return total
    sums = np.zeros((len(terms), 1))
    for column in terms.T:
        sums = np.hstack([sums, sums + column[:, None]])
    return sums


# Tests of ranks


@dataclass(frozen=True)
class RankTest:
    """A test of whether any conditions differ. Without enough data it has no p, and says why."""

    statistic: float | None = None
    p: float | None = None
    why_not: str = ""


def unpaired_test(groups: Sequence[pd.DataFrame]) -> RankTest:
    """Rank-sum for two groups, Kruskal-Wallis for more. A group has a row for each run.

    All the scores in its columns are pooled, as if they were independent.
    """
    runs = [group.dropna(how="all") for group in groups]
    if min(map(len, runs)) < 2:
        return RankTest(why_not=TOO_FEW)
    samples = [scores[~np.isnan(scores)] for scores in (group.to_numpy(float) for group in runs)]
    if len(np.unique(np.concatenate(samples))) == 1:
        return RankTest(why_not=ALL_EQUAL)
    result = (stats.mannwhitneyu if len(samples) == 2 else stats.kruskal)(*samples)
    return RankTest(float(result.statistic), float(result.pvalue))


def friedman_test(scores: pd.DataFrame) -> RankTest:
    """Friedman's test. `scores` has a row for each replicate, and three conditions or more."""
    whole = scores.dropna().to_numpy(float)
    if len(whole) < 2 or (whole == whole[:, :1]).all():
        return RankTest(why_not=TOO_FEW if len(whole) < 2 else ALL_EQUAL)
    result = stats.friedmanchisquare(*whole.T)
    return RankTest(float(result.statistic), float(result.pvalue))


# Shares


def share_of(outcomes: pd.Series, level: float = LEVEL) -> Estimate:
    """The share of ones among ones and zeros, with Clopper and Pearson's exact interval."""
    successes = int(outcomes.sum())
    return sign_test(successes, len(outcomes) - successes).estimate(level)


def share_difference(first: pd.Series, second: pd.Series) -> HypothesisTest:
    """Join two shares' exact intervals by Newcombe's (1998) square-and-add method.

    The p-value is the level at which the joined interval reaches 0.
    """
    value = float(first.mean() - second.mean())

    def ends(level: float) -> tuple[float, float]:
        shares = share_of(first, level), share_of(second, level)
        reach = np.array([(own.low, own.high) for own in shares]) - [[own.value] for own in shares]
        return value - math.hypot(*reach.diagonal()), value + math.hypot(reach[0, 1], reach[1, 0])

    def clearance(log_level: float) -> float:
        low, high = ends(math.exp(log_level))
        return low if value > 0 else -high

    lowest, highest = math.log(SMALLEST_P), math.log(1 - 1e-9)
    if clearance(highest) <= 0 or clearance(lowest) > 0:
        return HypothesisTest(value, SMALLEST_P if clearance(lowest) > 0 else 1.0, ends)
    return HypothesisTest(value, math.exp(optimize.brentq(clearance, lowest, highest)), ends)


# Correlations


def correlation(points: np.ndarray) -> float:
    """Pearson's r of rows of (x, y), or NaN if either does not vary."""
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


def clustered_correlation(clusters: Clusters) -> Estimate | None:
    """Pearson's r over all the (x, y) rows; None if either does not vary.

    Rows of a cluster are not independent, so the interval is the jackknife's, over whole clusters.
    """
    if math.isnan(r := correlation(np.concatenate(clusters))):
        return None
    error = _jackknife_error(_fisher_z(_leaving_each_out(clusters)))
    return _from_fisher_z(r, error, len(clusters) - 1).estimate() if error else Estimate(r)


def clustered_change(before: Clusters, after: Clusters) -> HypothesisTest | None:
    """The jackknife's test of whether r changes between two measurements of the same clusters."""
    error = _jackknife_error(_leaving_each_out(after) - _leaving_each_out(before))
    change = correlation(np.concatenate(after)) - correlation(np.concatenate(before))
    return student_test(change, error, len(before) - 1) if error else None


def _leaving_each_out(clusters: Clusters) -> np.ndarray:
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
    return HypothesisTest(r, test.p, lambda level: _tanh(test.bounds(level)))


def _tanh(bounds: Bounds) -> Bounds:
    return tuple(np.tanh(np.array(bounds)).tolist())
