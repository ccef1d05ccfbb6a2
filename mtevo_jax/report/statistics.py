"""Estimates and tests. One that the data cannot support has no p-value, and says why."""

import dataclasses
import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special, stats
from statsmodels.stats.multitest import multipletests

K = TypeVar("K")

LEVEL = 0.05
MOST_FOR_ALL_PAIRS = 6
TOO_FEW = "fewer than two runs to compare"
ALL_EQUAL = "the scores are equal"


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float | None = None  # its 95% interval
    high: float | None = None


@dataclass(frozen=True)
class Verdict:
    statistic: float | None = None
    p: float | None = None
    why_not: str = ""


@dataclass(frozen=True)
class Difference:
    """`first` less `second`, paired by replicate."""

    first: str
    second: str
    pairs: int
    mean: Estimate
    rank_biserial: float | None
    test: Verdict  # Wilcoxon's signed-rank test, two-sided
    holm_p: float | None = None
    could_be_significant: bool = False  # had every pair gone the same way

    @property
    def significant(self) -> bool:
        return self.holm_p is not None and self.holm_p < LEVEL

    def reversed(self) -> "Difference":
        value, low, high, effect = (
            None if number is None else -number
            for number in (*dataclasses.astuple(self.mean), self.rank_biserial)
        )
        mean = Estimate(value or 0.0, high, low)
        swapped = dataclasses.replace(self, first=self.second, second=self.first)
        return dataclasses.replace(swapped, mean=mean, rank_biserial=effect)


def mean_estimate(values: ArrayLike) -> Estimate:
    """With Student's interval, if there are at least two values."""
    sample = np.asarray(values, float)
    if len(sample) < 2:
        return Estimate(float(sample.mean()))
    half = special.stdtrit(len(sample) - 1, 1 - LEVEL / 2) * sample.std(ddof=1) / len(sample) ** 0.5
    return Estimate(*map(float, (sample.mean(), sample.mean() - half, sample.mean() + half)))


def mean_bounds(samples: Iterable[ArrayLike]) -> np.ndarray:
    """Rows of the samples' means, and of their intervals' two ends, NaN where there is none."""
    means = [dataclasses.astuple(mean_estimate(sample)) for sample in samples]
    return np.array(means, float).reshape(-1, 3).T


def pairs_to_compare(conditions: Sequence[str]) -> list[tuple[str, str]]:
    """Each later condition against each earlier one; with many, against the first only."""
    if len(conditions) > MOST_FOR_ALL_PAIRS:
        return [(other, conditions[0]) for other in conditions[1:]]
    return [(later, earlier) for earlier, later in itertools.combinations(conditions, 2)]


def unpaired_test(groups: Sequence[pd.DataFrame]) -> Verdict:
    """Rank-sum for two groups, Kruskal-Wallis for more. A group has a row for each run.

    All the scores in its columns are pooled, as if they were independent.
    """
    runs = [group.dropna(how="all") for group in groups]
    if min(map(len, runs)) < 2:
        return Verdict(why_not=TOO_FEW)
    samples = [scores[~np.isnan(scores)] for scores in (group.to_numpy(float) for group in runs)]
    if np.ptp(np.concatenate(samples)) == 0:
        return Verdict(why_not=ALL_EQUAL)
    result = (stats.mannwhitneyu if len(samples) == 2 else stats.kruskal)(*samples)
    return Verdict(float(result.statistic), float(result.pvalue))


def friedman_test(scores: pd.DataFrame) -> tuple[Verdict, float | None]:
    """Also Kendall's W. `scores` has a row for each replicate, and three conditions or more."""
    whole = scores.dropna().to_numpy(float)
    if len(whole) < 2:
        return Verdict(why_not=TOO_FEW), None
    if not np.ptp(whole, axis=1).any():
        return Verdict(why_not=ALL_EQUAL), None
    result = stats.friedmanchisquare(*whole.T)
    agreement = float(result.statistic) / (whole.size - len(whole))
    return Verdict(float(result.statistic), float(result.pvalue)), agreement


def paired_differences(scores: pd.DataFrame) -> list[Difference]:
    """`scores` has a row for each replicate and a column for each condition.

    Holm's correction covers all the comparisons that could be tested.
    """
    differences = [
        _difference(first, second, gaps)
        for first, second in pairs_to_compare(list(scores.columns))
        if len(gaps := (scores[first] - scores[second]).dropna().to_numpy(float))
    ]
    tested = {n: d.test.p for n, d in enumerate(differences) if d.test.p is not None}
    for number, holm_p in holm(tested).items():
        smallest_p = 2.0 ** (1 - differences[number].pairs)
        differences[number] = dataclasses.replace(
            differences[number],
            holm_p=holm_p,
            could_be_significant=smallest_p * len(tested) < LEVEL,
        )
    return differences


def correlation_test(x: ArrayLike, y: ArrayLike) -> tuple[Estimate, float] | None:
    """Pearson's r, with Fisher's interval, and its p-value. It needs four points that vary."""
    x, y = np.asarray(x, float), np.asarray(y, float)
    if len(x) < 4 or min(np.ptp(x), np.ptp(y)) < 1e-9:
        return None
    result = stats.pearsonr(x, y)
    return Estimate(*map(float, (result.statistic, *result.confidence_interval()))), float(
        result.pvalue
    )


def clustered_correlation(clusters: Sequence[np.ndarray], resamples: int = 2000) -> Estimate | None:
    """Pearson's r over all the (x, y) rows; None if either does not vary.

    Rows of a cluster are not independent, so the bootstrap interval resamples whole clusters.
    """
    sums = np.array(
        [[len(x), *map(np.sum, (x, y, x * x, y * y, x * y))] for x, y in (c.T for c in clusters)]
    )

    def correlation(counts: np.ndarray) -> np.ndarray:
        n, *totals = (counts @ sums).T
        x, y, xx, yy, xy = np.divide(totals, n)
        varies = (xx - x * x > 1e-14) & (yy - y * y > 1e-14)
        spread = np.sqrt(np.where(varies, (xx - x * x) * (yy - y * y), np.nan))
        return np.clip((xy - x * y) / spread, -1, 1)

    count = len(clusters)
    if np.isnan(value := float(correlation(np.ones(count)))):
        return None
    resampled = correlation(
        np.random.default_rng(0).multinomial(count, [1 / count] * count, resamples)
    )
    # A handful of clusters has too few different resamples for an interval.
    if count < 5 or np.isnan(resampled).mean() > LEVEL:
        return Estimate(value)
    return Estimate(value, *map(float, np.nanquantile(resampled, [LEVEL / 2, 1 - LEVEL / 2])))


def _difference(first: str, second: str, gaps: np.ndarray) -> Difference:
    gaps = gaps.round(7)  # or rounding error in the scores would break ties
    mean, unequal = mean_estimate(gaps), gaps[gaps != 0]
    if len(gaps) < 2 or not len(unequal):
        why_not = TOO_FEW if len(gaps) < 2 else ALL_EQUAL
        return Difference(
            first, second, len(gaps), Estimate(mean.value), None, Verdict(why_not=why_not)
        )
    ranks = stats.rankdata(np.abs(unequal))
    result = stats.wilcoxon(unequal)
    effect = float(ranks @ np.sign(unequal) / ranks.sum())
    test = Verdict(float(result.statistic), float(result.pvalue))
    return Difference(first, second, len(gaps), mean, effect, test)


def holm(p_values: Mapping[K, float]) -> dict[K, float]:
    if not p_values:
        return {}
    adjusted = multipletests(list(p_values.values()), method="holm")[1]
    return dict(zip(p_values, adjusted.tolist(), strict=True))
