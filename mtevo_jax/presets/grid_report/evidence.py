"""What a grid study's folder holds."""

import pandas as pd

from mtevo_jax.grid.network import Network
from mtevo_jax.grid.scenario import Scenario
from mtevo_jax.presets.evidence import FolderEvidence
from mtevo_jax.presets.grid_study import GridCondition, GridStudy

VALIDATION = ["validation_1", "validation_2", "validation_3"]
MEASURES = {"validation": VALIDATION, "training": ["train"]}
MOST_COMPARED = 50  # conditions that each get rows in the tables and tests


class Evidence(FolderEvidence):
    measures = MEASURES
    criterion = "training"
    study: GridStudy

    @property
    def replayable(self) -> list[GridCondition]:
        """Those that can be simulated from the folder alone."""
        return [condition for condition in self.conditions if not condition.has_own_tasks]

    @property
    def on_one_scale(self) -> bool:
        """Whether every condition's validation quality means the same."""

        def scale(condition: GridCondition) -> object:
            shares, weights = condition.shares(condition.validation_task), condition.task_weights
            return *shares.items(), round(weights.climb / (weights.climb + weights.avoid), 9)

        return len(set(map(scale, self.conditions))) <= 1

    def showcase(self, condition: str) -> dict[str, pd.Series]:
        """The best and the median run, by training quality alone."""
        ranked = self.by_condition[condition].sort_values("train", ascending=False, kind="stable")
        best = {"best": ranked.iloc[0]}
        return best | ({"median": ranked.iloc[len(ranked) // 2]} if len(ranked) > 1 else {})

    def network(self, run: pd.Series, column: str = "champion") -> Network:
        return self.load(Network, run, column)

    def scenario(self, run: pd.Series, name: str = "train") -> Scenario:
        return self.load(Scenario, run, f"{name}_scenario")
