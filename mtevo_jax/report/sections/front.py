"""The trade-off between part scores: fronts, their hypervolume, and the weighted champions."""

import itertools
from typing import Any

import numpy as np
import pandas as pd

from mtevo_jax.core.formatting import counted
from mtevo_jax.core.pareto import hypervolume
from mtevo_jax.inputs.model import Model
from mtevo_jax.report.comparisons import conclude, paired_differences
from mtevo_jax.report.data import ReportData, differing_keys
from mtevo_jax.report.document import Section, listed, with_interval
from mtevo_jax.report.figures import ReportFigure, short_names
from mtevo_jax.report.plots import drawable
from mtevo_jax.report.statistics import mean_estimate

REPLICATES_DRAWN = 6
MAX_READ = 100  # of a condition's fronts
WEIGHTS = {"task_weights", "mixes"}
CHAMPIONS = "the other champions together"
# By condition and replicate: a row of part scores for each member of a front, or for a champion.
Points = dict[str, dict[int, np.ndarray]]


class Member(Model):
    scores: dict[str, float]
    genome: Any


class Front(Model):
    reference: dict[str, float]
    members: list[Member]

    @property
    def points(self) -> np.ndarray:
        rows = [[m.scores.get(part, np.nan) for part in self.reference] for m in self.members]
        return np.reshape(rows, (-1, len(self.reference)))


def front_section(data: ReportData) -> Section:
    section, data, fronts = Section("The trade-off"), data.featured, {}
    runs = data.runs.assign(front=data.runs.get("front"))
    # Version 0.2.0 stored invalid members too. If even the champion is invalid, all are.
    runs["is_valid"] = runs[data.study.conditions[0].measures.headline[0]].notna()
    for _, run in runs.dropna(subset="front").groupby("condition").head(MAX_READ).iterrows():
        with data.examining(f"A front of {run.condition}"):
            fronts[run.condition, run.replicate] = data.load(Front, run, "front"), run.is_valid
    if not fronts or len(reference := next(iter(fronts.values()))[0].reference) < 2:
        return section
    section.leads = not data.study.report.primary
    first, scorings = next(iter(fronts))[0], data.criterion.scorings
    elsewhere = {name for (name, _), (front, _) in fronts.items() if front.reference != reference}
    # Part scores mean the same in conditions that differ only in how they weigh them.
    alike = {n for n in scorings if {*differing_keys([scorings[first], scorings[n]])} <= WEIGHTS}
    if apart := [name for name in data.conditions if name not in alike - elsewhere]:
        why = "their tasks, arenas or reference points differ"
        section.gap(f"How the fronts of {first} compare with {listed(apart)}", why)
    points: Points = {}
    for (name, replicate), (front, is_valid) in fronts.items():
        if name not in elsewhere:
            points.setdefault(name, {})[replicate] = front.points if is_valid else front.points[:0]
    champions: Points = {}
    if {*(parts := [f"train_{part}" for part in reference])} <= {*runs}:
        for _, run in runs[runs.front.isna() & ~runs.condition.isin(apart)].iterrows():
            scores = run[parts].to_numpy(float)[None]
            is_valid = run.is_valid and np.isfinite(scores).all()
            own = champions.setdefault(run.condition, {})
            own[run.replicate] = scores if is_valid else scores[:0]
    origin = ", ".join(f"{part} {value:g}" for part, value in reference.items())
    caption = "The first replicates' fronts in training. Diamonds are other conditions' champions."
    section.say(
        "A front is the members of a run's last population that no other beats on every part "
        f"score. Its hypervolume is the volume that it dominates above {origin}."
    )
    section.plot("front", caption, _draw, data, points, champions, list(reference))
    _add_volumes(section, points, champions, list(reference.values()), apart)
    return section


def _add_volumes(
    section: Section, fronts: Points, champions: Points, origin: list[float], apart: list[str]
) -> None:
    replicates = sorted({n for own in champions.values() for n in own})
    pooled = {n: np.vstack([own[n] for own in champions.values() if n in own]) for n in replicates}
    volumes, rows = {}, []
    for name, points in (fronts | ({CHAMPIONS: pooled} if pooled else {})).items():
        volumes[name] = pd.Series({n: hypervolume(own, origin) for n, own in points.items()})
        mean, sizes = mean_estimate(volumes[name]), [len(own) for own in points.values()]
        row = {"Points of": name, "Runs": len(points), "Points": f"{np.mean(sizes):.1f}"}
        rows.append(row | {"Hypervolume": mean.value} | mean.cells)
        if name in fronts:
            text = f"The fronts of {name} have a hypervolume of {with_interval(mean)}."
            if empty := sizes.count(0):
                text += f" That counts as 0 the {counted(empty, 'run')} with no valid member."
            section.findings.append(text)
    pairs = [(name, CHAMPIONS) for name in fronts if pooled and name not in apart]
    family = paired_differences(pd.DataFrame(volumes), pairs)
    section.answer += section.findings[:1] + conclude(section, "hypervolume", family)
    section.table("hypervolume", "Means over runs, with 95% intervals.", rows)


def _draw(
    data: ReportData, fronts: Points, champions: Points, parts: list[str], figure: ReportFigure
) -> None:
    replicates = sorted({n for own in fronts.values() for n in own})
    pairs, flat = itertools.combinations(range(len(parts)), 2), len(parts) == 2
    views = list(itertools.islice(itertools.product(replicates, pairs), REPLICATES_DRAWN))
    width, sharing = 1.35 if flat else 1.9, {"sharex": flat, "sharey": flat}
    every = figure.panels(len(views), height=1.9, aspect=1, min_width=width, **sharing)
    labels = short_names(fronts | champions)
    for axes, (replicate, (across, up)) in zip(every, views, strict=True):
        for name, points in (fronts | champions).items():
            x, y = drawable(points.get(replicate, np.empty((0, len(parts))))[:, [across, up]].T)
            style = "D" if name in champions else ".-" if flat else "."
            (line,) = axes.step(x, y, style, color=data.colour_of(name), ms=4, linewidth=0.8)
            figure.key[labels[name]] = line
        axes.set(title=f"Replicate {replicate}", xlabel=parts[across])
        axes.set_ylabel("" if flat else parts[up])
    if flat:
        figure.label_left(parts[1])
