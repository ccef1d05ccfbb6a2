"""Learning curves, against generations and against evaluations."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator

from mtevo_jax.core.formatting import counted
from mtevo_jax.report.data import ReportData
from mtevo_jax.report.document import Cell, Plot, Section, Table
from mtevo_jax.report.figure import ReportFigure
from mtevo_jax.report.labels import short, short_names
from mtevo_jax.report.learning_curves import MINUS_LINKS, Learning, longest_run, read_learning
from mtevo_jax.report.means import INVALID_HEADING
from mtevo_jax.report.plots import (
    UNIT_AXIS,
    count_evaluations,
    count_generations,
    draw_band,
    valid_share,
)
from mtevo_jax.report.scores import valid
from mtevo_jax.report.sections.evaluations import (
    evaluations_of,
    spent_by_stage,
    unequal_totals,
)
from mtevo_jax.report.statistics import mean_estimate
from mtevo_jax.report.style import dashes
from mtevo_jax.report.wording import interval_cells

BAND = "A line is the median of the runs with a valid score, and its band holds their middle half."
HEIGHT = 1.6


def learning_section(data: ReportData) -> Section:
    section = Section("Learning")
    stages, section.gaps = read_learning(data)
    if not stages:
        return section
    caption = (
        f"The best {data.score_name} in the population, with a panel for each task. {BAND} "
        f"Generations count from the start of each stage, on a logarithmic axis.{_notes(stages)}"
    )
    plot = Plot("learning", caption + data.note("learning"), partial(_draw, data, stages))
    section.blocks.append(plot)
    if unequal_totals(data) and (known := [s for s in stages if evaluations_along(data, s).any()]):
        caption = (
            "The same curves, against the evaluations since the start of the run, on a logarithmic "
            "axis."
        )
        draw = partial(_draw, data, known, against_evaluations=True)
        section.blocks.append(Plot("learning-evaluations", caption, draw))

    caption = f"The best {data.score_name} at the end of each stage."
    if any(stage.settings.cycle for stage in stages):
        caption += " In a cycle, it is that at the end of each task's last turn."
    section.blocks += [
        Table("learning", caption, [_row(data, stage) for stage in stages]),
        Plot(
            "growth",
            f"The whole population, with the stages laid end to end. {BAND}",
            partial(_draw_population, data, stages),
        ),
    ]
    return section


def _notes(stages: list[Learning]) -> str:
    notes = ""
    if any(stage.settings.cycle for stage in stages):
        notes += " Where tasks take turns, each is drawn at the ends of its own turns."
    if any(stage.condition.common.links.penalty for stage in stages):
        notes += " Where links cost, it is the fittest network's score before that cost is taken."
    return notes


def _row(data: ReportData, stage: Learning) -> dict[str, Cell]:
    ends, perfect_at = valid(pd.Series(stage.curves.best[:, -1])), stage.curves.perfect_at
    final, has_a_top = mean_estimate(ends), data.tops_at_one(stage.condition, stage.task)
    solved = perfect_at[np.isfinite(perfect_at)] if has_a_top else []
    return {
        "Condition": stage.label,
        "Task": stage.task,
        "In the cycle": stage.settings.label if stage.settings.cycle else None,
        "Runs": len(perfect_at),
        INVALID_HEADING: len(perfect_at) - len(ends) or None,
        "Mean": final.value if len(ends) else None,
        **interval_cells(final),
        "Reached 1": len(solved) if has_a_top else None,
        "Median generation": round(np.median(solved)) if len(solved) else None,
    }


def evaluations_along(data: ReportData, stage: Learning) -> np.ndarray:
    """The mean over its conditions at each point of the curve; 0 if any's are unknown."""
    each = []
    for condition in stage.conditions:
        if not (counts := evaluations_of(data, condition)):
            return np.zeros(len(stage.curves.generations))
        before = sum(spent_by_stage(data, condition)[: stage.stage])
        within = counts[stage.stage].by(stage.curves.generations, stage.settings)
        each.append(before + within)
    return np.mean(each, axis=0)


def _legend_note(stage: Learning, is_a_return: bool) -> str:
    """What its curve cannot show: the stages that came before it, and any runs that failed."""
    notes, earlier = [], stage.condition.stages[: stage.stage]
    if is_a_return:
        notes.append(f"stage {stage.stage}")
    elif earlier:
        bound = "up to " if any(one.until is not None for one in earlier) else ""
        length = counted(sum(one.generations for one in earlier), "generation")
        before = short(earlier[0].label, 24) if len(earlier) == 1 else "other tasks"
        notes.append(f"begins with {bound}{length} of {before}")
    if share := valid_share(stage.curves.best[:, -1]):
        notes.append(share)
    return f" ({'; '.join(notes)})" if notes else ""


def _draw(
    data: ReportData,
    stages: list[Learning],
    figure: ReportFigure,
    *,
    against_evaluations: bool = False,
) -> None:
    in_order = sorted(
        stages, key=lambda one: (one.stage - len(one.condition.stages), not one.settings.cycle)
    )
    tasks = list(dict.fromkeys(stage.task for stage in in_order))
    unbounded = {one.task for one in stages if not data.tops_at_one(one.condition, one.task)}
    every = figure.panels(
        len(tasks), height=HEIGHT, min_width=1.7, sharex=against_evaluations, sharey=not unbounded
    )
    by_task, legend = dict(zip(tasks, every, strict=True)), {}
    labels = short_names([stage.label for stage in stages])
    for stage in stages:
        # A condition that comes back to a task needs a second kind of line there.
        repeat = sum(stage.task in one.tasks for one in stage.condition.stages[: stage.stage])
        axes, curves = by_task[stage.task], stage.curves
        across = evaluations_along(data, stage) if against_evaluations else curves.generations
        line = draw_band(axes, across, curves.best, stage.colour, dashes(repeat))
        legend[stage.label, repeat] = line, labels[stage.label] + _legend_note(stage, repeat > 0)
    for task, axes in by_task.items():
        if against_evaluations:
            count_evaluations(axes)
        else:
            count_generations(axes)
        axes.set_title(task)
        if task not in unbounded:
            axes.set_ylim(*UNIT_AXIS)
    figure.label_left(f"Best {data.score_name}")
    figure.legend_below(list(legend.values()))


def _population_series(data: ReportData, stage: Learning) -> dict[str, tuple[str, np.ndarray]]:
    """By the title of its panel: the history's column, and its values."""
    columns, penalty = stage.curves.columns, stage.condition.common.links.penalty
    net = f", minus {penalty:g} a link" if penalty else ""  # so it shares no axis with another
    titles = {"mean": f"Mean {data.unit}{net}", **stage.condition.algorithm.history_columns}
    series = {title: (column, columns[column]) for column, title in titles.items()}
    if MINUS_LINKS in columns:
        series["Links of the fittest network"] = MINUS_LINKS, -columns[MINUS_LINKS]
    return series


def _draw_population(data: ReportData, stages: list[Learning], figure: ReportFigure) -> None:
    series = [_population_series(data, stage) for stage in stages]
    titles = list(dict.fromkeys(title for some in series for title in some))
    every = figure.panels(len(titles), height=HEIGHT, aspect=0.9, min_width=1.65, beside=0)
    by_title, labels = dict(zip(titles, every, strict=True)), short_names([s.label for s in stages])
    legend: dict[str, Line2D] = {}
    for stage, some in zip(stages, series, strict=True):
        before = sum(
            max(longest_run(data, condition, number) for condition in stage.conditions) + 1
            for number in range(stage.stage)
        )
        across, style = before + stage.curves.generations, dashes(0)
        label = labels[stage.label]
        if stage.settings.cycle:
            style = dashes(1 + stage.settings.tasks.index(stage.task))
            label += f", on {short(stage.task, 24)}"
        for title, (column, values) in some.items():
            # An evolver has nothing to say of itself until generation 0 has bred.
            shown = across >= min(int(column not in ("mean", MINUS_LINKS)), across[-1])
            axes = by_title[title]
            legend[label] = draw_band(axes, across[shown], values[:, shown], stage.colour, style)
    for title, axes in by_title.items():
        axes.set(title=title, xlabel="Generation")
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    figure.legend_below([(line, label) for label, line in legend.items()])
