"""How soon a controller reaches a level of performance."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mtevo_jax.core.formatting import counted
from mtevo_jax.report.document import Cell, Section, Table
from mtevo_jax.report.learning_curves import is_on
from mtevo_jax.report.wording import listed
from mtevo_jax.results.curves import first_reaching, read_histories
from mtevo_jax.results.folder import Row
from mtevo_jax.study.condition import Condition
from mtevo_jax.worlds.foraging.report.data import ForagingData
from mtevo_jax.worlds.foraging.report.gains import add_change, against_one_robot, change_row

SHARE_OF_MEDIAN = 0.75


@dataclass(frozen=True)
class Learning:
    """One condition's runs. The stages are laid end to end."""

    last_generation: int
    reached: np.ndarray  # the generation in which each run first reached the level, or infinity

    @property
    def time_taken(self) -> float:
        """The mean generations spent below the level: all of them, if a run never reached it."""
        return float(np.minimum(self.reached, self.last_generation).mean())


def learning_speed_section(data: ForagingData) -> Section:
    section, median = Section("Speed of learning"), data.runs.best.fillna(0).median()
    if data.scoring_differences("best", list(data.by_condition)):
        section.gaps.append(
            "Which conditions learn sooner: they are not scored alike, so no one level suits all."
        )
        return section
    level = max(math.ceil(SHARE_OF_MEDIAN * median), 1)
    names = [name for group in data.curve_groups.values() for name in group]
    read = {name: found for name in names if (found := _read(data, data.condition(name), level))}
    rows = [
        _row(label, some)
        for label, group in data.curve_groups.items()
        if (some := [read[name] for name in group if name in read])
    ]
    if rows:
        why = ". That level is three quarters of the median run's final best, rounded up"
        caption = (
            f"Generations until a controller first scores {level} on the task that its run ends on"
            f"{why if median else ''}. There is no median unless most runs get there."
        )
        section.blocks.append(Table("time-to-level", caption, rows))
        _add_savings(section, data, read, level)
    return section


def _read(data: ForagingData, condition: Condition, level: int) -> Learning | None:
    lengths = [stage.generations for stage in condition.stages]
    reached = [
        _time_to(level, history["best"], condition, run)
        for run in data.by_condition[condition.name].to_dict("records")
        for history in read_histories(
            data.folder, condition.name, [run["replicate"]], ["best"], lengths
        )
    ]
    return Learning(sum(lengths) + len(lengths) - 1, np.array(reached)) if reached else None


def _time_to(level: int, best: np.ndarray, condition: Condition, run: Row) -> float:
    """The generations that ran before the level was reached on the last stage's task."""
    start = elapsed = 0
    for number, stage in enumerate(condition.stages):
        end = start + stage.generations + 1
        is_on_it = is_on(condition.stages[-1].task, np.arange(end - start), stage)
        reached = first_reaching(np.where(is_on_it, best[start:end], -np.inf), level)
        if math.isfinite(reached):
            return elapsed + reached
        ran = stage.generations if stage.until is None else run[f"stage_{number}_generations"]
        start, elapsed = end, elapsed + ran + 1
    return math.inf


def _row(label: str, group: list[Learning]) -> dict[str, Cell]:
    reached = np.concatenate([one.reached for one in group])
    median = float(np.median(reached))
    return {
        "Runs of": label,
        "Runs": len(reached),
        "Got there": int(np.isfinite(reached).sum()),
        "Median generation": f"{median:g}" if math.isfinite(median) else None,
    }


def _add_savings(
    section: Section, data: ForagingData, read: dict[str, Learning], level: int
) -> None:
    """Set each number of robots against one, where most runs of both reach the level."""
    arrived = {
        robots: np.isfinite(np.concatenate(times))
        for robots, later in data.followed.items()
        if (times := [read[name].reached for name in later.values() if name in read])
    }
    if not arrived:
        return
    each = [
        f"{runs.sum():,} of {counted(len(runs), 'run')} with {counted(robots, 'robot')}"
        for robots, runs in arrived.items()
    ]
    section.findings.append(f"A controller reaches a score of {level} in {listed(each)}.")
    timed = [robots for robots, runs in arrived.items() if runs.mean() > 0.5]
    if len(timed) < len(arrived):
        section.gaps.append(
            f"How soon a score of {level} is reached, where half the runs or more never reach it."
        )

    times = data.by_robots(pd.Series({name: one.time_taken for name, one in read.items()}))
    changes = against_one_robot(times[timed])
    for robots, change in changes.items():
        add_change(section, f"the number of generations below a score of {level}", robots, change)
    if changes:
        caption = (
            "The change in the mean generations spent below that level, from the same condition's "
            "fresh one-robot runs. A run that never gets there counts its whole length."
        )
        rows = [change_row(robots, change) for robots, change in changes.items()]
        section.blocks.append(Table("learning-speed", caption, rows))
