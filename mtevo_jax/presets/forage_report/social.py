"""Does social learning help tuned settings less? The paper's Figure 2, and a check on it."""

import math
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from mtevo_jax.core.formatting import counted
from mtevo_jax.presets.forage_report import paper
from mtevo_jax.presets.forage_report.evidence import MEASURES, Evidence
from mtevo_jax.presets.forage_report.gains import add_change, against_one_robot, change_row
from mtevo_jax.presets.forage_report.ratios import BASELINES, Ratios, all_ratios, trends
from mtevo_jax.report.document import Cell, Plot, Section, Table
from mtevo_jax.report.scores import valid_means
from mtevo_jax.report.statistics import Estimate, mean_estimate
from mtevo_jax.report.style import GREY, colour, legend_below
from mtevo_jax.report.verdicts import Claim, Verdict, direction, jointly, judge
from mtevo_jax.report.wording import OUTCOMES, inference_cells, interval_cells, with_test

TRENDS = {
    1: "worse settings gain more",
    -1: "worse settings gain less",
    0: "whether worse settings gain more is inconclusive",
}


def social_section(evidence: Evidence) -> Section:
    section = Section("Social learning")
    if evidence.study.second_phase is None:
        return section
    found = [ratios for measure in MEASURES for ratios in all_ratios(evidence, measure)]
    if not found:
        section.gaps.append(
            "What social learning gains: there are no second-phase runs to set against a "
            "baseline above 0."
        )
        return section

    section.blocks += [
        "Chosen conditions were run again with several robots, which share the same number of "
        "trials. A ratio is their mean over that with one robot. Ranks come from noisy means, and "
        "dividing by those same means makes the ratio rise with rank even if social learning does "
        "nothing. So each ratio is also taken over fresh one-robot runs. Those fresh runs over the "
        "screening show the artefact alone.",
        Plot(
            "ratios",
            "Ratios by rank on the same measure, with least-squares lines."
            + " The paper's Figure 2 is the first panel." * evidence.has_paper,
            partial(_draw, evidence, found),
            4.8,
        ),
        Table(
            "ratio-correlations",
            "Pearson's correlation between rank and ratio. Holm's correction covers the numbers of "
            "robots above one.",
            [_trend(evidence, r, trends(found, r.measure, r.baseline)) for r in found],
        ),
        Table(
            "ratio-means",
            "The ratios' geometric mean, in the better and the worse half of those conditions.",
            [row for r in found for row in _levels(r)],
        ),
        Table("ratios", "Each chosen condition's means.", _means(evidence)),
    ]
    _add_gains(section, evidence)
    for measure in MEASURES:
        _add_trends(section, evidence, found, measure)
    if any(ratios.correlation is None for ratios in found):
        section.gaps.append(
            "Whether the ratio changes with rank: that takes four conditions whose ratios differ."
        )
    return section


def verdict(evidence: Evidence) -> str | None:
    if not evidence.has_paper or evidence.study.second_phase is None:
        return None
    opening = (
        f"{paper.CITATION} claim that the better the settings, the less social learning adds: its "
        "ratio to one robot rises with rank."
    )
    fresh = trends(all_ratios(evidence, "best"), "best", "fresh")
    if not fresh:
        return f"{opening} That is inconclusive here: these results cannot test it, as said below."

    if reason := evidence.unlike_the_paper:
        outcome = f"{OUTCOMES[Verdict.INCONCLUSIVE]}: {reason}"
    else:
        verdicts = [
            judge(Claim.effect(float(r)), fresh.get(robots))
            for robots, (r, _) in paper.RATIO_CORRELATION.items()
        ]
        outcome = OUTCOMES[jointly(verdicts)]
    each = [
        f"With {robots} robots, the correlation over fresh one-robot runs is {with_test(r)}; the "
        f"paper's, over its screening, is {paper.RATIO_CORRELATION[robots][0]}."
        for robots, r in fresh.items()
    ]
    closing = "The paper gives few settings, so this is a result about our reading of it."
    return " ".join([opening, f"That {outcome}.", *each, closing])


def _add_gains(section: Section, evidence: Evidence) -> None:
    rows = []
    for measure in MEASURES:
        means = evidence.by_robots(valid_means(evidence.measure(measure)))
        for robots, gain in against_one_robot(means).items():
            rows.append({"Measure": measure} | change_row(robots, gain))
            add_change(section, f"pucks on {measure}", robots, gain)
    if rows:
        caption = "The change in pucks from the same condition's fresh one-robot runs."
        section.blocks.append(Table("gains", caption, rows))


def _add_trends(section: Section, evidence: Evidence, found: list[Ratios], measure: str) -> None:
    if evidence.scoring_differences(measure, [condition.name for condition in evidence.screened]):
        section.gaps.append(
            "Whether worse settings gain more: a rank among different tasks or arenas does not say "
            "how good a setting is."
        )
        return
    section.findings += [
        f"On {measure}, with {robots} robots, {TRENDS[direction(r)]}: over fresh one-robot runs, "
        f"the ratio's correlation with rank is {with_test(r)}."
        for robots, r in trends(found, measure, "fresh").items()
    ]


def _over(baseline: str) -> str:
    return "fresh one-robot runs" if baseline == "fresh" else "the screening's means"


def _heading(ratios: Ratios) -> dict[str, Cell]:
    return {"Measure": ratios.measure, "Over": ratios.baseline, "Robots": ratios.robots}


def _trend(evidence: Evidence, ratios: Ratios, corrected: dict[int, Estimate]) -> dict[str, Cell]:
    row = _heading(ratios) | {"Conditions": len(ratios.values)}
    if test := ratios.correlation:
        row |= {"r": test.value, **inference_cells(test, corrected.get(ratios.robots))}
    if evidence.has_paper and ratios.baseline == "screening":
        row |= dict(
            zip(
                ("Paper's r", "Paper's p"),
                paper.RATIO_CORRELATION.get(ratios.robots, ()),
                strict=False,
            )
        )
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


def _means(evidence: Evidence) -> list[dict[str, Cell]]:
    rows = []
    for measure in MEASURES:
        means = valid_means(evidence.measure(measure))
        for name, rank in evidence.ranks(measure).items():
            again = {
                counted(n, "robot"): float(means[later[name]])
                for n, later in evidence.followed.items()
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


def _draw(evidence: Evidence, found: list[Ratios], figure: Figure) -> None:
    grid = figure.subplots(len(MEASURES), len(BASELINES), sharex=True, sharey="row")
    legend = {}
    for ratios in found:
        axes = grid[MEASURES.index(ratios.measure), BASELINES.index(ratios.baseline)]
        shade = colour(list(evidence.followed).index(ratios.robots))
        (dots,) = axes.plot(ratios.ranks, ratios.values, "o", color=shade, markersize=3.5)
        legend[ratios.robots] = (
            dots,
            counted(ratios.robots, "robot") + ", fresh" * (ratios.robots == 1),
        )
        if ratios.correlation:
            ends = np.array([ratios.ranks.min(), ratios.ranks.max()])
            axes.plot(
                ends,
                np.polyval(np.polyfit(ratios.ranks, ratios.values, 1), ends),
                color=shade,
                linewidth=1,
            )
    for (row, column), axes in np.ndenumerate(grid):
        axes.axhline(1, color=GREY, linewidth=0.6, zorder=0)
        axes.set(
            title=f"{MEASURES[row]}, over {_over(BASELINES[column])}", xlabel="Rank", ylabel="Ratio"
        )
        axes.locator_params(axis="x", integer=True)
        axes.label_outer()
    legend_below(figure, list(legend.values()))
