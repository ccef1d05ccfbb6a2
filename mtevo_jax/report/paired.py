"""Tests of the difference between conditions, paired by replicate."""

import dataclasses
import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from mtevo_jax.report.scores import INVALID
from mtevo_jax.report.settling import replicates_to_settle
from mtevo_jax.report.statistics import (
    LEVEL,
    ROUNDING,
    Bounds,
    Estimate,
    HypothesisTest,
    corrected,
    mean,
    standard_deviation,
    unit_of,
)
from mtevo_jax.report.verdicts import Claim, direction

MAX_FOR_ALL_PAIRS = 6
MAX_EXACT = 16  # pairs whose every pattern of signs is tried; of more, as many are drawn
BLOCK = 12  # pairs whose signs are drawn at once
EVEN_SHARE = 0.5


@dataclass(frozen=True)
class Difference:
    """`first` minus `second`.

    The test is of the mean difference. If a run has no valid score there is no mean, and the test
    is of the share of replicates that `first` wins.
    """

    first: str
    second: str
    pairs: int
    wins: int
    losses: int
    mean: float | None
    deviation: float | None  # of the differences, where they have a mean
    test: HypothesisTest | None  # None if there is nothing to test
    estimate: Estimate | None = None  # the test's, after Holm's correction

    @property
    def direction(self) -> int:
        """1 if `first` is shown to be ahead, -1 if it is shown to be behind, and otherwise 0."""
        return direction(self.estimate, EVEN_SHARE if self.mean is None else 0)

    @property
    def pairs_needed(self) -> int:
        """The fewest pairs that could be significant at its level, if all went the same way."""
        level = self.estimate.level if self.estimate else LEVEL
        return math.floor(math.log2(2 / level)) + 1

    @property
    def could_be_significant(self) -> bool:
        """Tied pairs carry no data either way, so they do not count."""
        return self.wins + self.losses >= self.pairs_needed

    def pairs_to_settle(self, claim: Claim | None = None) -> int | None:
        """About how many would decide that claim on its mean, or else which of the two is ahead.

        None stands for very many. It must have been tested.
        """
        assert self.estimate is not None
        untied = self.wins + self.losses
        at_least = max(self.pairs + 1, math.ceil(self.pairs_needed * self.pairs / untied))
        if self.mean is None or self.deviation is None:
            signs = np.repeat([1, -1, 0], [self.wins, self.losses, self.pairs - untied])
            claim, sample = None, (mean(signs), standard_deviation(signs))
        else:
            sample = self.mean, self.deviation
        return replicates_to_settle(claim or Claim.above(), *sample, self.estimate.level, at_least)


def pairs_to_compare(conditions: Sequence[str]) -> list[tuple[str, str]]:
    """Each later condition against each earlier one; with many, against the first only."""
    if len(conditions) > MAX_FOR_ALL_PAIRS:
        return [(other, conditions[0]) for other in conditions[1:]]
    return [(later, earlier) for earlier, later in itertools.combinations(conditions, 2)]


def paired_differences(
    scores: pd.DataFrame, pairs: Iterable[tuple[str, str]] | None = None
) -> list[Difference]:
    """Compare those pairs of a table's columns, or by default all that `pairs_to_compare` gives.

    A pair with no replicate in common is left out. Holm's correction covers all the tests.
    """
    differences = [
        _difference(both)
        for pair in (pairs_to_compare(list(scores.columns)) if pairs is None else pairs)
        if len(both := scores[list(pair)].dropna())
    ]
    estimates = corrected({n: one.test for n, one in enumerate(differences) if one.test})
    return [dataclasses.replace(d, estimate=estimates.get(n)) for n, d in enumerate(differences)]


def sign_flip_test(first: np.ndarray, second: np.ndarray) -> HypothesisTest:
    """Fisher's permutation test of the mean difference, with the interval that inverts it.

    Were two conditions alike, each difference could as well have had the other sign. Flipping a
    subset of them lowers the total just when the subset's mean is positive. So p counts the subsets
    on each side of zero, and the interval lies between quantiles of their means (Hartigan, 1969).
    """
    unit = unit_of(np.hstack([first, second]))
    first, second = first / unit, second / unit
    terms = np.array([first - second, _rounding(first, second), np.ones(len(first))])
    terms[:2, _ties(first, second)] = 0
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
    result = stats.binomtest(wins, wins + losses)

    def bounds(level: float) -> Bounds:
        low, high = result.proportion_ci(1 - level)
        return float(low), float(high)

    return HypothesisTest(float(result.statistic), float(result.pvalue), bounds)


def _difference(both: pd.DataFrame) -> Difference:
    first, second = both.to_numpy(float).T
    is_valid = (first != INVALID) & (second != INVALID)
    differs = first != second
    differs[is_valid] = ~_ties(first[is_valid], second[is_valid])
    wins, losses = int((differs & (first > second)).sum()), int((differs & (first < second)).sum())

    test, value, deviation = None, None, None
    if is_valid.all():
        value = mean(first / 2 - second / 2) * 2 if wins + losses else 0.0
        deviation = standard_deviation(first / 2 - second / 2) * 2
    if len(both) > 1 and wins + losses:
        test = sign_flip_test(first, second) if is_valid.all() else sign_test(wins, losses)
    names = both.columns
    return Difference(names[0], names[1], len(both), wins, losses, value, deviation, test)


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


def _rounding(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return ROUNDING * np.maximum(np.abs(first), np.abs(second))


def _ties(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.abs(first / 2 - second / 2) <= _rounding(first, second) / 2  # halves cannot overflow
