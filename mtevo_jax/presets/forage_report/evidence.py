"""What a foraging study's folder holds."""

from functools import cached_property

import pandas as pd

from mtevo_jax.presets.evidence import FolderEvidence
from mtevo_jax.presets.forage_study import ForageStudy

# Every result is given for both: the champion's one trial, and its mean over fresh ones.
MEASURES = ("best", "retest")
COLUMNS = {name: [name] for name in ("best", "mean", "retest")}


class Evidence(FolderEvidence):
    measures = COLUMNS
    criterion = "best"
    study: ForageStudy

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

    def ranks(self, measure: str) -> pd.Series:
        """Of the screened conditions, from 1 for the highest mean."""
        means = self.measure(measure)[[c.name for c in self.screened]].mean().dropna()
        return means.rank(ascending=False, method="first").astype(int).sort_values()

    def star(self) -> pd.Series:
        """The run whose champion did best in its retest."""
        return self.runs.loc[self.runs.retest.fillna(0).idxmax()]
