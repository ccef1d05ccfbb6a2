"""How rugged the landscapes are: the autocorrelation of quality along random walks."""

import itertools
from functools import partial

import numpy as np
import pandas as pd
from matplotlib import colormaps

from mtevo_jax.report.comparisons import (
    PAIRED_CAPTION,
    describe_size,
    difference_row,
    to_settle,
    why_undecidable,
)
from mtevo_jax.report.contents import AnalysisJobs
from mtevo_jax.report.document import Cell, Plot, Section, Table
from mtevo_jax.report.figure import ReportFigure
from mtevo_jax.report.labels import short_names
from mtevo_jax.report.means import list_means
from mtevo_jax.report.paired import Difference, paired_differences, pairs_to_compare
from mtevo_jax.report.plots import draw_estimate, draw_published
from mtevo_jax.report.statistics import mean_estimate
from mtevo_jax.report.wording import MAX_LISTED, interval_cells, listed
from mtevo_jax.results.analyses import Analysis
from mtevo_jax.worlds.grid.report.data import JOBS, GridData
from mtevo_jax.worlds.grid.report.schemes import WALKS, has_own_landscape, schemes_of, walk_starts

# By scheme: the mean autocorrelation of each replicate's walks, with a column for each lag.
Walks = dict[str, pd.DataFrame]
STARTS = {"random": "random networks", "champion": "an earlier stage's champions"}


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
    if others := [c.name for c in data.analysable if not has_own_landscape(c)]:
        section.gaps.append(
            f"The landscape of {listed(others)}: a walk needs a single task, and starts from a "
            "random network or an earlier stage's champion, so it suits no cycle or seeded run."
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
        f"A walk mutates one gene in each of {steps:,} steps, with no selection, and records "
        "quality on one replicate's training scenario. The higher the autocorrelation of that "
        "record, the smoother the landscape. A walk starts from a random network or, for a later "
        "stage, from the champion of the stage before. From a champion, the value is not a measure "
        "of ruggedness: it mostly reflects one long fall, as the walk undoes what was learnt. So "
        "only walks with the same kind of start are compared. A walk whose quality never changes "
        "is left out. SD and intervals are over replicates, whose walks are averaged first."
    )
    section.method = (
        f"Landscapes were measured by the autocorrelation of quality along {WALKS} random walks of "
        f"{steps:,} single mutations."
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
            Plot("landscape", caption, partial(_draw, data, varied, by_start)),
            Table("landscape-lags", "The means in that figure.", by_lag),
        ]
        _add_findings(section, varied, by_start)
    return section


def _add_findings(section: Section, varied: Walks, by_start: dict[str, list[str]]) -> None:
    """Walks from champions begin with a fall, so they are compared only with each other."""
    first = pd.DataFrame({name: walks[0] for name, walks in varied.items()})
    for start, names in by_start.items():
        section.findings.append(
            f"Along walks from {STARTS[start]}, the autocorrelation of quality at lag 1 is "
            f"{list_means(first[names])}."
        )

    pairs = [pair for group in by_start.values() for pair in pairs_to_compare(group)]
    differences = paired_differences(first, pairs)
    if not differences:
        return
    rows = [difference_row(difference) for difference in differences]
    caption = f"Differences at lag 1, between walks with the same kind of start. {PAIRED_CAPTION}"
    section.blocks.append(Table("landscape-tests", caption, rows))
    clear = [difference for difference in differences if difference.direction]
    section.findings += [
        _describe(d, d.first in by_start.get("random", ())) for d in clear[:MAX_LISTED]
    ]
    if not any(difference.could_be_significant for difference in differences):
        section.gaps.append(f"Which landscape is smoother: {why_undecidable(differences[0])}.")
    elif not clear:
        tested = [d for d in differences if d.test and d.could_be_significant]
        nearest = min(tested, key=lambda d: d.test.p if d.test else 1.0)
        section.findings.append(
            "Which landscape is smoother is inconclusive in every comparison. The nearest to a "
            f"result is {nearest.first} minus {nearest.second}: {describe_size(nearest)}."
            + to_settle(nearest)
        )


def _describe(difference: Difference, is_from_random: bool) -> str:
    first, second, is_higher = difference.first, difference.second, difference.direction > 0
    if is_from_random:
        return (
            f"The landscape of {first} is {'smoother' if is_higher else 'rougher'} than that of "
            f"{second}: in autocorrelation, {describe_size(difference)}."
        )
    return (
        f"Walks from the earlier champions of {first} have a {'higher' if is_higher else 'lower'} "
        f"autocorrelation than those of {second}: {describe_size(difference)}."
    )


def _draw(
    data: GridData, varied: Walks, by_start: dict[str, list[str]], figure: ReportFigure
) -> None:
    """Each scheme has a row, in which its lags lie one below another."""
    labels, legend = short_names(list(varied)), {}
    rows = [[labels[name] for name in names] for names in by_start.values()]
    every = figure.row_panels(rows, 0.6)
    for axes, (start, names) in zip(every, by_start.items(), strict=True):
        for row, name in enumerate(names):
            if published := data.published("autocorrelation", name):
                legend["The paper's, at lag 1"] = draw_published(axes, row, float(published[0]))
            for lag, share in enumerate(np.linspace(0, 1, varied[name].shape[1])):
                estimate, shade = (
                    mean_estimate(varied[name][lag]),
                    colormaps["viridis"](0.8 * share),
                )
                mark = draw_estimate(axes, row - 0.17 + 0.5 * share, estimate, shade)
                legend[f"Lag {lag + 1}"] = mark
        axes.set(title=f"From {STARTS[start]}", xlabel="Autocorrelation")
    figure.legend_below([(legend[label], label) for label in sorted(legend)])
