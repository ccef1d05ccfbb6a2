"""The landscapes that a study's walks explore."""

from dataclasses import dataclass
from typing import Any

from mtevo_jax.inputs.errors import InputError
from mtevo_jax.worlds.grid.network import Network
from mtevo_jax.worlds.grid.report.data import GridData
from mtevo_jax.worlds.grid.scenario import Scenario

WALKS = 10


@dataclass(frozen=True)
class Scheme:
    """Walks on a stage's task: from random networks in stage 0, else from the last champion."""

    name: str
    condition: Any
    stage: int

    @property
    def task(self) -> str:
        return self.condition.stages[self.stage].task

    @property
    def scenario(self) -> str:
        return "train" if self.stage == len(self.condition.stages) - 1 else f"stage_{self.stage}"


def schemes_of(data: GridData) -> list[Scheme]:
    """Each task that opens a run and has no scheme else, then the last stage of each condition."""
    conditions = [c for c in data.analysable if not c.world.is_juxtaposed]
    last = [Scheme(c.name, c, len(c.stages) - 1) for c in conditions if has_own_landscape(c)]
    alone = {scheme.task for scheme in last if scheme.stage == 0}
    names = {condition.name for condition in conditions}
    openers = {}
    for condition in (c for c in conditions if not c.stages[0].cycle):
        if (task := condition.stages[0].task) not in alone and task not in openers:
            name: str = task
            while name in names:
                name += " alone"
            openers[task] = Scheme(name, condition, 0)
    return [*openers.values(), *last]


def has_own_landscape(condition: Any) -> bool:
    """A cycle has several, and a seeded run does not start where a random walk does."""
    is_seeded = len(condition.stages) == 1 and condition.common.start_from
    return not (condition.stages[-1].cycle or is_seeded)


def walk_starts(
    data: GridData, scheme: Scheme
) -> tuple[dict[int, tuple[Scenario, Network | None]], list[str]]:
    """By replicate, the scenario and any champion of its walks; and why any replicate has none.

    The walks take these in turn, so with fewer replicates than walks each is walked several times.
    """
    starts, gaps = {}, []
    for _, run in data.by_condition[scheme.condition.name].head(WALKS).iterrows():
        try:
            scenario = data.scenario(run, scheme.scenario)
            column = f"stage_{scheme.stage - 1}_champion"
            starts[run.replicate] = (
                scenario,
                data.network(run, column) if scheme.stage else None,
            )
        except InputError as error:
            subject = f"The landscape of {scheme.name} in replicate {run.replicate}"
            gaps.append(data.unreadable(subject, error))
    return starts, gaps
