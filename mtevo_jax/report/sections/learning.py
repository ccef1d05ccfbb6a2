"""Learning curves, against generations and against evaluations."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.ticker import EngFormatter

from mtevo_jax.core.formatting import counted
from mtevo_jax.report import plots
from mtevo_jax.report.curves import (
    MINUS_LINKS,
    Curve,
    evaluations_along,
    read_curves,
    unequal_totals,
)
from mtevo_jax.report.data import ReportData
from mtevo_jax.report.document import Cell, Plot, Section, Table, interval_cells
from mtevo_jax.report.figures import ReportFigure, dashes, short, short_names
from mtevo_jax.report.sections.scores import INVALID_HEADING
from mtevo_jax.report.statistics import mean, mean_estimate, valid

BAND = "A line is the median of the runs with a valid score, and its band holds their middle half."
HEIGHT = 1.6


def learning_section(data: ReportData) -> Section:
    section, name = Section("Learning"), data.world.score_name
    if not (curves := read_curves(data)):
        return section
    has_cycles = any(curve.settings.cycle for curve in curves)
    caption = (
        f"The best {name} in the population, with a panel for each task. {BAND} Generations count "
        "from the start of each stage, on a logarithmic axis."
    )
    if has_cycles:
        caption += " Where tasks alternate, each is drawn at the ends of its own turns."
    if any(curve.condition.common.links.penalty for curve in curves):
        caption += " Where links cost, it is the fittest network's score before that cost is taken."
    draw = partial(_draw, data, curves, False)
    section.blocks.append(Plot("learning", caption + data.note("learning"), draw))
    if unequal_totals(data) and (known := [c for c in curves if evaluations_along(data, c).any()]):
        caption = "The same curves, against the evaluations so far, on a logarithmic axis."
        section.blocks.append(
            Plot("learning-evaluations", caption, partial(_draw, data, known, True))
        )
    caption = f"The best {name} at the end of each stage"
    caption += ", or of each task's last turn in a cycle." if has_cycles else "."
    section.blocks.append(Table("learning", caption, [_row(data, curve) for curve in curves]))
    caption = f"The whole population, with the stages laid end to end. {BAND}"
    section.blocks.append(Plot("growth", caption, partial(_draw_population, data, curves)))
    return section


def _row(data: ReportData, curve: Curve) -> dict[str, Cell]:
    ends = valid(pd.Series(curve.last_best))
    has_a_top = data.world.is_share(curve.condition, curve.task)
    solved = curve.perfect_at[np.isfinite(curve.perfect_at) & has_a_top]
    return {
        "Condition": curve.label,
        "Task": curve.task,
        "In the cycle": curve.settings.label if curve.settings.cycle else None,
        "Runs": len(curve.perfect_at),
        INVALID_HEADING: len(curve.perfect_at) - len(ends) or None,
        "Mean": mean(ends) if len(ends) else None,
        **interval_cells(mean_estimate(ends)),
        "Reached 1": len(solved) if has_a_top else None,
        "Median generation": round(np.median(solved)) if len(solved) else None,
    }


def _legend_note(curve: Curve, is_a_return: bool) -> str:
    """What a curve cannot show: the stages that came before it, and any runs that failed."""
    before = f"stage {curve.stage}" if is_a_return else ""
    earlier = curve.condition.stages[: curve.stage]
    if earlier and not is_a_return:
        bound = "up to " if any(stage.until is not None for stage in earlier) else ""
        length = counted(sum(stage.generations for stage in earlier), "generation")
        tasks = short(earlier[0].label, 24) if len(earlier) == 1 else "other tasks"
        before = f"begins with {bound}{length} of {tasks}"
    notes = "; ".join(filter(None, [before, plots.valid_share(curve.last_best)]))
    return notes and f" ({notes})"


def _draw(
    data: ReportData, curves: list[Curve], by_evaluations: bool, figure: ReportFigure
) -> None:
    in_order = sorted(
        curves, key=lambda c: (c.stage - len(c.condition.stages), not c.settings.cycle)
    )
    tasks = list(dict.fromkeys(curve.task for curve in in_order))
    unbounded = {c.task for c in curves if not data.world.is_share(c.condition, c.task)}
    sharing = {"sharex": by_evaluations, "sharey": not unbounded}
    every = figure.panels(len(tasks), height=HEIGHT, min_width=1.7, **sharing)
    labels, legend = short_names(curve.label for curve in curves), {}
    for curve in curves:
        # A condition that comes back to a task needs a second kind of line there.
        repeat = sum(curve.task in stage.tasks for stage in curve.condition.stages[: curve.stage])
        across = evaluations_along(data, curve) if by_evaluations else curve.generations
        axes = every[tasks.index(curve.task)]
        line = plots.draw_band(axes, across, curve.columns["best"], curve.colour, dashes(repeat))
        legend[curve.label, repeat] = line, labels[curve.label] + _legend_note(curve, repeat > 0)
    for task, axes in zip(tasks, every, strict=True):
        (plots.count_evaluations if by_evaluations else plots.count_generations)(axes)
        axes.set_title(task)
        if task not in unbounded:
            axes.set_ylim(*plots.UNIT_AXIS)
    figure.label_left(f"Best {data.world.score_name}")
    figure.legend_below(list(legend.values()))


def _titles(data: ReportData, curve: Curve) -> dict[str, str]:
    """Map each column of the history that is drawn to its panel's title."""
    penalty = curve.condition.common.links.penalty
    net = f", minus {penalty:g} a link" if penalty else ""  # so it shares no axis with another
    links = {MINUS_LINKS: "Links of the fittest network"} if MINUS_LINKS in curve.columns else {}
    return {
        "mean": f"Mean {data.world.unit}{net}",
        **curve.condition.evolver.history_columns,
        **links,
    }


def _draw_population(data: ReportData, curves: list[Curve], figure: ReportFigure) -> None:
    titles = list(dict.fromkeys(title for c in curves for title in _titles(data, c).values()))
    every = figure.panels(len(titles), height=HEIGHT, aspect=0.9, min_width=1.65, beside=0)
    labels, legend = short_names(curve.label for curve in curves), {}
    for curve in curves:
        earlier = [c for c in curves if c.conditions is curve.conditions and c.stage < curve.stage]
        ends = {
            c.stage: c.generations[-1] for c in sorted(earlier, key=lambda c: c.generations[-1])
        }
        across = sum(ends.values()) + len(ends) + curve.generations
        label, style = labels[curve.label], 0
        if curve.settings.cycle:
            style = 1 + curve.settings.tasks.index(curve.task)
            label += f", on {short(curve.task, 24)}"
        for column, title in _titles(data, curve).items():
            # An evolver has nothing to say of itself until generation 0 has bred.
            shown = across >= min(int(column not in ("mean", MINUS_LINKS)), across[-1])
            values = curve.columns[column][:, shown] * (-1 if column == MINUS_LINKS else 1)
            axes = every[titles.index(title)]
            legend[label] = plots.draw_band(
                axes, across[shown], values, curve.colour, dashes(style)
            )
    for title, axes in zip(titles, every, strict=True):
        axes.set(title=title, xlabel="Generation")
        axes.locator_params(axis="x", integer=True)
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    figure.legend_below([(line, label) for label, line in legend.items()])
