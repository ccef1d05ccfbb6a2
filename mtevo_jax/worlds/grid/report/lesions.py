"""Lesions: what each hidden neuron is worth to the two tasks."""

from functools import partial

import numpy as np
from matplotlib.figure import Figure

from mtevo_jax.core.formatting import counted
from mtevo_jax.report.contents import AnalysisJobs
from mtevo_jax.report.correlations import clustered_change, clustered_correlation
from mtevo_jax.report.data import champion_of
from mtevo_jax.report.document import Cell, Plot, Section, Table
from mtevo_jax.report.statistics import Estimate, corrected
from mtevo_jax.report.style import GREY, colour, panels
from mtevo_jax.report.verdicts import direction
from mtevo_jax.report.wording import holm_cells, interval_cells, with_interval, with_test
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
        "Each hidden neuron is removed in turn, with its links. A loss is the fall in a part score "
        "of both, on the training scenario. This is repeated after removing 3 and 5 neurons at "
        "random, ten times for each champion. The intervals are over whole champions, and need "
        "five. A robot that runs out of energy loses its climb score too, so the rules alone "
        "couple the two losses.",
        Plot(
            "lesions",
            f"The two losses for each removal from the champions of {shown}."
            + (data.note("lesions") if published else ""),
            partial(_draw, found[shown], colour(list(data.by_condition).index(shown))),
            2.6,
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
        f"When a hidden neuron is removed from a champion of {shown}, the two tasks' losses have a "
        f"correlation of {with_interval(intact)}"
    ) + (f"; the paper's is {published[0]}." if published else ".")
    for before, change in changes[shown].items():
        outcome = {1: "it rises:", -1: "it falls:", 0: "its change is inconclusive:"}
        text += (
            f" With {counted(before, 'neuron')} removed beforehand, {outcome[direction(change)]} "
            f"{with_test(change)}."
        )
    if published and changes[shown]:
        text += " The paper finds that it falls."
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


def _draw(losses: Losses, shade: str, figure: Figure) -> None:
    every = panels(figure, len(losses), sharex=True, sharey=True)
    for axes, (before, champions) in zip(every, losses.items(), strict=True):
        points, r = np.concatenate(champions), clustered_correlation(champions)
        axes.axhline(0, color=GREY, linewidth=0.5)
        axes.axvline(0, color=GREY, linewidth=0.5)
        many = len(points) > 500
        axes.scatter(
            points[:, 0],
            points[:, 1],
            s=7,
            color=shade,
            alpha=0.25 if many else 0.6,
            linewidths=0,
            rasterized=many,
        )
        title = (
            f"{counted(before, 'neuron')} removed before" if before else "From the whole network"
        )
        axes.set(title=title + (f"\nr = {r.value:.2f}" if r else "\n"), xlabel="Loss in climb")
    every[0].set_ylabel("Loss in avoid")
