"""Learning curves, the time to reach a level, and how species and genomes grow."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from mtevo_jax.core.formatting import counted
from mtevo_jax.presets.forage_report.evidence import Evidence
from mtevo_jax.presets.forage_report.gains import add_change, against_one_robot, change_row
from mtevo_jax.presets.forage_study import ForageCondition
from mtevo_jax.report.document import Cell, Plot, Section, Table
from mtevo_jax.report.paired import MAX_FOR_ALL_PAIRS
from mtevo_jax.report.statistics import mean_bounds
from mtevo_jax.report.style import colour, legend_below, panels, short
from mtevo_jax.report.wording import listed
from mtevo_jax.results.curves import first_reaching, read_histories
from mtevo_jax.results.folder import Row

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
        """The mean generations spent below the level: all of them, if a run never reached it."""
        return float(np.minimum(self.reached, self.generations[-1]).mean())


def learning_section(evidence: Evidence) -> Section:
    section, median = Section("Learning"), evidence.runs.best.fillna(0).median()
    level = max(math.ceil(SHARE_OF_MEDIAN * median), 1)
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
    section.blocks.append(
        Plot("learning", f"Pucks in each generation: {band}.", partial(_draw, groups, SCORES))
    )
    if evidence.scoring_differences("best", list(evidence.by_condition)):
        section.gaps.append(
            "Which conditions learn sooner: no one level suits their different tests."
        )
    else:
        why = ", which is three quarters of the median run's final best, rounded up"
        caption = (
            f"Generations until a controller first scores {level} on the last stage's task"
            f"{why if median else ''}. There is no median unless most runs get there."
        )
        rows = [_row(label, group) for label, group in groups.items()]
        section.blocks.append(Table("learning", caption, rows))
        _add_savings(section, evidence, read, level)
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
    columns, runs = [*SCORES, *SIZES], []
    for run in evidence.by_condition[condition.name].to_dict("records"):
        for history in read_histories(
            evidence.folder, condition.name, [run["replicate"]], columns, lengths
        ):
            thinned = {name: column[kept] for name, column in history.items()}
            runs.append((thinned, _time_to(level, history["best"], condition, run)))
    if not runs:
        return None
    curves = {name: np.array([run[name] for run, _ in runs], float) for name in (*SCORES, *SIZES)}
    return Learning(kept, curves, np.array([reached for _, reached in runs]))


def _time_to(level: int, best: np.ndarray, condition: ForageCondition, run: Row) -> float:
    """The generations that ran before the level was reached on the last stage's task."""
    start = elapsed = 0
    for number, stage in enumerate(condition.stages):
        end = start + stage.generations + 1
        reached = first_reaching(best[start:end], level)
        if stage.task == condition.stages[-1].task and math.isfinite(reached):
            return elapsed + reached
        ran = stage.generations if stage.until is None else run[f"stage_{number}_generations"]
        start, elapsed = end, elapsed + ran + 1
    return math.inf


def _groups(evidence: Evidence) -> dict[str, list[str]]:
    """By number of robots; else each condition alone; or, of many, thirds of the ranking."""
    if evidence.followed:
        return {counted(n, "robot"): list(later.values()) for n, later in evidence.followed.items()}
    if len(evidence.conditions) <= MAX_FOR_ALL_PAIRS:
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


def _add_savings(
    section: Section, evidence: Evidence, read: dict[str, Learning], level: int
) -> None:
    """Set each number of robots against one, where most runs of both reach the level."""
    arrived = {
        robots: np.isfinite(np.concatenate(times))
        for robots, later in evidence.followed.items()
        if (times := [read[name].reached for name in later.values() if name in read])
    }
    if not arrived:
        return
    each = [
        f"{runs.sum():,} of {counted(len(runs), 'run')} with {counted(robots, 'robot')}"
        for robots, runs in arrived.items()
    ]
    section.findings.append(f"A controller reaches a score of {level} in {listed(each)}.")
    timed = [robots for robots, runs in arrived.items() if runs.mean() > 0.5]
    if len(timed) < len(arrived):
        section.gaps.append(
            f"How soon a score of {level} is reached, where half the runs or more never reach it."
        )

    times = evidence.by_robots(pd.Series({name: one.time_taken for name, one in read.items()}))
    changes = against_one_robot(times[timed])
    for robots, change in changes.items():
        add_change(section, f"generations spent below a score of {level}", robots, change)
    if changes:
        caption = (
            "The change in the mean generations spent below that level, from the same condition's "
            "fresh one-robot runs. A run that never gets there counts its whole length."
        )
        rows = [change_row(robots, change) for robots, change in changes.items()]
        section.blocks.append(Table("learning-speed", caption, rows))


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
