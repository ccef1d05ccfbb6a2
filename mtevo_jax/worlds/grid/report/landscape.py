"""How rugged the landscapes are: the autocorrelation of quality along random walks."""

import itertools
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from mtevo_jax.report.comparisons import (
    PAIRED_CAPTION,
    describe_size,
    difference_row,
    why_undecidable,
)
from mtevo_jax.report.contents import AnalysisJobs
from mtevo_jax.report.document import Cell, Plot, Section, Table
from mtevo_jax.report.means import list_means
from mtevo_jax.report.paired import paired_differences, pairs_to_compare
from mtevo_jax.report.statistics import mean_bounds, mean_estimate
from mtevo_jax.report.style import colour, legend_below, short
from mtevo_jax.report.wording import MAX_LISTED, interval_cells
from mtevo_jax.results.analyses import Analysis
from mtevo_jax.worlds.grid.report.data import JOBS, GridData
from mtevo_jax.worlds.grid.report.schemes import WALKS, schemes_of, walk_starts

# By scheme: the mean autocorrelation of each replicate's walks, with a column for each lag.
Walks = dict[str, pd.DataFrame]


def add_landscape_jobs(data: GridData, jobs: AnalysisJobs) -> None:
    for scheme in schemes_of(data):
        starts, gaps = walk_starts(data, scheme)
        jobs.gaps += gaps
        if walks := list(itertools.islice(itertools.cycle(starts.values()), WALKS)):
            scenarios = [scenario for scenario, _ in walks]
            networks = [network for _, network in walks if network]
            parts = scheme.condition.world, scheme.condition.network
            arguments = *parts, scheme.task, scenarios, networks, jobs.seed(scheme.name)
            path = data.folder.analysis_path("landscape", scheme.name)
            jobs.analyses.append(Analysis(path, f"{JOBS}:landscape", arguments))


def landscape_section(data: GridData) -> Section:
    section, rows, varied = Section("Fitness landscapes"), [], {}
    by_start: dict[str, list[str]] = {}
    if len(data.analysable) < len(data.replayable):
        section.gaps.append(
            "The landscapes, lesions and modules of other networks than threshold ones: those "
            "analyses are made for that kind."
        )
    for scheme in schemes_of(data):
        replicates, _ = walk_starts(data, scheme)
        if not replicates or not (result := data.analysis("landscape", scheme.name)):
            continue
        walks = [(n, walk) for n, walk in zip(itertools.cycle(replicates), result["walks"]) if walk]
        start = "champion" if scheme.stage else "random"
        row: dict[str, Cell] = {
            "Scheme": scheme.name,
            "From": start,
            "Walks": len(result["walks"]),
            "Flat": len(result["walks"]) - len(walks),
        }
        if walks:
            # Walks of one replicate share its scenario and champion, so they count as one.
            each = pd.DataFrame([walk for _, walk in walks], [n for n, _ in walks])
            varied[scheme.name] = means = each.groupby(level=0).mean()
            by_start.setdefault(start, []).append(scheme.name)
            first = mean_estimate(means[0])
            row |= {"Replicates": len(means), "Lag 1": first.value, "SD": float(means[0].std())}
            row |= interval_cells(first)
        else:
            section.gaps.append(
                f"How rugged the landscape of {scheme.name} is: every walk was flat, and a flat "
                "walk has no autocorrelation."
            )
        if published := data.published("autocorrelation", scheme.name):
            row |= {"Paper's lag 1": published[0], "Paper's SD": published[1]}
        rows.append(row)
        steps = result["steps"]
    if not rows:
        return section

    section.blocks.append(
        f"A walk mutates one gene in each of {steps:,} steps, and records quality on the training "
        "scenario of one replicate. It starts from a random network or, for a later stage, from "
        "the champion of the stage before. A high autocorrelation means a smooth landscape. A walk "
        "soon loses what its champion had learnt, so that one fall weighs heavily in its value. "
        "A flat walk has no autocorrelation, and is left out. The walks of one replicate are "
        "averaged first, and SD and intervals are over replicates."
    )
    in_paper = data.note("landscape")
    section.blocks.append(Table("landscape", f"Autocorrelation at lag 1.{in_paper}", rows))
    if varied:
        by_lag: list[dict[str, Cell]] = [
            {"Scheme": name} | {f"Lag {lag}": r for lag, r in enumerate(walks.mean().tolist(), 1)}
            for name, walks in varied.items()
        ]
        caption = f"Mean autocorrelation at each lag, with 95% intervals.{in_paper}"
        section.blocks += [
            Plot("landscape", caption, partial(_draw, data, varied), 2.8 + 0.05 * len(varied)),
            Table("landscape-lags", "The means in that figure.", by_lag),
        ]
        _add_findings(section, varied, list(by_start.values()))
    return section


def _add_findings(section: Section, varied: Walks, groups: list[list[str]]) -> None:
    """Walks from champions begin with a fall, so they are compared only with each other."""
    first = pd.DataFrame({name: walks[0] for name, walks in varied.items()})
    section.findings.append(f"The landscapes' lag-1 autocorrelation is {list_means(first)}.")

    pairs = [pair for group in groups for pair in pairs_to_compare(group)]
    differences = paired_differences(first, pairs)
    if not differences:
        return
    rows = [difference_row(difference) for difference in differences]
    caption = f"Differences at lag 1, between walks with the same kind of start. {PAIRED_CAPTION}"
    section.blocks.append(Table("landscape-tests", caption, rows))
    clear = [difference for difference in differences if difference.direction]
    section.findings += [
        f"The landscape of {d.first} is {'smoother' if d.direction > 0 else 'rougher'} than that "
        f"of {d.second}: in autocorrelation, {describe_size(d)}."
        for d in clear[:MAX_LISTED]
    ]
    if not any(difference.could_be_significant for difference in differences):
        section.gaps.append(f"Which landscape is smoother: {why_undecidable(differences[0])}.")
    elif not clear:
        section.findings.append("Which landscape is smoother is inconclusive in every comparison.")


def _draw(data: GridData, varied: Walks, figure: Figure) -> None:
    axes, legend, marks = figure.subplots(), [], []
    # A condition keeps the colour that it has in the other figures.
    order = list(dict.fromkeys([*data.by_condition, *varied]))
    for number, (name, walks) in enumerate(varied.items()):
        shade = colour(order.index(name))
        lags = np.arange(1, walks.shape[1] + 1) + 0.3 * ((number + 0.5) / len(varied) - 0.5)
        means, lows, highs = mean_bounds(walks.to_numpy().T)
        (line,) = axes.plot(lags, means, "o-", color=shade, markersize=3)
        axes.vlines(lags, lows, highs, color=shade, linewidth=0.8)
        if published := data.published("autocorrelation", name):
            marks += axes.plot(
                0.7, float(published[0]), "D", color=shade, markeredgecolor="black", markersize=4
            )
        legend.append((line, short(name)))
    ticks = {float(lag): str(lag) for lag in range(1, len(lags) + 1)}
    ticks |= {0.7: "Paper,\nlag 1"} if marks else {}
    axes.set_xticks(list(ticks), list(ticks.values()))
    axes.set(xlabel="Lag", ylabel="Autocorrelation")
    legend_below(figure, legend)
