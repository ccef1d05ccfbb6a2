"""What social learning gains over one robot, against each of the two baselines."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from mtevo_jax.presets.forage_report.evidence import Evidence
from mtevo_jax.report.statistics import LEVEL, Estimate, correlation_test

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
    def correlation(self) -> tuple[Estimate, float] | None:
        return correlation_test(self.ranks, self.values)

    @property
    def rises(self) -> bool:
        return bool(
            self.correlation and self.correlation[0].value > 0 and self.correlation[1] < LEVEL
        )


def all_ratios(evidence: Evidence, measure: str) -> list[Ratios]:
    """One robot over the screening is among them: there, any trend is the artefact alone."""
    means, ranks = evidence.measure(measure).mean(), evidence.ranks(measure)

    def again(robots: int) -> pd.Series:
        later = evidence.followed.get(robots, {})
        return pd.Series({name: means[new] for name, new in later.items()}, dtype=float)

    found = []
    for baseline, below in zip(BASELINES, (means[ranks.index], again(1)), strict=True):
        for robots in evidence.followed:
            values = (again(robots) / below[below > 0]).dropna()
            values = values[values.index.intersection(ranks.index)]
            if len(values) and (robots, baseline) != (1, "fresh"):
                found.append(Ratios(measure, robots, baseline, ranks[values.index], values))
    return found
