"""Learning curves, the time to reach a level, and how species and genomes grow."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from mtevo_jax.core.words import counted
from mtevo_jax.presets.forage_report.evidence import Evidence
from mtevo_jax.presets.forage_study import ForageCondition
from mtevo_jax.report.document import Cell, Plot, Section, Table
from mtevo_jax.report.statistics import MOST_FOR_ALL_PAIRS, mean_bounds, mean_estimate
from mtevo_jax.report.style import colour, legend_below, panels, short
from mtevo_jax.report.wording import interval_cells, listed, with_interval
from mtevo_jax.results.curves import first_reaching, read_histories

SCORES = {"best": "Best of the generation", "mean": "Population mean"}
SIZES = {"species": "Species on a robot", "hidden_nodes": "Hidden nodes", "links": "Enabled links"}
POINTS = 201
SHARE_OF_MEDIAN = 0.75


@dataclass(frozen=True)
class Learning:
    """One condition's runs. The stages are laid end to end."""

    generations: np.ndarray
    curves: dict[str, np.ndarray]  # by run and generation
    reached: np.ndarray  # the generation in which each run first reached the level, or infinity

    @property
    def time_taken(self) -> float:
        """A run that never reached the level counts as one generation longer than it ran."""
        return float(np.minimum(self.reached, self.generations[-1] + 1).mean())


def learning_section(evidence: Evidence) -> Section:
    section = Section("Learning")
    level = max(math.ceil(SHARE_OF_MEDIAN * evidence.runs.best.fillna(0).median()), 1)
    read = {c.name: found for c in evidence.conditions if (found := _read(evidence, c, level))}
    if unread := len(evidence.runs) - sum(len(one.reached) for one in read.values()):
        section.gaps.append(
            f"How {counted(unread, 'run')} learnt: the history is missing or damaged."
        )
    groups = {
        label: some
        for label, names in _groups(evidence).items()
        if (some := [read[n] for n in names if n in read])
    }
    if not groups:
        return section

    band = "means over runs, with 95% intervals"
    section.blocks += [
        Plot("learning", f"Pucks in each generation: {band}.", partial(_draw, groups, SCORES)),
        Table(
            "learning",
            f"Generations until a controller first scores {level}, which is three quarters of the "
            "median run's final best. There is no median unless most runs get there.",
            [_row(label, group) for label, group in groups.items()],
        ),
    ]
    if rows := _savings(evidence, read, level, section):
        caption = (
            "The change in mean generations to that level, against the same condition's fresh "
            "one-robot runs. A run that never gets there counts its whole length."
        )
        section.blocks.append(Table("learning-speed", caption, rows))
    section.blocks.append(
        Plot(
            "growth",
            f"Species, and the population's mean genome: {band}.",
            partial(_draw, groups, SIZES),
            2.5,
        )
    )
    return section


def _read(evidence: Evidence, condition: ForageCondition, level: int) -> Learning | None:
    lengths = [stage.generations for stage in condition.stages]
    rows = sum(lengths) + len(lengths)
    kept = np.unique(np.linspace(0, rows - 1, POINTS).round().astype(int))
    replicates = evidence.by_condition[condition.name].replicate.tolist()
    runs = [
        (
            {name: column[kept] for name, column in history.items()},
            first_reaching(history["best"], level),
        )
        for history in read_histories(
            evidence.folder, condition.name, replicates, [*SCORES, *SIZES], lengths
        )
    ]
    if not runs:
        return None
    curves = {name: np.array([run[name] for run, _ in runs], float) for name in (*SCORES, *SIZES)}
    return Learning(kept, curves, np.array([reached for _, reached in runs]))


def _groups(evidence: Evidence) -> dict[str, list[str]]:
    """By number of robots; else each condition alone; or, of many, thirds of the ranking."""
    if evidence.followed:
        return {counted(n, "robot"): list(later.values()) for n, later in evidence.followed.items()}
    if len(evidence.conditions) <= MOST_FOR_ALL_PAIRS:
        return {name: [name] for name in evidence.by_condition}
    ranks = evidence.ranks("best")
    thirds = filter(len, np.array_split(ranks.index, 3))
    return {f"ranks {ranks[part[0]]} to {ranks[part[-1]]}": list(part) for part in thirds}


def _row(label: str, group: list[Learning]) -> dict[str, Cell]:
    reached = np.concatenate([one.reached for one in group])
    median = float(np.median(reached))
    return {
        "Runs of": label,
        "Runs": len(reached),
        "Got there": int(np.isfinite(reached).sum()),
        "Median generation": f"{median:g}" if math.isfinite(median) else None,
    }


def _savings(
    evidence: Evidence, read: dict[str, Learning], level: int, section: Section
) -> list[dict[str, Cell]]:
    times = pd.DataFrame(
        {
            robots: pd.Series(
                {name: read[new].time_taken for name, new in later.items() if new in read},
                dtype=float,
            )
            for robots, later in evidence.followed.items()
        }
    )
    changes = {
        robots: (len(gaps), mean_estimate(gaps))
        for robots in (times if 1 in times else [])
        if robots > 1 and len(gaps := (times[robots] - times[1]).dropna())
    }
    if changes:
        each = [
            f"{with_interval(change, 1, '+')} with {n} robots" for n, (_, change) in changes.items()
        ]
        section.findings.append(
            f"One robot takes {times[1].mean():.1f} generations on average until a controller "
            f"first scores {level}. Social learning changes that by {listed(each)}."
        )
    return [
        {"Robots": robots, "Conditions": count, "Change": change.value, **interval_cells(change)}
        for robots, (count, change) in changes.items()
    ]


def _draw(groups: dict[str, list[Learning]], columns: dict[str, str], figure: Figure) -> None:
    legend = {}
    for axes, (column, title) in zip(panels(figure, len(columns)), columns.items(), strict=True):
        for number, (label, group) in enumerate(groups.items()):
            # Conditions that ran for another length cannot share a curve.
            for length in {int(one.generations[-1]) for one in group}:
                alike = [one for one in group if one.generations[-1] == length]
                generations, runs = (
                    alike[0].generations,
                    np.concatenate([one.curves[column] for one in alike]),
                )
                # Species are formed only when generation 0 breeds.
                shown = slice(1, None) if column == "species" else slice(None)
                mean, low, high = mean_bounds(runs.T[shown])
                axes.fill_between(
                    generations[shown], low, high, color=colour(number), alpha=0.2, linewidth=0
                )
                (line,) = axes.plot(
                    generations[shown],
                    mean,
                    color=colour(number),
                    linewidth=1,
                    marker="o" if len(mean) == 1 else None,
                )
                legend[label] = line, short(label)
        axes.set(title=title, xlabel="Generation")
        axes.set_ylim(bottom=0)
    legend_below(figure, list(legend.values()))
