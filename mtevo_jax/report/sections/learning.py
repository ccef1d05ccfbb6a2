"""Learning curves, against generations and against evaluations."""

import numpy as np
import pandas as pd

from mtevo_jax.core.formatting import counted
from mtevo_jax.report import plots
from mtevo_jax.report.curves import MINUS_LINKS, Curve, read_curves, thinned, unequal_totals
from mtevo_jax.report.data import ReportData
from mtevo_jax.report.document import Row, Section
from mtevo_jax.report.figures import ReportFigure, dashes, short, short_names
from mtevo_jax.report.sections.scores import INVALID_HEADING
from mtevo_jax.report.statistics import mean, mean_estimate, valid
from mtevo_jax.study.condition import Defaults
from mtevo_jax.study.study import MAX_SHOWN

BAND = "A line is the median of the runs with a valid score, and its band holds their middle half."
HEIGHT = 1.6


def learning_section(data: ReportData) -> Section:
    section, name = Section("Learning"), data.world.score_name
    if not (curves := read_curves(data)):
        return section
    # With nothing to compare, how the runs learnt is the main result.
    section.leads = all(len(group) == 1 for group in data.criterion.groups(data.screened))
    has_cycles = any(curve.settings.cycle for curve in curves)
    caption = f"The population's best {name} on each task, from the start of each stage. {BAND}"
    caption += data.world.learning_note
    if has_cycles:
        caption += " Where tasks alternate, each is drawn at the ends of its own turns."
    if any(curve.condition.common.links.penalty for curve in curves):
        caption += " Where links cost, it is the fittest network's score before that cost is taken."
    section.plot("learning", caption + data.note("learning"), _draw, data, curves, False)
    if (totals := unequal_totals(data)) and not section.leads:
        low, *_, high = (f"{total:,.0f} for {name}" for name, total in totals.items())
        section.answer.append(f"The runs had unequal numbers of evaluations, from {low} to {high}.")
        section.findings += section.answer
    if totals and (known := [c for c in curves if c.evaluations(data).any()]):
        caption = "The learning curves, against the evaluations so far."
        section.plot("learning-evaluations", caption, _draw, data, known, True)
    caption = f"The best {name} at the end of each stage"
    caption += ", or of each task's last turn in a cycle." if has_cycles else "."
    section.table("learning", caption, [_row(data, curve) for curve in curves])
    caption = f"The whole population, with the stages laid end to end. {BAND}"
    section.plot("growth", caption, _draw_population, data, curves)
    return section


def under_way_section(data: ReportData) -> Section:
    section = Section("Runs under way")
    if len(runs := data.under_way):
        count = counted(len(runs.groupby(["condition", "replicate"])), "run")
        caption = f"The best {data.world.score_name} so far in {count}, with stages end to end."
        section.plot("under-way", caption, _draw_under_way, data)
    return section


def _draw_under_way(data: ReportData, figure: ReportFigure) -> None:
    names = list(data.under_way.condition.unique()[:MAX_SHOWN])
    for name, axes in plots.condition_panels(figure, names, 0).items():
        for _, best in data.under_way[data.under_way.condition == name].groupby("replicate").best:
            points, scores = thinned(np.arange(len(best))), plots.drawable(best.to_numpy(float))
            axes.plot(points, scores[points], color=data.colour_of(name), lw=0.8)
        plots.count_generations(axes, data.study.report.generation_axis)
    figure.label_left(f"Best {data.world.score_name}")


def _row(data: ReportData, curve: Curve) -> Row:
    ends = valid(pd.Series(curve.last_best))
    has_a_top = data.world.is_share(curve.condition, curve.task)
    solved = curve.perfect_at[np.isfinite(curve.perfect_at) & has_a_top]
    return {
        "Condition": curve.label,
        "Task": curve.title if curve.task == Defaults.task else curve.task,
        "In the cycle": curve.settings.label if curve.settings.cycle else None,
        "Runs": len(curve.perfect_at),
        INVALID_HEADING: len(curve.perfect_at) - len(ends) or None,
        "Mean": mean(ends) if len(ends) else None,
        **mean_estimate(ends).cells,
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


def _draw(data: ReportData, curves: list[Curve], by_work: bool, figure: ReportFigure) -> None:
    """`by_work` puts evaluations in the place of generations."""
    order = sorted(curves, key=lambda c: (c.stage - len(c.condition.stages), not c.settings.cycle))
    tasks = list(dict.fromkeys(curve.title for curve in order))
    unbounded = {c.title for c in curves if not data.world.is_share(c.condition, c.task)}
    sharing = {"sharex": by_work, "sharey": not unbounded}
    every = figure.panels(len(tasks), height=HEIGHT, min_width=1.7, **sharing)
    labels, legend = short_names(curve.label for curve in curves), {}
    for curve in curves:
        # A condition that comes back to a task needs a second kind of line there.
        repeat = sum(curve.task in stage.tasks for stage in curve.condition.stages[: curve.stage])
        across = curve.evaluations(data) if by_work else curve.generations
        axes = every[tasks.index(curve.title)]
        line = plots.draw_band(axes, across, curve.columns["best"], curve.colour, dashes(repeat))
        legend[curve.label, repeat] = labels[curve.label] + _legend_note(curve, repeat > 0), line
    for task, axes in zip(tasks, every, strict=True):
        if by_work:
            plots.count_evaluations(axes)
        else:
            plots.count_generations(axes, data.study.report.generation_axis)
        axes.set(title=task, ylim=None if task in unbounded else plots.UNIT_AXIS)
    figure.label_left(f"Best {data.world.score_name}")
    figure.key.update(legend.values())


def _titles(data: ReportData, curve: Curve) -> dict[str, str]:
    """Map each column of the history that is drawn to its panel's title."""
    penalty = curve.condition.common.links.penalty
    net = f", minus {penalty:g} a link" if penalty else ""  # so it shares no axis with another
    links = {MINUS_LINKS: "Links of the fittest network"} if MINUS_LINKS in curve.columns else {}
    own = curve.condition.evolver.history_columns
    return {"mean": f"Mean {data.world.unit}{net}", **own, **links}


def _draw_population(data: ReportData, curves: list[Curve], figure: ReportFigure) -> None:
    titles = list(dict.fromkeys(title for c in curves for title in _titles(data, c).values()))
    every = figure.panels(len(titles), height=HEIGHT, aspect=0.9, min_width=1.65, beside=0)
    labels = short_names(curve.label for curve in curves)
    for curve in curves:
        earlier = [c for c in curves if c.conditions is curve.conditions and c.stage < curve.stage]
        ends = dict(sorted((c.stage, c.generations[-1]) for c in earlier))
        across = sum(ends.values()) + len(ends) + curve.generations
        label, style = labels[curve.label], "-"
        if curve.settings.cycle:
            style = dashes(1 + curve.settings.tasks.index(curve.task))
            label += f", on {short(curve.task, 24)}"
        for column, title in _titles(data, curve).items():
            # An evolver has nothing to say of itself until generation 0 has bred.
            first = 0 if column in ("mean", MINUS_LINKS) else 1
            shown = across >= min(first, across[-1])
            values = curve.columns[column][:, shown] * (-1 if column == MINUS_LINKS else 1)
            axes = every[titles.index(title)]
            figure.key[label] = plots.draw_band(axes, across[shown], values, curve.colour, style)
    for title, axes in zip(titles, every, strict=True):
        axes.set_title(title)
        plots.count_generations(axes, data.study.report.generation_axis.replace("auto", "linear"))
