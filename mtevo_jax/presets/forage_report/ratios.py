"""What social learning gains over one robot, against each of the two baselines."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from mtevo_jax.presets.forage_report.evidence import Evidence
from mtevo_jax.report.correlations import correlation_test
from mtevo_jax.report.document import Cell
from mtevo_jax.report.paired import Difference, paired_differences
from mtevo_jax.report.scores import valid_means
from mtevo_jax.report.statistics import Estimate, HypothesisTest, corrected
from mtevo_jax.report.wording import inference_cells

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


def all_ratios(evidence: Evidence, measure: str) -> list[Ratios]:
    """One robot over the screening is among them: there, any trend is the artefact alone."""
    means, ranks = valid_means(evidence.measure(measure)), evidence.ranks(measure)
    again = evidence.by_robots(means)
    fresh = again.get(1, pd.Series(dtype=float))
    found = []
    for baseline, below in zip(BASELINES, (means[ranks.index], fresh), strict=True):
        for robots in evidence.followed:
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


def against_one_robot(values: pd.DataFrame) -> dict[int, Difference]:
    """By number of robots: its difference from one robot, paired by condition.

    `values` has a row for each condition that was run again, and a column for each number.
    """
    pairs = {(str(n), "1"): n for n in values if n > 1 and 1 in values}
    found = paired_differences(values.rename(columns=str), pairs)
    return {pairs[difference.first, difference.second]: difference for difference in found}


def change_row(robots: int, change: Difference) -> dict[str, Cell]:
    row: dict[str, Cell] = {"Robots": robots, "Conditions": change.pairs, "Change": change.mean}
    return row | inference_cells(change.test, change.estimate)
