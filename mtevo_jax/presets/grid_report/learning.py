"""Learning curves: the paper's Figure 3."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from matplotlib.figure import Figure

from mtevo_jax.core.words import counted
from mtevo_jax.grid.rules import STEPS
from mtevo_jax.presets.grid_report import paper
from mtevo_jax.presets.grid_report.evidence import Evidence
from mtevo_jax.presets.grid_study import GridCondition
from mtevo_jax.report.document import Cell, Plot, Section, Table
from mtevo_jax.report.plots import covering, draw_band
from mtevo_jax.report.statistics import mean_estimate
from mtevo_jax.report.style import colour, legend_below, panels, short
from mtevo_jax.report.wording import interval_cells
from mtevo_jax.results.curves import StageCurves, read_curves

DASHES = ["-", "--", ":", "-."]
MOST_SENTENCES = 4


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
        "The best quality in the population, in each stage: the median over runs, in a band that "
        "holds the middle half of them."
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
    if len(single) <= MOST_SENTENCES:
        section.findings += [_finding(evidence, stage) for stage in single]
    return section


def _row(evidence: Evidence, stage: Learning) -> dict[str, Cell]:
    final, perfect_at = mean_estimate(stage.curves.best[:, -1]), stage.curves.perfect_at
    solved = perfect_at[np.isfinite(perfect_at)]
    in_paper = evidence.has_paper and stage.is_single_task
    return {
        "Condition": stage.condition.name,
        "Task": stage.task,
        "Runs": len(perfect_at),
        "Mean": final.value,
        **interval_cells(final),
        "Reached 1": len(solved),
        "Median generation": round(np.median(solved)) if len(solved) else None,
        "Paper": paper.SINGLE_TASKS[stage.task] if in_paper else "",
    }


def _finding(evidence: Evidence, stage: Learning) -> str:
    curves, name = stage.curves, stage.condition.name
    solved = int(np.isfinite(curves.perfect_at).sum())
    where = "" if name == stage.task else f", as the first stage of {name},"
    text = (
        f"The task {stage.task}{where} ends at a mean quality of {curves.best[:, -1].mean():.3f} "
        f"after {counted(int(curves.generations[-1]), 'generation')}, and is solved in {solved} of "
        f"{counted(len(curves.best), 'run')}"
    )
    if not evidence.has_paper:
        return f"{text}."
    if stage.task == "avoid":
        return f"{text}; the paper's run does not solve it."
    early = int((curves.perfect_at < paper.CLIMB_SOLVED_WITHIN).sum())
    return f"{text}, {early} of them in under {paper.CLIMB_SOLVED_WITHIN} as in the paper."


def _draw(stages: list[Learning], figure: Figure) -> None:
    met = [stage.task for stage in stages]
    tasks = [task for task in dict.fromkeys([*STEPS, *met]) if task in met]
    by_task = dict(zip(tasks, panels(figure, len(tasks), sharey=True), strict=True))
    legend = {}
    for stage in stages:
        # A condition that comes back to a task needs a second kind of line there.
        repeat = sum(
            earlier.task == stage.task for earlier in stage.condition.stages[: stage.stage]
        )
        curves, dashes = stage.curves, DASHES[repeat % len(DASHES)]
        line = draw_band(by_task[stage.task], curves.generations, curves.best, stage.colour, dashes)
        label = short(stage.condition.name) + f", stage {stage.stage}" * bool(repeat)
        legend[stage.condition.name, repeat] = line, label
    for task, axes in by_task.items():
        axes.set(title=task, ylim=covering(*(stage.curves.best for stage in stages)))
        axes.set_xlim(left=0)
    by_task[tasks[0]].set_ylabel("Best quality")
    legend_below(figure, list(legend.values()))
