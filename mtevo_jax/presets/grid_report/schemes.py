"""The landscapes that a study's walks explore."""

from dataclasses import dataclass

from mtevo_jax.presets.grid_report.evidence import Evidence
from mtevo_jax.presets.grid_study import GridCondition


@dataclass(frozen=True)
class Scheme:
    """Walks on a stage's task: from random networks in stage 0, else from the last champion."""

    name: str
    condition: GridCondition
    stage: int

    @property
    def task(self) -> str:
        return self.condition.stages[self.stage].task

    @property
    def scenario(self) -> str:
        return "train" if self.stage == len(self.condition.stages) - 1 else f"stage_{self.stage}"


def schemes_of(evidence: Evidence) -> list[Scheme]:
    """Each task that only opens curricula, then the last stage of each condition."""
    conditions = [c for c in evidence.replayable if c.method == "curriculum"]
    alone = {c.stages[0].task for c in conditions if len(c.stages) == 1}
    names = {condition.name for condition in conditions}
    openers = {}
    for condition in conditions:
        if (task := condition.stages[0].task) not in alone and task not in openers:
            name: str = task
            while name in names:
                name += " alone"
            openers[task] = Scheme(name, condition, 0)
    return [*openers.values(), *(Scheme(c.name, c, len(c.stages) - 1) for c in conditions)]
