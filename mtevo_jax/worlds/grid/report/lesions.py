"""Lesions: what each hidden neuron is worth to the two tasks."""

from functools import partial
from typing import Any

import numpy as np

from mtevo_jax.core.formatting import counted
from mtevo_jax.report.contents import AnalysisJobs
from mtevo_jax.report.correlations import clustered_change, clustered_correlation
from mtevo_jax.report.data import champion_of
from mtevo_jax.report.document import Cell, Plot, Section, Table
from mtevo_jax.report.figure import ReportFigure
from mtevo_jax.report.statistics import Estimate, corrected
from mtevo_jax.report.style import GREY
from mtevo_jax.report.verdicts import direction
from mtevo_jax.report.wording import holm_cells, interval_cells, listed, with_interval, with_test
from mtevo_jax.worlds.grid.report.data import JOBS, GridData, final_task, hidden_in_champions

# By the number removed beforehand: for each champion, a (climb, avoid) row for each removal.
Losses = dict[int, list[np.ndarray]]


def add_lesion_jobs(data: GridData, jobs: AnalysisJobs) -> None:
    for condition in data.analysable:
        if final_task(condition) == "both" and hidden_in_champions(condition):
            for run in jobs.first_runs(condition.name):
                with jobs.noting(champion_of(run)):
                    network, scenario = data.network(run), data.scenario(run)
                    scenario.check_suits("both")
                    seed = jobs.seed(condition.name, run.replicate)
                    jobs.add("lesions", run, f"{JOBS}:lesions", network, scenario, seed)


def lesions_section(data: GridData) -> Section:
    section = Section("Lesions")
    found = {c.name: losses for c in data.conditions if (losses := _losses(data, c.name))}
    if not data.analysable:
        return section
    if not found:
        section.gaps.append(
            "What lesions cost the two tasks: that needs champions with hidden neurons that end on "
            "the task both."
        )
        return section

    if cycling := [c.name for c in data.analysable if c.stages[-1].cycle and c.name not in found]:
        section.gaps.append(
            f"What lesions cost the champions of {listed(cycling)}: they end on one task of a "
            "cycle, and not on the task both."
        )
    section.method = (
        "Each hidden neuron of a champion was removed in turn, and the losses on the two tasks "
        "were correlated, with a jackknife interval over champions."
    )
    shown = "joint" if "joint" in found else next(iter(found))
    published = data.published("lesion correlations", shown) or {}
    changes = {name: _changes(losses) for name, losses in found.items()}
    rows = [
        _row(
            name,
            before,
            champions,
            changes[name].get(before),
            (data.published("lesion correlations", name) or {}).get(before),
        )
        for name, losses in found.items()
        for before, champions in losses.items()
    ]
    section.blocks += [
        "Each hidden neuron is removed in turn, with its links, and the champion is scored again "
        "on its training scenario. The losses are the falls in the climb and avoid parts of its "
        "quality. This is repeated, ten times over, in champions that have first lost 3 or 5 other "
        "neurons at random. An interval needs five champions. A robot that runs out of energy "
        "also loses its climb score, so some correlation comes from the rules alone.",
        Plot(
            "lesions",
            f"What each removal from the champions of {shown} costs the two tasks. Removals that "
            "change neither score are counted above each panel, and not drawn. A larger dot stands "
            "for several with the same losses. The panels have their own scales."
            + (data.note("lesions") if published else ""),
            partial(_draw, found[shown], data.colour_of(shown)),
        ),
        Table(
            "lesions",
            "Pearson's correlation between the two losses, and its change from the whole "
            "network's, with Holm's correction for each condition.",
            rows,
        ),
    ]

    if (intact := clustered_correlation(found[shown][0])) is None:
        section.gaps.append(
            f"Whether lesions of {shown} hurt both tasks alike: a loss never varies."
        )
        return section
    text = (
        f"When a hidden neuron is removed from a champion of {shown}, the losses in climb and in "
        f"avoid have a correlation of {with_interval(intact)}"
    ) + (f"; the paper's is {published[0]}." if published else ".")
    for before, change in changes[shown].items():
        outcome = {1: "is higher", -1: "is lower", 0: "is not shown to differ"}[direction(change)]
        text += (
            f" In champions that have already lost {counted(before, 'hidden neuron')}, that "
            f"correlation {outcome}: the change is {with_test(change)}."
        )
    if published and changes[shown]:
        text += " The paper finds it lower in such champions than in whole ones."
    section.findings.append(text)
    return section


def _changes(losses: Losses) -> dict[int, Estimate]:
    """By the number removed beforehand: how the correlation differs from the whole network's."""
    tests = {n: clustered_change(losses[0], champions) for n, champions in losses.items() if n}
    return corrected({before: test for before, test in tests.items() if test})


def _losses(data: GridData, condition: str) -> Losses:
    losses: Losses = {}
    for champion in data.analyses("lesions", condition).values():
        for before, removals in champion.items():
            pairs = np.column_stack([removals["climb_loss"], removals["avoid_loss"]])
            losses.setdefault(int(before), []).append(pairs)
    return losses


def _row(
    name: str,
    before: int,
    champions: list[np.ndarray],
    change: Estimate | None,
    published: str | None,
) -> dict[str, Cell]:
    r = clustered_correlation(champions)
    row: dict[str, Cell] = {
        "Condition": name,
        "Removed before": before,
        "Champions": len(champions),
        "Removals": sum(map(len, champions)),
        **({"r": r.value, **interval_cells(r)} if r else {"Note": "a loss never varies"}),
        "Paper's r": published,
    }
    return row | {"Change": change.value if change else None} | holm_cells(change)


def _draw(losses: Losses, shade: str, figure: ReportFigure) -> None:
    every = figure.panels(len(losses), height=1.7, min_width=2, beside=0.2)
    for axes, (before, champions) in zip(every, losses.items(), strict=True):
        points, r = np.concatenate(champions), clustered_correlation(champions)
        harmful = points[points.any(axis=1)]
        places, counts = np.unique(harmful, axis=0, return_counts=True)
        axes.axhline(0, color=GREY, linewidth=0.5)
        axes.axvline(0, color=GREY, linewidth=0.5)
        many = len(places) > 500
        dots: dict[str, Any] = {"alpha": 0.3 if many else 0.6, "linewidths": 0, "rasterized": many}
        axes.scatter(places[:, 0], places[:, 1], s=9 * np.sqrt(counts), color=shade, **dots)
        title = f"After losing {counted(before, 'neuron')}" if before else "Whole networks"
        title += f"\nr = {r.value:.2f}" if r else ""
        title += f"\nNo change in {len(points) - len(harmful):,} of {len(points):,}"
        axes.set(title=title, xlabel="Loss in climb")
    figure.label_left("Loss in avoid")
