"""Does social learning help tuned settings less? The paper's Figure 2, and a check on it."""

from functools import partial

import numpy as np
from matplotlib.figure import Figure

from mtevo_jax.core.words import counted
from mtevo_jax.presets.forage_report import paper
from mtevo_jax.presets.forage_report.evidence import MEASURES, Evidence
from mtevo_jax.presets.forage_report.ratios import BASELINES, Ratios, all_ratios
from mtevo_jax.report.document import Cell, Plot, PValue, Section, Table
from mtevo_jax.report.statistics import mean_estimate
from mtevo_jax.report.style import GREY, colour, legend_below
from mtevo_jax.report.wording import interval_cells, listed, with_interval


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
            "Pearson's correlation between rank and ratio.",
            [_trend(evidence, r) for r in found],
        ),
        Table(
            "ratio-means",
            "Mean ratios, in the better and the worse half of the chosen conditions.",
            [row for r in found for row in _levels(r)],
        ),
        Table("ratios", "Each chosen condition's means.", _means(evidence)),
    ]
    for measure in MEASURES:
        social = [r for r in found if r.measure == measure and r.robots > 1]
        for baseline in BASELINES:
            if trends := _trends([r for r in social if r.baseline == baseline]):
                section.findings.append(
                    f"On {measure}, over {_over(baseline)}, the ratio's correlation with rank is "
                    f"{trends}."
                )
        if gains := [
            f"{with_interval(mean_estimate(r.values), 2)} with {r.robots} robots"
            for r in social
            if r.baseline == "fresh"
        ]:
            section.findings.append(
                f"On {measure}, the mean ratio over fresh one-robot runs is {listed(gains)}."
            )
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
    social = [r for r in all_ratios(evidence, "best") if r.robots > 1 and r.correlation]
    theirs, fair = ([r for r in social if r.baseline == baseline] for baseline in BASELINES)
    if not fair:
        return f"{opening} These results cannot test that; the reasons are below."

    if rising := [str(r.robots) for r in fair if r.rises]:
        outcome = "That held here" + f", but only with {listed(rising)} robots" * (
            len(rising) < len(fair)
        )
    elif any(r.rises for r in theirs):
        outcome = (
            "That held here with the paper's baseline, but is not significant against fresh "
            "one-robot runs"
        )
    else:
        outcome = "That was not reproduced here"
    published = listed([f"{r} with {robots}" for robots, (r, _) in paper.RATIO_CORRELATION.items()])
    text = (
        f"{opening} {outcome}. Against fresh runs the correlation is {_trends(fair)}; the paper's "
        f"is {published}."
    )
    if (generations := evidence.study.generations) != paper.GENERATIONS:
        text += f" These runs had {generations:,} generations, the paper's {paper.GENERATIONS}."
    return f"{text} The paper gives few settings, so this is a result about our reading of it."


def _over(baseline: str) -> str:
    return "fresh one-robot runs" if baseline == "fresh" else "the screening's means"


def _trends(found: list[Ratios]) -> str:
    return listed(
        [
            f"{with_interval(r.correlation[0], 2, '+')} with {r.robots} robots"
            for r in found
            if r.correlation
        ]
    )


def _heading(ratios: Ratios) -> dict[str, Cell]:
    return {"Measure": ratios.measure, "Over": ratios.baseline, "Robots": ratios.robots}


def _trend(evidence: Evidence, ratios: Ratios) -> dict[str, Cell]:
    row = _heading(ratios) | {"Conditions": len(ratios.values)}
    if ratios.correlation:
        r, p = ratios.correlation
        row |= {"r": r.value, **interval_cells(r), "p": PValue(p)}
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
        mean, ranks = mean_estimate(ratios.values[half]), ratios.ranks[half]
        span: dict[str, Cell] = {"Ranks": f"{ranks.min()} to {ranks.max()}", "Mean": mean.value}
        rows.append(_heading(ratios) | span | interval_cells(mean))
    return rows


def _means(evidence: Evidence) -> list[dict[str, Cell]]:
    rows = []
    for measure in MEASURES:
        means = evidence.measure(measure).mean()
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
