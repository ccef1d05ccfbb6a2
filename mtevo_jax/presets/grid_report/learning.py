"""Learning curves: the paper's Figure 3."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from mtevo_jax.core.formatting import counted
from mtevo_jax.presets.grid_report import paper
from mtevo_jax.presets.grid_report.evidence import Evidence
from mtevo_jax.presets.grid_study import GridCondition
from mtevo_jax.presets.score_findings import INVALID_HEADING
from mtevo_jax.report.document import Cell, Plot, Section, Table
from mtevo_jax.report.plots import UNIT_AXIS, curve_label, draw_band
from mtevo_jax.report.scores import valid
from mtevo_jax.report.statistics import mean_estimate
from mtevo_jax.report.style import colour, legend_below, panels
from mtevo_jax.report.wording import interval_cells
from mtevo_jax.results.curves import StageCurves, read_curves
from mtevo_jax.worlds.grid.rules import STEPS

DASHES = ["-", "--", ":", "-."]
MAX_SENTENCES = 4


@dataclass(frozen=True)
class Learning:
    condition: GridCondition
    colour: str
    stage: int
    curves: StageCurves

    @property
    def task(self) -> str:
        return self.condition.stages[self.stage].task

    @property
    def tops_at_one(self) -> bool:
        """Whether its quality runs from 0 to 1. A user's own task may have any scale."""
        return self.condition.shares(self.task).keys() <= STEPS.keys()

    @property
    def is_single_task(self) -> bool:
        """One of the two tasks alone, from random networks with all the senses."""
        return (
            self.stage == 0
            and self.task in ("climb", "avoid")
            and self.condition.method == "curriculum"
        )


def learning_section(evidence: Evidence) -> Section:
    section, stages = Section("Learning"), []
    for number, condition in enumerate(evidence.conditions):
        replicates = evidence.by_condition[condition.name].replicate.tolist()
        lengths = [stage.generations for stage in condition.stages]
        curves, unread = read_curves(evidence.folder, condition.name, replicates, lengths)
        stages += [Learning(condition, colour(number), n, one) for n, one in enumerate(curves)]
        if unread:
            section.gaps.append(
                f"How {counted(unread, 'run')} of {condition.name} learnt: "
                "the history is missing or damaged."
            )
    if not stages:
        return section

    caption = (
        "The best quality in the population, in each stage: the median over the runs with a valid "
        "score, in a band that holds the middle half of them."
    ) + " The paper's Figure 3 shows one run of each single task." * evidence.has_paper
    section.blocks += [
        Plot("learning", caption, partial(_draw, stages), 2.6 + 0.05 * len(evidence.conditions)),
        Table(
            "learning",
            "The best quality at the end of each stage, and the runs that reached quality 1.",
            [_row(evidence, stage) for stage in stages],
        ),
    ]
    single = [stage for stage in stages if stage.is_single_task]
    if len(single) <= MAX_SENTENCES:
        section.findings += [_finding(evidence, stage) for stage in single]
    return section


def _row(evidence: Evidence, stage: Learning) -> dict[str, Cell]:
    ends, perfect_at = valid(pd.Series(stage.curves.best[:, -1])), stage.curves.perfect_at
    final = mean_estimate(ends)
    solved = perfect_at[np.isfinite(perfect_at)] if stage.tops_at_one else []
    in_paper = evidence.has_paper and stage.is_single_task
    return {
        "Condition": stage.condition.name,
        "Task": stage.task,
        "Runs": len(perfect_at),
        INVALID_HEADING: len(perfect_at) - len(ends) or None,
        "Mean": final.value,
        **interval_cells(final),
        "Reached 1": len(solved) if stage.tops_at_one else None,
        "Median generation": round(np.median(solved)) if len(solved) else None,
        "Paper": paper.SINGLE_TASKS[stage.task] if in_paper else "",
    }


def _finding(evidence: Evidence, stage: Learning) -> str:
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
    if not evidence.has_paper:
        return f"{text}."
    if stage.task == "avoid":
        return f"{text}. The paper's one run does not solve it in 10,000."
    limit = paper.CLIMB_SOLVED_WITHIN
    if solved:
        text += f", {(curves.perfect_at < limit).sum()} of them in under {limit} generations"
    return f"{text}. The paper's one run solves it in under {limit}."


def _draw(stages: list[Learning], figure: Figure) -> None:
    met = [stage.task for stage in stages]
    tasks = [task for task in dict.fromkeys([*STEPS, *met]) if task in met]
    one_scale = all(stage.tops_at_one for stage in stages)
    by_task = dict(zip(tasks, panels(figure, len(tasks), sharey=one_scale), strict=True))
    legend = {}
    for stage in stages:
        # A condition that comes back to a task needs a second kind of line there.
        repeat = sum(
            earlier.task == stage.task for earlier in stage.condition.stages[: stage.stage]
        )
        curves, dashes = stage.curves, DASHES[repeat % len(DASHES)]
        line = draw_band(by_task[stage.task], curves.generations, curves.best, stage.colour, dashes)
        label = curve_label(stage.condition.name, curves.best)
        label += f", stage {stage.stage}" if repeat else ""
        legend[stage.condition.name, repeat] = line, label
    for task, axes in by_task.items():
        axes.set_title(task)
        if all(stage.tops_at_one for stage in stages if stage.task == task):
            axes.set_ylim(*UNIT_AXIS)
        axes.set_xlim(left=0)
    by_task[tasks[0]].set_ylabel("Best quality")
    legend_below(figure, list(legend.values()))
