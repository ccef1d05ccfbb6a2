"""Learning curves, against generations and against evaluations."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from mtevo_jax.core.formatting import counted
from mtevo_jax.report.data import ReportData
from mtevo_jax.report.document import Cell, Plot, Section, Table
from mtevo_jax.report.means import INVALID_HEADING
from mtevo_jax.report.plots import UNIT_AXIS, curve_label, draw_band
from mtevo_jax.report.scores import valid
from mtevo_jax.report.sections.evaluations import evaluations_of, spent_by_stage, unequal_totals
from mtevo_jax.report.statistics import mean_estimate
from mtevo_jax.report.style import colour, legend_below, panels, short
from mtevo_jax.report.wording import interval_cells
from mtevo_jax.results.curves import StageCurves, read_curves

DASHES = ["-", "--", ":", "-."]
BAND = "the median over the runs with a valid score, in a band that holds the middle half of them"


@dataclass(frozen=True)
class Learning:
    """One stage of the runs that make one curve."""

    label: str
    colour: str
    conditions: list[Any]  # they have the same stages and the same kind of evolver
    stage: int
    curves: StageCurves

    @property
    def condition(self) -> Any:
        return self.conditions[0]

    @property
    def task(self) -> str:
        return self.condition.stages[self.stage].task


def learning_section(data: ReportData) -> Section:
    section = Section("Learning")
    stages, section.gaps = read_learning(data)
    if not stages:
        return section
    tasks = len({stage.task for stage in stages})
    height = 0.6 + 2 * -(-tasks // 4) + 0.05 * len(data.curve_groups)
    caption = f"The best {data.score_name} in the population, in each stage: {BAND}."
    section.blocks.append(
        Plot("learning", caption + data.note("learning"), partial(_draw, data, stages), height)
    )
    if unequal_totals(data) and (known := [s for s in stages if _evaluations(data, s).any()]):
        caption = "The same curves, against the evaluations since the start of the run."
        draw = partial(_draw, data, known, against_evaluations=True)
        section.blocks.append(Plot("learning-evaluations", caption, draw, height))

    titles = {"mean": f"Mean {data.unit}"}
    for stage in stages:
        titles |= stage.condition.algorithm.history_columns
    caption = f"The best {data.score_name} at the end of each stage."
    section.blocks += [
        Table("learning", caption, [_row(data, stage) for stage in stages]),
        Plot(
            "growth",
            f"The whole population, with the stages laid end to end: {BAND}.",
            partial(_draw_population, stages, titles),
            2.5 + 0.05 * len(data.curve_groups),
        ),
    ]
    return section


def read_learning(data: ReportData) -> tuple[list[Learning], list[str]]:
    """Each stage of each curve, and a sentence on any histories that could not be read."""
    stages, gaps = [], []
    for number, (label, names) in enumerate(data.curve_groups.items()):
        alike: dict[Any, list[Any]] = {}
        for condition in map(data.condition, names):
            course = tuple((stage.task, stage.generations) for stage in condition.stages)
            alike.setdefault((course, type(condition.algorithm)), []).append(condition)
        unread = 0
        for (course, algorithm), some in alike.items():
            runs = [(c.name, n) for c in some for n in data.by_condition[c.name].replicate.tolist()]
            lengths, columns = [n for _, n in course], ["mean", *algorithm.history_columns]
            curves, lost = read_curves(data.folder, runs, lengths, columns)
            stages += [Learning(label, colour(number), some, *one) for one in enumerate(curves)]
            unread += lost
        if unread:
            gaps.append(
                f"How {counted(unread, 'run')} of {label} learnt: the history is missing or "
                "damaged."
            )
    return stages, gaps


def _row(data: ReportData, stage: Learning) -> dict[str, Cell]:
    ends, perfect_at = valid(pd.Series(stage.curves.best[:, -1])), stage.curves.perfect_at
    final, has_a_top = mean_estimate(ends), data.tops_at_one(stage.condition, stage.task)
    solved = perfect_at[np.isfinite(perfect_at)] if has_a_top else []
    return {
        "Condition": stage.label,
        "Task": stage.task,
        "Runs": len(perfect_at),
        INVALID_HEADING: len(perfect_at) - len(ends) or None,
        "Mean": final.value if len(ends) else None,
        **interval_cells(final),
        "Reached 1": len(solved) if has_a_top else None,
        "Median generation": round(np.median(solved)) if len(solved) else None,
    }


def _evaluations(data: ReportData, stage: Learning) -> np.ndarray:
    """The mean over its conditions at each point of the curve; 0 if any's are unknown."""
    each = []
    for condition in stage.conditions:
        if not (counts := evaluations_of(data, condition)):
            return np.zeros(len(stage.curves.generations))
        first, later = counts[stage.stage]
        before = sum(spent_by_stage(data, condition)[: stage.stage])
        each.append(before + first + later * stage.curves.generations)
    return np.mean(each, axis=0)


def _draw(
    data: ReportData, stages: list[Learning], figure: Figure, *, against_evaluations: bool = False
) -> None:
    in_order = sorted(stages, key=lambda one: one.stage - len(one.condition.stages))
    tasks = list(dict.fromkeys(stage.task for stage in in_order))
    unbounded = {one.task for one in stages if not data.tops_at_one(one.condition, one.task)}
    by_task = dict(zip(tasks, panels(figure, len(tasks), sharey=not unbounded), strict=True))
    legend = {}
    for stage in stages:
        # A condition that comes back to a task needs a second kind of line there.
        repeat = sum(one.task == stage.task for one in stage.condition.stages[: stage.stage])
        axes, curves = by_task[stage.task], stage.curves
        across = _evaluations(data, stage) if against_evaluations else curves.generations
        line = draw_band(axes, across, curves.best, stage.colour, DASHES[repeat % len(DASHES)])
        label = curve_label(stage.label, curves.best) + (f", stage {stage.stage}" if repeat else "")
        legend[stage.label, repeat] = line, label
    for task, axes in by_task.items():
        if against_evaluations:
            axes.set(xscale="log", xlabel="Evaluations")
            axes.tick_params(axis="x", which="minor", labelbottom=False)
        else:
            axes.set_xscale("symlog", linthresh=1, linscale=0.3)
            axes.set(xlabel="Generation of the stage", xlim=(0, None))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.set_title(task)
        if task not in unbounded:
            axes.set_ylim(*UNIT_AXIS)
    by_task[tasks[0]].set_ylabel(f"Best {data.score_name}")
    legend_below(figure, list(legend.values()))


def _draw_population(stages: list[Learning], titles: dict[str, str], figure: Figure) -> None:
    legend = {}
    for axes, (column, title) in zip(panels(figure, len(titles)), titles.items(), strict=True):
        for stage in (one for one in stages if column in one.curves.columns):
            before = sum(one.generations + 1 for one in stage.condition.stages[: stage.stage])
            across = before + stage.curves.generations
            # An evolver has nothing to say of itself until generation 0 has bred.
            shown = across >= min(int(column != "mean"), across[-1])
            values = stage.curves.columns[column][:, shown]
            line = draw_band(axes, across[shown], values, stage.colour, "-")
            legend[stage.label] = line, short(stage.label)
        axes.set(title=title, xlabel="Generation")
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    legend_below(figure, list(legend.values()))
