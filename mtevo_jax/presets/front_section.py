"""The trade-off between part scores: fronts, their hypervolume, and the weighted champions."""

import itertools
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from mtevo_jax.core.pareto import hypervolume
from mtevo_jax.core.words import counted
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.inputs.files import read_json
from mtevo_jax.inputs.model import Model
from mtevo_jax.inputs.validation import validate
from mtevo_jax.presets.evidence import FolderEvidence
from mtevo_jax.report.document import Cell, Plot, Section, Table
from mtevo_jax.report.statistics import mean_estimate
from mtevo_jax.report.style import colour, legend_below, panels, short
from mtevo_jax.report.wording import interval_cells, with_interval

REPLICATES_DRAWN = 6
MOST_READ = 100  # of a condition's fronts


class Member(Model):
    scores: dict[str, float]
    genome: Any


class Front(Model):
    reference: dict[str, float]
    members: list[Member]

    @classmethod
    def load(cls, path: Path) -> Self:
        return validate(cls, read_json(path), str(path))

    @property
    def points(self) -> np.ndarray:
        rows = [[one.scores.get(part, np.nan) for part in self.reference] for one in self.members]
        return np.reshape(rows, (-1, len(self.reference)))


@dataclass(frozen=True)
class TradeOff:
    fronts: dict[str, dict[int, Front]]  # by condition and replicate
    champions: pd.DataFrame  # of the other conditions, by replicate and condition
    reference: dict[str, float]


def front_section(evidence: FolderEvidence) -> Section:
    section, evidence = Section("The trade-off"), evidence.featured
    if "front" not in evidence.runs:
        return section
    fronts: dict[str, dict[int, Front]] = {}
    for _, run in (
        evidence.runs.dropna(subset="front").groupby("condition").head(MOST_READ).iterrows()
    ):
        try:
            fronts.setdefault(run.condition, {})[run.replicate] = evidence.load(Front, run, "front")
        except InputError as error:
            section.gaps.append(evidence.unreadable(f"A front of {run.condition}", error))
    every = [front for some in fronts.values() for front in some.values()]
    if not every or len(reference := every[0].reference) < 2:
        return section
    fronts = {
        name: alike
        for name, some in fronts.items()
        if (alike := {n: front for n, front in some.items() if front.reference == reference})
    }
    others = evidence.runs[evidence.runs.front.isna()].set_index(["replicate", "condition"])
    scores = others.reindex(columns=[f"train_{part}" for part in reference])
    found = TradeOff(fronts, scores.astype(float).dropna(), reference)

    origin = ", ".join(f"{part} {value:g}" for part, value in reference.items())
    section.blocks += [
        "A front is the members of a run's last population that no other beats on every part "
        f"score. Its hypervolume is the volume that it dominates above {origin}.",
        Plot(
            "front",
            "The first replicates' fronts, with the other conditions' champions as diamonds. All "
            "are scores in training.",
            partial(_draw, found),
            0.8 + 2.1 * -(-len(_views(found)) // 3),
        ),
        Table("hypervolume", "Means over runs, with 95% intervals.", _rows(found, section)),
    ]
    return section


def _rows(found: TradeOff, section: Section) -> list[dict[str, Cell]]:
    origin = list(found.reference.values())
    sets = {name: {n: one.points for n, one in some.items()} for name, some in found.fronts.items()}
    champions = {n: some.to_numpy() for n, some in found.champions.groupby(level="replicate")}

    def volumes(points: dict[int, np.ndarray]) -> pd.Series:
        return pd.Series({n: hypervolume(one, origin) for n, one in points.items()}, dtype=float)

    def row(name: str, points: dict[int, np.ndarray]) -> dict[str, Cell]:
        mean, size = mean_estimate(volumes(points)), np.mean([len(p) for p in points.values()])
        cells: dict[str, Cell] = {"Points of": name, "Runs": len(points), "Points": f"{size:.1f}"}
        return cells | {"Hypervolume": mean.value} | interval_cells(mean)

    for name, points in sets.items():
        volume = with_interval(mean_estimate(volumes(points)))
        text = f"The fronts of {name} have a hypervolume of {volume}."
        if len(gaps := (volumes(points) - volumes(champions)).dropna()):
            count = found.champions.index.get_level_values("condition").nunique()
            text += (
                f" Against the champions of {counted(count, 'other condition')} taken together, "
                f"the difference is {with_interval(mean_estimate(gaps), sign='+')}."
            )
        section.findings.append(text)
    rows = [row(name, points) for name, points in sets.items()]
    return rows + ([row("the other champions together", champions)] if champions else [])


def _views(found: TradeOff) -> list[tuple[int, tuple[int, int]]]:
    replicates = sorted({n for some in found.fronts.values() for n in some})
    pairs = itertools.combinations(range(len(found.reference)), 2)
    return list(itertools.islice(itertools.product(replicates, pairs), REPLICATES_DRAWN))


def _draw(found: TradeOff, figure: Figure) -> None:
    parts, views = list(found.reference), _views(found)
    others = found.champions.index.get_level_values("condition").unique()
    shades = {name: colour(n) for n, name in enumerate([*found.fronts, *others])}
    flat = len(parts) == 2
    every = panels(figure, len(views), 3, sharex=flat, sharey=flat)
    for axes, (replicate, (across, up)) in zip(every, views, strict=True):
        for name, some in found.fronts.items():
            if replicate in some:
                x, y = some[replicate].points[:, [across, up]].T
                style = ".-" if flat else "."
                axes.plot(x, y, style, color=shades[name], drawstyle="steps-pre", linewidth=0.8)
        for (n, name), scores in found.champions.iterrows():
            if n == replicate:
                axes.plot(*scores.iloc[[across, up]], "D", color=shades[name], markersize=4)
        axes.set(title=f"Replicate {replicate}", xlabel=parts[across], ylabel=parts[up])
    marks = [
        (
            Line2D([], [], color=shade, marker="." if name in found.fronts else "D", ls=""),
            short(name),
        )
        for name, shade in shades.items()
    ]
    legend_below(figure, marks)
