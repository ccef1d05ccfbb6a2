"""Learning curves and counts of evaluations, from the runs' histories.

Curves are thinned as they are read, so that a long study stays small in memory.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from mtevo_jax.core.formatting import counted
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.report.data import ReportData
from mtevo_jax.report.figures import level_colour
from mtevo_jax.study.condition import Evaluations
from mtevo_jax.study.settings import StageSettings

POINTS = 100
PERFECT = 1 - 1e-6

# Where links cost, the history's columns of the best network's score on the task, and of its links.
PERFORMANCE, MINUS_LINKS = "best_performance", "best_minus_links"


@dataclass(frozen=True)
class Curve:
    """One task of one stage, in some runs. Its column `best` has no penalty taken."""

    label: str
    colour: Any
    conditions: list[Any]  # they have the same stages, cost of links and kind of evolver
    stage: int
    task: str
    generations: Int[np.ndarray, " points"]
    columns: dict[str, Float[np.ndarray, "runs points"]]
    perfect_at: Float[np.ndarray, " runs"]  # the first generation with a score of 1, or infinity

    @property
    def condition(self) -> Any:
        return self.conditions[0]

    @property
    def settings(self) -> StageSettings:
        return self.condition.stages[self.stage]

    @property
    def title(self) -> str:
        """Of its panel. A world's default task is known by the world's own name."""
        return self.condition.world.task_title(self.task)

    @property
    def last_best(self) -> Float[np.ndarray, " runs"]:
        return self.columns["best"][:, -1]

    def evaluations(self, data: ReportData) -> np.ndarray:
        """The mean over its conditions at each point, or 0 if any's are unknown."""
        each = []
        for condition in self.conditions:
            if not (counts := evaluations_of(data, condition)):
                return np.zeros(len(self.generations))
            before = sum(spent_by_stage(data, condition)[: self.stage])
            each.append(before + counts[self.stage].by(self.generations, self.settings))
        return np.mean(each, axis=0)


def curve_groups(data: ReportData) -> dict[str, list[str]]:
    """Group the conditions whose runs make each curve, by the curve's label."""
    if data.followed and not data.chosen:
        return {counted(n, "robot"): list(later.values()) for n, later in data.followed.items()}
    return {name: [name] for name in data.featured.conditions}


def read_curves(data: ReportData) -> list[Curve]:
    curves: list[Curve] = []
    groups = curve_groups(data)
    for number, (label, names) in enumerate(groups.items()):
        shade = data.colour_of(label) if names == [label] else level_colour(number, len(groups))
        alike: dict[Any, list[Any]] = {}
        for condition in map(data.conditions.__getitem__, names):
            stages = tuple((stage.label, stage.generations) for stage in condition.stages)
            key = stages, condition.kinds[1:], condition.common.links
            alike.setdefault(key, []).append(condition)
        for conditions in alike.values():
            curves += _curves(data, label, shade, conditions)
    return curves


def histories(data: ReportData, name: str, columns: list[str]) -> Iterator[dict[str, np.ndarray]]:
    """Read those columns, and `stage`, from each of a condition's undamaged histories."""
    lost, stages = 0, len(data.conditions[name].stages)
    for replicate in data.by_condition[name].replicate.tolist():
        try:
            table = data.folder.history(name, replicate, columns)
        except InputError:
            table = None
        if table is None or table["stage"][-1].as_py() != stages - 1:
            lost += 1
        else:
            yield {column: table[column].to_numpy() for column in table.column_names}
    if lost:
        runs = counted(lost, "run")
        data.unread[f"How {runs} of {name} learnt: the history is missing or damaged."] = None


def generations_run(data: ReportData, condition: Any, stage: int) -> pd.Series:
    """The generations that each of a condition's runs spent in that stage."""
    settings, runs = condition.stages[stage], data.by_condition[condition.name]
    if settings.until is None:
        return pd.Series(settings.generations, runs.index)
    return runs[f"stage_{stage}_generations"].fillna(settings.generations).astype(int)


def _curves(data: ReportData, label: str, shade: Any, conditions: list[Any]) -> Iterator[Curve]:
    first = conditions[0]
    own = ["mean", *first.evolver.history_columns, *first.evolver.archive_scores]
    sources = {"best": "best"} | {name: name for name in own}
    if first.common.links.parts:
        sources |= {"best": PERFORMANCE, MINUS_LINKS: MINUS_LINKS}
    # By stage and task: all its generations, and those that are kept. A task may have no turn.
    spans: dict[tuple[int, str], tuple[np.ndarray, np.ndarray]] = {}
    for number, stage in enumerate(first.stages):
        every = np.arange(max(generations_run(data, c, number).max() for c in conditions) + 1)
        turns = {(number, task): every[stage.is_on(task, every)] for task in stage.tasks}
        spans |= {key: (turn, thinned(turn)) for key, turn in turns.items() if len(turn)}
    runs: dict[tuple[int, str], list[dict[str, Any]]] = {key: [] for key in spans}
    for history in (h for c in conditions for h in histories(data, c.name, [*sources.values()])):
        for key, (generations, points) in spans.items():
            # A stage that ended early is held at its last row.
            rows = np.flatnonzero(history["stage"] == key[0])
            kept = rows.take(points, mode="clip")
            best = history[sources["best"]][rows.take(generations, mode="clip")]
            run = {"perfect": min(generations[best >= PERFECT][:1], default=np.inf)}
            runs[key].append(run | {name: history[own][kept] for name, own in sources.items()})
    for key, some in runs.items():
        if some:
            columns = {name: np.array([run[name] for run in some], float) for name in some[0]}
            perfect_at = columns.pop("perfect")
            yield Curve(label, shade, conditions, *key, spans[key][1], columns, perfect_at)


def thinned(generations: np.ndarray) -> np.ndarray:
    """Pick some of the generations, to suit both a linear and a logarithmic axis.

    Where tasks alternate, only the end of a turn is kept. Points at other places in their turns
    would show the rise within a turn as a slow wave.
    """
    if len(generations) <= generations[-1]:
        generations = generations[(np.diff(generations, append=-1) != 1) | (generations == 0)]
    places = [spread(1, len(generations), POINTS) for spread in (np.linspace, np.geomspace)]
    return generations[np.unique(np.round(places).astype(int) - 1)]


# Evaluations


def evaluations_of(data: ReportData, condition: Any) -> list[Evaluations]:
    """The counts of each stage. It is empty if they are unknown."""
    if (program := data.manifest.programs.get(condition.name)) and program.evaluations:
        return [Evaluations(*own).in_stage(n) for n, own in enumerate(program.evaluations)]
    is_known = not condition.evolver.breeding.is_foreign
    return [*map(condition.evaluations.in_stage, range(len(condition.stages)))] if is_known else []


def spent_by_stage(data: ReportData, condition: Any) -> list[float]:
    """A run's mean number of evaluations in each stage. It is empty if they are unknown."""
    return [
        float(counts.by(generations_run(data, condition, n).mean(), condition.stages[n]))
        for n, counts in enumerate(evaluations_of(data, condition))
    ]


def unequal_totals(data: ReportData) -> dict[str, float]:
    """Each condition's evaluations in a run, fewest first, if two differ by a generation's."""
    known = [c for c in data.conditions.values() if evaluations_of(data, c)]
    known.sort(key=lambda condition: sum(spent_by_stage(data, condition)))
    totals = {condition.name: sum(spent_by_stage(data, condition)) for condition in known}
    generation = min((stage.later for c in known for stage in evaluations_of(data, c)), default=1)
    return totals if np.ptp([*totals.values()] or 0) >= max(generation, 1) else {}
