"""What a foraging study's folder holds."""

from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from mtevo_jax.core.formatting import counted
from mtevo_jax.report.data import PENALTY, TEST, ReportData
from mtevo_jax.report.paired import MAX_FOR_ALL_PAIRS
from mtevo_jax.study.parts import TASK, Scoring

# Every result is given for both: the champion's one trial, and its mean over fresh ones.
MEASURES = ("best", "retest")


class ForagingData(ReportData):
    title = "Performance"
    score_name = "performance"
    unit = "pucks"
    introduction = (
        "Performance is counted in pucks. The measure best is the highest score in a run's last "
        "generation, over all the robots; in MAP-Elites it is the champion's latest score. "
        "The best of many noisy trials flatters a large population, so the measure retest is the "
        "champion's mean over fresh trials."
    )
    scoring_method = (
        "We took the last generation's highest score, net of any penalty on links (best), and the "
        "champion's mean over fresh trials (retest), both in pucks."
    )
    arena_table = "arena"
    measures: ClassVar[dict[str, list[str]]] = {name: [name] for name in MEASURES}
    criterion = champion_column = "best"
    shares_replicates = False

    def label(self, measure: str) -> str:
        return f"{measure} score"

    def scoring(self, condition: Any, measure: str) -> Scoring:
        if measure == TEST:
            return {TASK: condition.stages[-1].task}
        settings = {f"arena.{key}": value for key, value in condition.world.arena}
        if measure == "best":  # the best of single trials is luckier than the best of means
            evaluation = condition.world.evaluation
            settings |= {"evaluation.mode": evaluation.mode, "evaluation.trials": evaluation.trials}
            settings[PENALTY] = condition.common.links.penalty
        return {TASK: condition.stages[-1].task, **settings}

    @cached_property
    def followed(self) -> dict[int, dict[str, str]]:
        """By number of robots: each screened condition that was run again, and its name then."""
        numbers = sorted(set(self.study.second_phase.robots)) if self.study.second_phase else []
        names = {
            robots: {
                c.name: name
                for c in self.screened
                if (name := c.name_with(robots)) in self.by_condition
            }
            for robots in numbers
        }
        return {robots: later for robots, later in names.items() if later}

    def by_robots(self, values: pd.Series) -> pd.DataFrame:
        """The second phase's values, by the screened condition and the number of robots."""
        return pd.DataFrame(
            {
                robots: pd.Series(values.reindex(list(later.values())).to_numpy(float), list(later))
                for robots, later in self.followed.items()
            }
        )

    @cached_property
    def curve_groups(self) -> dict[str, list[str]]:
        """Those to show; else by number of robots; else each alone, or thirds of a long ranking."""
        if self.chosen:
            return {name: [name] for name in self.chosen}
        if self.followed:
            return {counted(n, "robot"): list(later.values()) for n, later in self.followed.items()}
        if len(self.conditions) <= MAX_FOR_ALL_PAIRS:
            return {name: [name] for name in self.by_condition}
        ranks = self.ranks(self.ranked_on)
        thirds = filter(len, np.array_split(ranks.index, 3))
        return {f"ranks {ranks[part[0]]} to {ranks[part[-1]]}": list(part) for part in thirds}

    def star(self) -> pd.Series:
        """The run whose champion did best in its retest, of any conditions that are to be shown."""
        runs = self.featured.runs if self.chosen else self.runs
        return runs.loc[runs.retest.fillna(0).idxmax()]
