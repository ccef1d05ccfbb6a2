"""What a grid study's folder holds."""

from collections.abc import Hashable
from typing import Any, ClassVar

import pandas as pd

from mtevo_jax.networks.threshold.encoding import Threshold
from mtevo_jax.report.data import TEST, ReportData
from mtevo_jax.study.parts import TASK, Scoring, scoring_of_code
from mtevo_jax.worlds.grid.network import Network
from mtevo_jax.worlds.grid.rules import MOTORS, STEPS
from mtevo_jax.worlds.grid.scenario import Scenario
from mtevo_jax.worlds.grid.settings import VALIDATION

JOBS = "mtevo_jax.worlds.grid.analysis.jobs"
# The arena's settings that play no part in scoring a task. Its shape is compared as a whole.
ALWAYS_UNUSED = {"rows", "columns", "fresh_episodes"}
UNUSED = {
    "climb": {"danger_share", "danger", "layouts", "starts_per_layout"},
    "avoid": {"climb_starts", "hill_width", "heights"},
}


class GridData(ReportData):
    title = "Quality of the champions"
    score_name = unit = "quality"
    introduction = (
        "A run's champion is chosen on training quality alone. Its validation quality is the mean "
        "over three held-out sets: set 1 has new danger layouts and starts, set 2 a new hill, and "
        "set 3 all of those new. Validation is on the task both, which is climbing and avoiding "
        "together, unless the run ends on a task of the study's own."
    )
    scoring_method = (
        "A run's champion was the best of its last population. We took its quality on the training "
        "scenario (training), and its mean quality on three held-out sets with new danger layouts "
        "and starts, a new hill, or both (validation). Runs of one replicate shared their "
        "scenarios."
    )
    arena_table = "arena"
    measures: ClassVar[dict[str, list[str]]] = {"training": ["train"], "validation": [*VALIDATION]}

    @property
    def replayable(self) -> list[Any]:
        """The conditions that can be simulated from the folder alone."""
        return [c for c in self.conditions if not (c.world.has_own_tasks or c.network.own_code)]

    @property
    def analysable(self) -> list[Any]:
        """Those of them with threshold networks, which the grid's analyses are made for."""
        return [c for c in self.replayable if isinstance(c.network, Threshold)]

    def tops_at_one(self, condition: Any, task: str) -> bool:
        return condition.world.shares(task).keys() <= STEPS.keys()

    def scoring(self, condition: Any, measure: str) -> Scoring:
        grid = condition.world
        task = (grid.final_task if measure == "training" else grid.validation_task)(
            condition.common
        )
        shares, weights = grid.shares(task), grid.task_weights
        settings: Scoring = {
            TASK: tuple(shares),
            "mixes": tuple(round(share, 9) for share in shares.values()),
        }
        if "both" in shares:
            settings["task_weights"] = round(weights.climb / (weights.climb + weights.avoid), 9)
        if measure != TEST:
            settings["arena.rows"], settings["arena.columns"] = grid.arena.shape
            unused = ALWAYS_UNUSED | UNUSED.get(task, {"climb_starts"})
            settings |= {
                f"arena.{k}": _identity(value) for k, value in grid.arena if k not in unused
            }
        for name, code in grid.tasks.items():
            if name in shares:
                settings |= scoring_of_code(f"tasks.{name}", code)
        return settings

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


def hidden_in_champions(condition: Any) -> int:
    """Of a condition with threshold networks."""
    hidden = condition.network.hidden
    return 2 * (hidden + MOTORS) if condition.world.is_juxtaposed else hidden


def final_task(condition: Any) -> str:
    return condition.world.final_task(condition.common)
