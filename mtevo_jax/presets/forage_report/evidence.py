"""What a foraging study's folder holds."""

from functools import cached_property

import pandas as pd

from mtevo_jax.presets.evidence import FolderEvidence
from mtevo_jax.presets.forage_study import ForageCondition, ForageStudy
from mtevo_jax.presets.scoring import TASK, Scoring
from mtevo_jax.report.scores import ranking

# Every result is given for both: the champion's one trial, and its mean over fresh ones.
MEASURES = ("best", "retest")
COLUMNS = {name: [name] for name in ("best", "mean", "retest")}


class Evidence(FolderEvidence):
    measures = COLUMNS
    criterion = "best"
    champion_column = "best"
    shares_replicates = False
    study: ForageStudy

    def scoring(self, condition: ForageCondition, measure: str) -> Scoring:
        settings = {f"arena.{key}": value for key, value in condition.arena}
        if measure == "best":  # the best of single trials is luckier than the best of means
            evaluation = condition.evaluation
            settings |= {"evaluation.mode": evaluation.mode, "evaluation.trials": evaluation.trials}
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

    def ranks(self, measure: str) -> pd.Series:
        """Of the screened conditions, from 1 for the highest mean."""
        ranked = ranking(self.measure(measure)[[c.name for c in self.screened]])
        return pd.Series(range(1, len(ranked) + 1), ranked)

    def star(self) -> pd.Series:
        """The run whose champion did best in its retest."""
        return self.runs.loc[self.runs.retest.fillna(0).idxmax()]
