"""What a grid study's folder holds."""

from collections.abc import Hashable
from typing import Any

import pandas as pd

from mtevo_jax.presets.evidence import FolderEvidence
from mtevo_jax.presets.grid_study import GridCondition, GridStudy
from mtevo_jax.presets.scoring import TASK, Scoring, own_task
from mtevo_jax.worlds.grid.network import Network
from mtevo_jax.worlds.grid.scenario import Scenario

VALIDATION = ["validation_1", "validation_2", "validation_3"]
MEASURES = {"validation": VALIDATION, "training": ["train"]}
MAX_COMPARED = 50  # conditions that each get rows in the tables and tests

# The arena's settings that play no part in scoring a task. Its shape is compared as a whole.
ALWAYS_UNUSED = {"rows", "columns", "fresh_episodes"}
UNUSED = {
    "climb": {"danger_share", "danger", "layouts", "starts_per_layout"},
    "avoid": {"climb_starts", "hill_width", "heights"},
}


class Evidence(FolderEvidence):
    measures = MEASURES
    criterion = "training"
    champion_column = "train"
    study: GridStudy

    @property
    def replayable(self) -> list[GridCondition]:
        """Those that can be simulated from the folder alone."""
        return [condition for condition in self.conditions if not condition.has_own_tasks]

    def scoring(self, condition: GridCondition, measure: str) -> Scoring:
        task = condition.final_task if measure == "training" else condition.validation_task
        shares, weights = condition.shares(task), condition.task_weights
        settings: Scoring = {
            TASK: tuple(shares),
            "mixes": tuple(round(share, 9) for share in shares.values()),
            "arena.rows": condition.arena.shape[0],
            "arena.columns": condition.arena.shape[1],
        }
        if "both" in shares:
            settings["task_weights"] = round(weights.climb / (weights.climb + weights.avoid), 9)
        unused = ALWAYS_UNUSED | UNUSED.get(task, {"climb_starts"})
        for key, value in condition.arena:
            if key not in unused:
                settings[f"arena.{key}"] = _identity(value)
        for name, code in condition.tasks.items():
            if name in shares:
                settings |= own_task(name, code)
        return settings

    def showcase(self, condition: str) -> dict[str, pd.Series]:
        """The best and the median run, by training quality alone."""
        ranked = self.by_condition[condition].sort_values("train", ascending=False, kind="stable")
        best = {"best": ranked.iloc[0]}
        return best | ({"median": ranked.iloc[len(ranked) // 2]} if len(ranked) > 1 else {})

    def network(self, run: pd.Series, column: str = "champion") -> Network:
        return self.load(Network, run, column)

    def scenario(self, run: pd.Series, name: str = "train") -> Scenario:
        return self.load(Scenario, run, f"{name}_scenario")


def _identity(setting: Any) -> Hashable:
    """An arena's setting, with a digest in place of each map."""
    if isinstance(setting, list):
        return tuple(map(_identity, setting))
    # A champion of fresh scenarios is scored on its replicate's, like any other.
    return "per-replicate" if setting == "fresh" else getattr(setting, "digest", setting)
