"""Lesions: the paper's Figure 6."""

from functools import partial

import numpy as np
from matplotlib.figure import Figure

from mtevo_jax.core.words import counted
from mtevo_jax.presets.grid_report import paper
from mtevo_jax.presets.grid_report.evidence import Evidence
from mtevo_jax.report.document import Cell, Plot, Section, Table
from mtevo_jax.report.statistics import clustered_correlation
from mtevo_jax.report.style import GREY, colour, panels
from mtevo_jax.report.wording import interval_cells, listed, with_interval

# By the number removed beforehand: for each champion, a (climb, avoid) row for each removal.
Losses = dict[int, list[np.ndarray]]


def damage_section(evidence: Evidence) -> Section:
    section = Section("Lesions")
    found = {c.name: losses for c in evidence.conditions if (losses := _losses(evidence, c.name))}
    if not evidence.replayable:
        return section
    if not found:
        section.gaps.append(
            "What lesions cost the two tasks: that needs champions with hidden neurons that end on "
            "the task both."
        )
        return section

    shown = "joint" if "joint" in found else next(iter(found))
    in_paper = evidence.has_paper and shown == "joint"
    rows = [
        _row(name, before, champions, published=in_paper and name == "joint")
        for name, losses in found.items()
        for before, champions in losses.items()
    ]
    section.blocks += [
        "Each hidden neuron is removed in turn, with its links. A loss is the fall in a part score "
        "of both, on the training scenario. This is repeated after removing 3 and 5 neurons at "
        "random, ten times for each champion. The intervals resample whole champions, and need "
        "five. A robot that runs out of energy loses its climb score too, so the rules alone "
        "couple the two losses.",
        Plot(
            "lesions",
            f"The two losses for each removal from the champions of {shown}."
            + " The paper's Figure 6 is the first panel." * in_paper,
            partial(_draw, found[shown], colour(list(evidence.by_condition).index(shown))),
            2.6,
        ),
        Table("lesions", "Pearson's correlation between the two losses.", rows),
    ]

    correlations = {before: clustered_correlation(c) for before, c in found[shown].items()}
    if (intact := correlations.pop(0)) is None:
        section.gaps.append(
            f"Whether lesions of {shown} hurt both tasks alike: a loss never varies."
        )
        return section
    text = (
        f"When a hidden neuron is removed from a champion of {shown}, the two tasks' losses have a "
        f"correlation of {with_interval(intact, 2)}"
    ) + f"; the paper's is {paper.LESION_CORRELATION[0]}" * in_paper
    if later := [f"{r.value:.2f} with {before}" for before, r in correlations.items() if r]:
        text += f". It is {listed(later)} removed beforehand"
        text += ", where the paper finds it lower" * in_paper
    section.findings.append(f"{text}.")
    return section


def _losses(evidence: Evidence, condition: str) -> Losses:
    losses: Losses = {}
    for champion in evidence.analyses("lesions", condition).values():
        for before, removals in champion.items():
            pairs = np.column_stack([removals["climb_loss"], removals["avoid_loss"]])
            losses.setdefault(int(before), []).append(pairs)
    return losses


def _row(name: str, before: int, champions: list[np.ndarray], published: bool) -> dict[str, Cell]:
    r = clustered_correlation(champions)
    return {
        "Condition": name,
        "Removed before": before,
        "Champions": len(champions),
        "Removals": sum(map(len, champions)),
        **({"r": r.value, **interval_cells(r)} if r else {"Note": "a loss never varies"}),
        "Paper's r": paper.LESION_CORRELATION[before] if published else None,
    }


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
