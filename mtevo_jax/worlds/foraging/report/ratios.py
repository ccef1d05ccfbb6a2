"""What social learning gains over one robot, against each of the two baselines."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from mtevo_jax.report.correlations import correlation_test
from mtevo_jax.report.scores import valid_means
from mtevo_jax.report.statistics import Estimate, HypothesisTest, corrected
from mtevo_jax.worlds.foraging.report.data import ForagingData

# The means that the ranks came from, as in the paper; or new runs with one robot.
BASELINES = ("screening", "fresh")


@dataclass(frozen=True)
class Ratios:
    """Mean performance with some robots over the baseline's, for each condition run again."""

    measure: str
    robots: int
    baseline: str
    ranks: pd.Series
    values: pd.Series

    @cached_property
    def correlation(self) -> HypothesisTest | None:
        return correlation_test(self.ranks, self.values)


def all_ratios(data: ForagingData, measure: str) -> list[Ratios]:
    """One robot over the screening is among them: there, any trend is the artefact alone."""
    means, ranks = valid_means(data.measure(measure)), data.ranks(measure)
    again = data.by_robots(means)
    fresh = again.get(1, pd.Series(dtype=float))
    found = []
    for baseline, below in zip(BASELINES, (means[ranks.index], fresh), strict=True):
        for robots in data.followed:
            values = (again[robots] / below[below > 0]).dropna()
            values = values[values.index.intersection(ranks.index)]
            if len(values) and (robots, baseline) != (1, "fresh"):
                found.append(Ratios(measure, robots, baseline, ranks[values.index], values))
    return found


def trends(found: list[Ratios], measure: str, baseline: str) -> dict[int, Estimate]:
    """By number of robots above one: r between rank and ratio, with Holm's correction for them."""
    return corrected(
        {
            ratios.robots: ratios.correlation
            for ratios in found
            if (ratios.measure, ratios.baseline) == (measure, baseline)
            and ratios.robots > 1
            and ratios.correlation
        }
    )
