"""How hard each of the two tasks is alone."""

from typing import Any

import numpy as np

from mtevo_jax.core.formatting import counted
from mtevo_jax.report.document import Section
from mtevo_jax.report.learning_curves import Learning, read_learning
from mtevo_jax.worlds.grid.report.data import GridData

MAX_SENTENCES = 4


def single_tasks_section(data: GridData) -> Section:
    """It has only findings. The learning section has drawn the curves."""
    names = [condition.name for condition in data.conditions if _opens_with_one_task(condition)]
    section = Section("The tasks alone")
    if 0 < len(names) <= MAX_SENTENCES:
        theirs = data.of(names)
        section.findings = [_finding(data, s) for s in read_learning(theirs)[0] if s.stage == 0]
    return section


def _opens_with_one_task(condition: Any) -> bool:
    """Whether it learns one of the two tasks alone, from random networks with all the senses."""
    is_from_scratch = not (condition.common.start_from or condition.world.is_juxtaposed)
    return is_from_scratch and condition.stages[0].tasks in (["climb"], ["avoid"])


def _finding(data: GridData, stage: Learning) -> str:
    curves, name = stage.curves, stage.condition.name
    solved = int(np.isfinite(curves.perfect_at).sum())
    where = "" if name == stage.task else f", as the first stage of {name},"
    # A stage with `until` may have ended sooner than its curve does.
    after = "after" if stage.condition.stages[0].until is None else "after at most"
    text = (
        f"The task {stage.task}{where} ends at a mean quality of {curves.best[:, -1].mean():.3f} "
        f"{after} {counted(int(curves.generations[-1]), 'generation')}, and is solved in "
        f"{solved} of {counted(len(curves.best), 'run')}"
    )
    if (limit := data.published("solved within", stage.task)) and solved:
        text += f", {(curves.perfect_at < limit).sum()} of them in under {limit} generations"
    return f"{text}.{data.note(stage.task)}"
