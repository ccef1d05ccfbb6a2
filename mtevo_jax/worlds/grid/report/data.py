"""Which conditions the grid's analyses can examine, and what they are given."""

from typing import Any

import pandas as pd

from mtevo_jax.core.seeds import named_seed
from mtevo_jax.networks.threshold.settings import Threshold
from mtevo_jax.report.data import ReportData
from mtevo_jax.worlds.grid.network import MOTORS, Network
from mtevo_jax.worlds.grid.scenario import Scenario

JOBS = "mtevo_jax.worlds.grid.analysis.jobs"


def replayable(data: ReportData) -> list[Any]:
    """The featured conditions that can be simulated from the folder alone."""
    conditions = data.featured.conditions.values()
    return [c for c in conditions if not (c.world.has_own_tasks or c.network.code)]


def analysable(data: ReportData) -> list[Any]:
    """The conditions with threshold networks, which the grid's analyses are made for."""
    return [c for c in replayable(data) if isinstance(c.network, Threshold)]


def scenario_of(data: ReportData, run: pd.Series, name: str = "train") -> Scenario:
    return data.load(Scenario, run, f"{name}_scenario")


def seed_of(data: ReportData, *names: Any) -> int:
    return named_seed(data.study.seed, "analysis", *map(str, names))


def champion_job(data: ReportData, task: str, run: pd.Series) -> tuple[Network, Scenario, str, int]:
    """A run's champion, its training scenario, that task and a seed."""
    network, scenario = data.load(Network, run, "champion"), scenario_of(data, run)
    scenario.check_suits(task)
    return network, scenario, task, seed_of(data, run.condition, run.replicate)


def hidden_in_champions(condition: Any) -> int:
    """The hidden neurons in a champion of a condition with threshold networks."""
    hidden = condition.network.hidden
    return 2 * (hidden + MOTORS) if condition.world.is_juxtaposed else hidden


def final_task(condition: Any) -> str:
    return condition.world.final_task(condition.common)
