"""The champions' scores: each condition's mean, its runs and its rank."""

from functools import partial

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from mtevo_jax.report.data import ReportData
from mtevo_jax.report.document import Cell, Plot, Section, Table
from mtevo_jax.report.means import add_means, summary_cells
from mtevo_jax.report.paired import MAX_FOR_ALL_PAIRS
from mtevo_jax.report.plots import MAX_POINTS, UNIT_AXIS, draw_boxes, drawable
from mtevo_jax.report.scores import valid
from mtevo_jax.report.sections.evaluations import add_evaluations
from mtevo_jax.report.statistics import mean_bounds
from mtevo_jax.report.style import colour, legend_below, panels, short


def scores_section(data: ReportData) -> Section:
    section, featured = Section(data.title, [data.introduction]), data.featured
    names = [condition.name for condition in data.screened or data.conditions]
    for measure in data.reported:
        add_means(section, data, measure, data.label(measure), names)
    if featured is not data:
        section.findings.append(
            f"Of the {len(data.conditions):,} conditions, {len(featured.conditions)} are examined "
            f"closely. They span the ranking on {data.label(data.criterion)}, from the best to the "
            "worst."
        )

    name, height = data.score_name, 1.1 + 0.45 * len(featured.conditions)
    pooled = any(len(data.measures[measure]) > 1 for measure in data.reported)
    caption = "Each run's champion." + (" Its validation scores are pooled." if pooled else "")
    section.blocks += [
        Table(name, "Means over the runs with a valid score, with 95% intervals.", _rows(data)),
        Plot(name, caption + data.note(name), partial(_draw_runs, featured, data.reported), height),
    ]
    if data.screened:
        caption = "Each condition's mean, with its 95% interval, by its rank on that measure."
        draw = partial(_draw_ranking, data)
        section.blocks.append(Plot("ranking", caption + data.note("ranking"), draw))
    add_evaluations(section, data)
    return section


def _rows(data: ReportData) -> list[dict[str, Cell]]:
    rows: list[dict[str, Cell]] = []
    for measure in data.reported:
        is_ranked = len(data.screened) > 1 and not data.scoring_differences(measure, data.tabled)
        ranks = data.ranks(measure).to_dict() if is_ranked else {}
        rows += [
            {
                "Measure": measure,
                "Condition": name,
                **summary_cells(scores),
                "Rank": ranks.get(name),
            }
            for name, scores in data.measure(measure)[data.tabled].items()
            if scores.count()
        ]
    return rows


def _draw_runs(data: ReportData, measures: list[str], figure: Figure) -> None:
    marks = []
    is_a_share = all(data.tops_at_one(c, c.stages[-1].task) for c in data.conditions)
    for axes, measure in zip(panels(figure, len(measures), sharey=True), measures, strict=True):
        pooled = pd.concat([data.scores_of([column]) for column in data.measures[measure]])
        draw_boxes(axes, dict(pooled.items()))
        axes.set_xlabel(data.label(measure).capitalize())
        if is_a_share:
            axes.set_xlim(*UNIT_AXIS)
        for row, name in enumerate(pooled):
            if (mean := data.published_mean(name, measure)) is not None:
                marks += axes.plot(mean, row, "D", color="black", markersize=4)
    if marks:
        legend_below(figure, [(marks[0], "The paper's mean")])


def _draw_ranking(data: ReportData, figure: Figure) -> None:
    measures = data.reported
    for axes, measure in zip(panels(figure, len(measures), sharey=True), measures, strict=True):
        scores = data.measure(measure)
        # A condition with no valid score ranks last, so leaving it out moves no other.
        names = [name for name in data.ranks(measure).index if len(valid(scores[name]))]
        samples = [drawable(valid(scores[name])) for name in names]
        axes.set(title=measure, xlabel="Rank", xlim=(0, len(samples) + 1))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        if len(names) <= MAX_FOR_ALL_PAIRS:
            labels = [short(name, 18) for name in names]
            axes.set_xticks(range(1, len(names) + 1), labels, rotation=30, ha="right")
        if samples:
            values, lows, highs = mean_bounds(samples)
            ranks, many = range(1, len(samples) + 1), len(samples) > MAX_POINTS
            shade = "#cfe3f0" if many else colour(0)  # or they would hide the means
            axes.vlines(ranks, lows, highs, color=shade, linewidth=1, rasterized=many)
            axes.plot(ranks, values, "o", color=colour(0), markersize=3, rasterized=many)
    figure.axes[0].set_ylabel(data.unit.capitalize())
