"""The champions' scores: each condition's mean, its runs and its rank."""

from functools import partial

from matplotlib.ticker import MaxNLocator

from mtevo_jax.report.data import TEST, ReportData
from mtevo_jax.report.document import Cell, Plot, Section, Table
from mtevo_jax.report.figure import ReportFigure
from mtevo_jax.report.labels import short_names
from mtevo_jax.report.means import add_means, summary_cells
from mtevo_jax.report.plots import (
    MAX_POINTS,
    RUNS_KEY,
    RUNS_ROW,
    UNIT_AXIS,
    draw_estimate,
    draw_published,
    draw_runs,
    drawable,
)
from mtevo_jax.report.scores import valid, valid_means
from mtevo_jax.report.sections.evaluations import add_evaluations
from mtevo_jax.report.statistics import mean_bounds, mean_estimate
from mtevo_jax.report.style import colour
from mtevo_jax.report.wording import capitalised, listed
from mtevo_jax.study.report_settings import MAX_SHOWN


def scores_section(data: ReportData) -> Section:
    section, featured = Section(data.title, [_introduction(data)]), data.featured
    names = [condition.name for condition in data.screened or data.conditions]
    for measure in data.reported:
        add_means(section, data, measure, names)
    if len(featured.conditions) < len(data.conditions):
        which = (
            f"those that were asked for: {listed(data.chosen)}"
            if data.chosen
            else f"{len(featured.conditions)} that span the ranking on "
            f"{data.label(data.ranked_on)}, from the best to the worst"
        )
        section.findings.append(
            f"Of the {len(data.conditions):,} conditions, the figures of single conditions and "
            f"the analyses cover {which}."
        )

    name, caption = data.score_name, f"The scores of each run's champion. {RUNS_KEY}"
    shown = [condition.name for condition in featured.conditions]
    if unlike := [data.label(m) for m in data.reported if featured.scoring_differences(m, shown)]:
        caption += (
            f" On {listed(unlike)} they are not all scored alike, so do not compare them all."
        )
    section.blocks += [
        Table(name, "Means over the runs with a valid score, with 95% intervals.", _rows(data)),
        Plot(name, caption + data.note(name), partial(_draw_runs, featured, data.reported)),
    ]
    screened = [condition.name for condition in data.screened]
    alike = [m for m in data.reported if not data.scoring_differences(m, screened)]
    if ranked := {m: ranks for m in alike if screened and (ranks := _ranks_drawn(data, m))}:
        caption = "Each condition's mean, with its 95% interval, in order of rank on that measure."
        draw = partial(_draw_ranking, data, ranked)
        section.blocks.append(Plot("ranking", caption + data.note("ranking"), draw))
    add_evaluations(section, data)
    return section


def _introduction(data: ReportData) -> str:
    sentences = [data.introduction]
    if TEST in data.columns:
        sentences.append(
            f"The measure {TEST} is the champion's score in the study's test_arena, "
            "which is the same for every condition."
        )
    if cycling := [c.name for c in data.conditions if c.stages[-1].cycle]:
        sentences.append(
            f"Tasks take turns in the last stage of {listed(cycling)}. There, the champion is that "
            f"of the last turn, and {data.label(data.criterion)} is on that turn's task alone."
        )
    if seeded := [c.name for c in data.conditions if c.common.start_from]:
        sentences.append(
            f"The first populations of {listed(seeded)} were seeded with saved networks. The "
            "evaluations that made those are not counted here."
        )
    return " ".join(sentences)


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


def _draw_runs(data: ReportData, measures: list[str], figure: ReportFigure) -> None:
    marks, labels = [], short_names([condition.name for condition in data.conditions])
    is_a_share = all(data.tops_at_one(c, c.stages[-1].task) for c in data.conditions)
    every = figure.row_panels([list(labels.values())] * len(measures), RUNS_ROW)
    for axes, measure in zip(every, measures, strict=True):
        for row, (name, scores) in enumerate(data.measure(measure).items()):
            draw_runs(axes, row, scores, data.colour_of(name))
            if (mean := data.published_mean(name, measure)) is not None:
                marks.append(draw_published(axes, row, mean))
        axes.set_xlabel(capitalised(data.label(measure)))
        if is_a_share:
            axes.set_xlim(*UNIT_AXIS)
    figure.legend_below([(mark, "The paper's mean") for mark in marks[:1]])


def _ranks_drawn(data: ReportData, measure: str) -> dict[str, int]:
    """A condition with no valid score ranks last, so leaving it out moves no other."""
    means = valid_means(data.measure(measure)).dropna()
    return {
        name: rank
        for name, rank in data.ranks(measure).items()
        if name in means and (name in data.chosen or not data.chosen)
    }


def _draw_ranking(
    data: ReportData, ranked: dict[str, dict[str, int]], figure: ReportFigure
) -> None:
    samples = {
        measure: [drawable(valid(data.measure(measure)[name])) for name in ranks]
        for measure, ranks in ranked.items()
    }
    if max(map(len, ranked.values())) <= MAX_SHOWN:
        labels = short_names([name for ranks in ranked.values() for name in ranks])
        rows = [[f"{n}. {labels[name]}" for name, n in ranks.items()] for ranks in ranked.values()]
        for axes, measure in zip(figure.row_panels(rows), ranked, strict=True):
            for row, sample in enumerate(samples[measure]):
                draw_estimate(axes, row, mean_estimate(sample), colour(0))
            axes.set_xlabel(f"Mean {data.label(measure)}")
        return
    every = figure.panels(len(ranked), height=1.9, min_width=2, sharey=True)
    for axes, (measure, ranks) in zip(every, ranked.items(), strict=True):
        values, lows, highs = mean_bounds(samples[measure])
        places, many = list(ranks.values()), len(ranks) > MAX_POINTS
        shade = "#cfe3f0" if many else colour(0)  # or they would hide the means
        axes.vlines(places, lows, highs, color=shade, linewidth=1, rasterized=many)
        axes.plot(places, values, "o", color=colour(0), markersize=3, rasterized=many)
        axes.set(title=capitalised(data.label(measure)), xlabel="Rank", xlim=(0, places[-1] + 1))
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    figure.label_left(f"Mean {data.unit}")
