"""The trade-off between part scores: fronts, their hypervolume, and the weighted champions."""

import itertools
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from matplotlib.lines import Line2D

from mtevo_jax.core.formatting import counted
from mtevo_jax.core.pareto import hypervolume
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.inputs.files import read_json
from mtevo_jax.inputs.model import Model
from mtevo_jax.inputs.validation import validate
from mtevo_jax.report.comparisons import describe_size, to_settle, why_undecidable
from mtevo_jax.report.data import ReportData, differing_keys
from mtevo_jax.report.document import Cell, Plot, Section, Table
from mtevo_jax.report.figure import ReportFigure
from mtevo_jax.report.labels import short_names
from mtevo_jax.report.paired import paired_differences
from mtevo_jax.report.plots import drawable
from mtevo_jax.report.statistics import mean_estimate
from mtevo_jax.report.wording import interval_cells, listed, with_interval

REPLICATES_DRAWN = 6
MAX_READ = 100  # of a condition's fronts
WEIGHTS = {"task_weights", "mixes"}
CHAMPIONS = "the other champions together"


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
    # Of the other conditions, by replicate and condition. One with no valid score is all NaN.
    champions: pd.DataFrame
    reference: dict[str, float]
    alike: set[str]  # the conditions with the champions' task, arena and reference


def front_section(data: ReportData) -> Section:
    section, data = Section("The trade-off"), data.featured
    fronts = _read_fronts(data, section) if "front" in data.runs else {}
    every = [front for some in fronts.values() for front in some.values()]
    if not every or len(reference := every[0].reference) < 2:
        return section

    first = next(iter(fronts))
    elsewhere = {n for n, some in fronts.items() for f in some.values() if f.reference != reference}
    alike = _scored_like(data, first) - elsewhere
    if apart := [name for name in data.by_condition if name not in alike]:
        section.gaps.append(
            f"How the fronts of {first} compare with {listed(apart)}: their tasks, arenas or "
            "reference points differ."
        )
    # Foraging's champions have no part scores.
    has_parts = all(f"train_{part}" in data.runs for part in reference)
    runs = data.runs[data.runs.front.isna() & data.runs.condition.isin(alike) & has_parts]
    others = runs.set_index(["replicate", "condition"])
    scores = others.reindex(columns=[f"train_{part}" for part in reference]).astype(float)
    scores.loc[others[data.champion_column].isna()] = np.nan
    found = TradeOff(
        {n: some for n, some in fronts.items() if n not in elsewhere}, scores, reference, alike
    )

    origin = ", ".join(f"{part} {value:g}" for part, value in reference.items())
    section.blocks += [
        "A front is the members of a run's last population that no other beats on every part "
        f"score. Its hypervolume is the volume that it dominates above {origin}.",
        Plot(
            "front",
            "The first replicates' fronts, with any other conditions' champions as diamonds. All "
            "are scores in training.",
            partial(_draw, data, found),
        ),
        Table("hypervolume", "Means over runs, with 95% intervals.", _rows(found, section)),
    ]
    return section


def _read_fronts(data: ReportData, section: Section) -> dict[str, dict[int, Front]]:
    fronts: dict[str, dict[int, Front]] = {}
    runs = data.runs.dropna(subset="front").groupby("condition").head(MAX_READ)
    for _, run in runs.iterrows():
        try:
            front = data.load(Front, run, "front")
        except InputError as error:
            section.gaps.append(data.unreadable(f"A front of {run.condition}", error))
            continue
        # Version 0.2.0 stored invalid members too. If even the champion is invalid, all are.
        if pd.isna(run[data.champion_column]):
            front = front.model_copy(update={"members": []})
        fronts.setdefault(run.condition, {})[run.replicate] = front
    return fronts


def _scored_like(data: ReportData, first: str) -> set[str]:
    """The conditions whose part scores mean the same as its own, however they weigh them."""
    scorings = {c.name: data.scoring(c, data.criterion) for c in data.conditions}
    return {
        name
        for name, scoring in scorings.items()
        if set(differing_keys([scorings[first], scoring])) <= WEIGHTS
    }


def _rows(found: TradeOff, section: Section) -> list[dict[str, Cell]]:
    origin = list(found.reference.values())
    sets = {name: {n: one.points for n, one in some.items()} for name, some in found.fronts.items()}
    champions = {
        n: some.dropna().to_numpy() for n, some in found.champions.groupby(level="replicate")
    }

    def volumes(points: dict[int, np.ndarray]) -> pd.Series:
        return pd.Series({n: hypervolume(one, origin) for n, one in points.items()}, dtype=float)

    def row(name: str, points: dict[int, np.ndarray]) -> dict[str, Cell]:
        mean, size = mean_estimate(volumes(points)), np.mean([len(p) for p in points.values()])
        cells: dict[str, Cell] = {"Points of": name, "Runs": len(points), "Points": f"{size:.1f}"}
        return cells | {"Hypervolume": mean.value} | interval_cells(mean)

    # No condition can have an empty name, so it stands for the champions.
    table = pd.DataFrame({name: volumes(p) for name, p in (sets | {"": champions}).items()})
    pairs = [(name, "") for name in sets if name in found.alike]
    differences = {lead.first: lead for lead in paired_differences(table, pairs)}
    count = found.champions.index.get_level_values("condition").nunique()
    rivals = f"the champions of {counted(count, 'other condition')} taken together"
    for name, points in sets.items():
        volume = with_interval(mean_estimate(volumes(points)))
        text = f"The fronts of {name} have a hypervolume of {volume}."
        if empty := sum(len(one) == 0 for one in points.values()):
            text += f" That counts as 0 the {counted(empty, 'run')} with no valid member."
        if (lead := differences.get(name)) and lead.could_be_significant:
            outcome = {
                1: "They are ahead of",
                -1: "They are behind",
                0: "The test is inconclusive against",
            }
            text += f" {outcome[lead.direction]} {rivals}: {describe_size(lead)}.{to_settle(lead)}"
        elif lead:
            section.gaps.append(
                f"Whether the fronts of {name} differ from {rivals}: {why_undecidable(lead)}."
            )
        section.findings.append(text)
    rows = [row(name, points) for name, points in sets.items()]
    return rows + ([row(CHAMPIONS, champions)] if champions else [])


def _views(found: TradeOff) -> list[tuple[int, tuple[int, int]]]:
    replicates = sorted({n for some in found.fronts.values() for n in some})
    pairs = itertools.combinations(range(len(found.reference)), 2)
    return list(itertools.islice(itertools.product(replicates, pairs), REPLICATES_DRAWN))


def _draw(data: ReportData, found: TradeOff, figure: ReportFigure) -> None:
    parts, views = list(found.reference), _views(found)
    others = found.champions.index.get_level_values("condition").unique()
    shades = {name: data.colour_of(name) for name in [*found.fronts, *others]}
    labels = short_names(list(shades))
    flat = len(parts) == 2
    every = figure.panels(
        len(views), height=1.9, aspect=1, min_width=1.35 if flat else 1.9, sharex=flat, sharey=flat
    )
    for axes, (replicate, (across, up)) in zip(every, views, strict=True):
        for name, some in found.fronts.items():
            if replicate in some:
                x, y = drawable(some[replicate].points[:, [across, up]].T)
                style = ".-" if flat else "."
                axes.plot(x, y, style, color=shades[name], drawstyle="steps-pre", linewidth=0.8)
        for (n, name), scores in found.champions.iterrows():
            if n == replicate:
                axes.plot(
                    *drawable(scores.iloc[[across, up]]), "D", color=shades[name], markersize=4
                )
        axes.set(title=f"Replicate {replicate}", xlabel=parts[across])
        if not flat:
            axes.set_ylabel(parts[up])
    if flat:
        figure.label_left(parts[1])
    marks = [
        (
            Line2D([], [], color=shade, marker="." if name in found.fronts else "D", ls=""),
            labels[name],
        )
        for name, shade in shades.items()
    ]
    figure.legend_below(marks)
