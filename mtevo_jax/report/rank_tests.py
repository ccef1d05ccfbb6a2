"""Tests of whether any of several conditions differ. A run with no valid score ranks last."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from mtevo_jax.report.statistics import ALL_EQUAL, TOO_FEW


@dataclass(frozen=True)
class RankTest:
    """One that the data cannot support has no p-value, and says why."""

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


def friedman_test(scores: pd.DataFrame) -> tuple[RankTest, float | None]:
    """Also Kendall's W. `scores` has a row for each replicate, and three conditions or more."""
    whole = scores.dropna().to_numpy(float)
    if len(whole) < 2:
        return RankTest(why_not=TOO_FEW), None
    if (whole == whole[:, :1]).all():
        return RankTest(why_not=ALL_EQUAL), None
    result = stats.friedmanchisquare(*whole.T)
    agreement = float(result.statistic) / (whole.size - len(whole))
    return RankTest(float(result.statistic), float(result.pvalue)), agreement
