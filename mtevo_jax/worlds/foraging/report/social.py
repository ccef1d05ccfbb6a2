"""Does social learning help tuned settings less? Ratios to one robot, over two baselines."""

import itertools
import math
from functools import partial

import numpy as np
import pandas as pd

from mtevo_jax.core.formatting import counted
from mtevo_jax.report.document import Cell, Plot, Section, Table
from mtevo_jax.report.figure import ReportFigure
from mtevo_jax.report.scores import valid_means
from mtevo_jax.report.statistics import Estimate, mean_estimate
from mtevo_jax.report.style import GREY, colour
from mtevo_jax.report.verdicts import direction
from mtevo_jax.report.wording import inference_cells, interval_cells, with_test
from mtevo_jax.worlds.foraging.report.data import MEASURES, ForagingData
from mtevo_jax.worlds.foraging.report.gains import add_change, against_one_robot, change_row
from mtevo_jax.worlds.foraging.report.ratios import BASELINES, Ratios, all_ratios, trends

TRENDS = {
    1: "worse settings gain more",
    -1: "worse settings gain less",
    0: "whether worse settings gain more is inconclusive",
}


def social_section(data: ForagingData) -> Section:
    section = Section("Social learning")
    if data.study.second_phase is None:
        return section
    found = [ratios for measure in MEASURES for ratios in all_ratios(data, measure)]
    if not found:
        section.gaps.append(
            "What social learning gains: there are no second-phase runs to set against a "
            "baseline above 0."
        )
        return section

    section.blocks += [
        "Chosen conditions were run again with several robots, which share the same number of "
        "trials. A ratio is their mean over that with one robot. A condition that ranked high was "
        "partly lucky, so dividing by the screening's means makes the ratio rise with rank even if "
        "social learning does nothing. So each ratio is also taken over fresh one-robot runs, and "
        "the findings rest on that. The ratio of those fresh runs to the screening shows the size "
        "of the artefact.",
        Plot(
            "ratios",
            "Each condition's mean with some robots over its mean with one, against its rank in "
            "the screening, where 1 is the best. The lines are least-squares fits."
            + data.note("ratios"),
            partial(_draw, data, found),
        ),
        Table(
            "ratio-correlations",
            "Pearson's correlation between rank and ratio. Holm's correction covers the numbers of "
            "robots above one.",
            [_trend(data, r, trends(found, r.measure, r.baseline)) for r in found],
        ),
        Table(
            "ratio-means",
            "The ratios' geometric mean, in the better and the worse half of those conditions.",
            [row for r in found for row in _levels(r)],
        ),
        Table("ratios", "Each chosen condition's means.", _means(data)),
    ]
    _add_gains(section, data)
    for measure in MEASURES:
        _add_trends(section, data, found, measure)
    if any(ratios.correlation is None for ratios in found):
        section.gaps.append(
            "Whether the ratio changes with rank: that takes four conditions whose ratios differ."
        )
    return section


def _add_gains(section: Section, data: ForagingData) -> None:
    rows = []
    for measure in MEASURES:
        means = data.by_robots(valid_means(data.measure(measure)))
        for robots, gain in against_one_robot(means).items():
            rows.append({"Measure": measure} | change_row(robots, gain))
            add_change(section, f"the {data.label(measure)}", robots, gain)
    if rows:
        caption = "The change in pucks from the same condition's fresh one-robot runs."
        section.blocks.append(Table("gains", caption, rows))


def _add_trends(section: Section, data: ForagingData, found: list[Ratios], measure: str) -> None:
    if data.scoring_differences(measure, [condition.name for condition in data.screened]):
        section.gaps.append(
            "Whether worse settings gain more: a rank among different tasks or arenas does not say "
            "how good a setting is."
        )
        return
    section.findings += [
        f"On {data.label(measure)}, with {robots} robots, {TRENDS[direction(r)]}: the correlation "
        f"between rank and the ratio to fresh one-robot runs is {with_test(r)}."
        for robots, r in trends(found, measure, "fresh").items()
    ]


def _over(baseline: str) -> str:
    return "fresh one-robot runs" if baseline == "fresh" else "the screening's means"


def _heading(ratios: Ratios) -> dict[str, Cell]:
    return {"Measure": ratios.measure, "Over": ratios.baseline, "Robots": ratios.robots}


def _trend(data: ForagingData, ratios: Ratios, corrected: dict[int, Estimate]) -> dict[str, Cell]:
    row = _heading(ratios) | {"Conditions": len(ratios.values)}
    if test := ratios.correlation:
        row |= {"r": test.value, **inference_cells(test, corrected.get(ratios.robots))}
    published = data.published("ratio correlations", ratios.robots)
    if published and ratios.baseline == "screening":
        row |= {"Paper's r": published[0], "Paper's p": published[1]}
    return row


def _levels(ratios: Ratios) -> list[dict[str, Cell]]:
    rows = []
    for half in filter(len, np.array_split(ratios.ranks.sort_values().index, 2)):
        mean, ranks = _geometric_mean(ratios.values[half]), ratios.ranks[half]
        span: dict[str, Cell] = {"Ranks": f"{ranks.min()} to {ranks.max()}", "Mean": mean.value}
        rows.append(_heading(ratios) | span | interval_cells(mean))
    return rows


def _geometric_mean(ratios: pd.Series) -> Estimate:
    """The plain mean of noisy ratios lies above 1 even where there is no effect."""
    if (ratios == 0).any():
        return Estimate(0.0)
    logs = mean_estimate(np.log(ratios))
    if logs.low is None or logs.high is None:
        return Estimate(math.exp(logs.value))
    return Estimate(math.exp(logs.value), math.exp(logs.low), math.exp(logs.high))


def _means(data: ForagingData) -> list[dict[str, Cell]]:
    rows = []
    for measure in MEASURES:
        means = valid_means(data.measure(measure))
        for name, rank in data.ranks(measure).items():
            again = {
                counted(n, "robot"): float(means[later[name]])
                for n, later in data.followed.items()
                if name in later
            }
            if again:
                rows.append(
                    {
                        "Measure": measure,
                        "Rank": int(rank),
                        "Condition": name,
                        "Screening": float(means[name]),
                        **again,
                    }
                )
    return rows


def _draw(data: ForagingData, found: list[Ratios], figure: ReportFigure) -> None:
    views = list(itertools.product(MEASURES, BASELINES))
    # Two side by side, so that each measure has a row.
    min_width = max(1.3, figure.room / 3)
    every = figure.panels(len(views), height=1.7, min_width=min_width, sharex=True, sharey="row")
    legend = {}
    for ratios in found:
        axes = every[views.index((ratios.measure, ratios.baseline))]
        shade = colour(list(data.followed).index(ratios.robots))
        (dots,) = axes.plot(ratios.ranks, ratios.values, "o", color=shade, markersize=3.5)
        legend[ratios.robots] = (
            dots,
            counted(ratios.robots, "robot") + (", fresh" if ratios.robots == 1 else ""),
        )
        if ratios.correlation:
            ends = np.array([ratios.ranks.min(), ratios.ranks.max()])
            axes.plot(
                ends,
                np.polyval(np.polyfit(ratios.ranks, ratios.values, 1), ends),
                color=shade,
                linewidth=1,
            )
    for (measure, baseline), axes in zip(views, every, strict=True):
        axes.axhline(1, color=GREY, linewidth=0.6, zorder=0)
        axes.set(title=f"{measure.capitalize()}, over {_over(baseline)}", xlabel="Rank")
        axes.locator_params(axis="x", integer=True)
    figure.label_left("Ratio")
    figure.legend_below(list(legend.values()))
