"""The runs' histories, read as a curve for each task of each stage."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mtevo_jax.core.formatting import counted
from mtevo_jax.report.data import ReportData
from mtevo_jax.report.style import colour
from mtevo_jax.results.curves import Span, StageCurves, read_curves
from mtevo_jax.study.settings import StageSettings

# Where links cost, the history's columns of the best network's score on the task, and of its links.
PERFORMANCE, MINUS_LINKS = "best_performance", "best_minus_links"


@dataclass(frozen=True)
class Learning:
    """One task of one stage, in the runs that make one curve. Its `best` has no penalty taken."""

    label: str
    colour: str
    conditions: list[Any]  # they have the same stages, cost of links and kind of evolver
    stage: int
    task: str
    curves: StageCurves

    @property
    def condition(self) -> Any:
        return self.conditions[0]

    @property
    def settings(self) -> StageSettings:
        return self.condition.stages[self.stage]


def read_learning(data: ReportData) -> tuple[list[Learning], list[str]]:
    """Each curve, and a sentence on any histories that could not be read."""
    found, gaps = [], []
    for number, (label, names) in enumerate(data.curve_groups.items()):
        shade = data.featured.colour_of(label) if names == [label] else colour(number)
        alike: dict[Any, list[Any]] = {}
        for condition in map(data.condition, names):
            course = tuple((stage.label, stage.generations) for stage in condition.stages)
            kind = course, condition.kinds[1:], condition.common.links
            alike.setdefault(kind, []).append(condition)
        unread = 0
        for some in alike.values():
            spans = _spans(data, some)
            curves, lost = _read(data, some, list(spans.values()))
            found += [
                Learning(label, shade, some, stage, task, one)
                for (stage, task), one in zip(spans, curves, strict=False)
            ]
            unread += lost
        if unread:
            gaps.append(
                f"How {counted(unread, 'run')} of {label} learnt: the history is missing or "
                "damaged."
            )
    return found, gaps


def longest_run(data: ReportData, condition: Any, stage: int) -> int:
    """The most generations that any of its runs spent in that stage."""
    settings = condition.stages[stage]
    if settings.until is None:
        return settings.generations
    ran = data.by_condition[condition.name][f"stage_{stage}_generations"]
    return int(ran.fillna(settings.generations).max())


def _spans(data: ReportData, conditions: list[Any]) -> dict[tuple[int, str], Span]:
    """By stage and task. A task of a cycle that never had its turn has none."""
    spans = {}
    for number, stage in enumerate(conditions[0].stages):
        generations = np.arange(max(longest_run(data, one, number) for one in conditions) + 1)
        for task in dict.fromkeys(stage.tasks):
            if (is_its_turn := is_on(task, generations, stage)).any():
                spans[number, task] = Span(number, generations[is_its_turn])
    return spans


def is_on(task: str, generations: np.ndarray, stage: StageSettings) -> np.ndarray:
    """Whether the stage trains on that task in each of those generations."""
    turns = stage.switches_by(generations) % len(stage.tasks)
    return np.array([one == task for one in stage.tasks])[turns]


def _read(
    data: ReportData, conditions: list[Any], spans: list[Span]
) -> tuple[list[StageCurves], int]:
    first = conditions[0]
    runs = [(c.name, n) for c in conditions for n in data.by_condition[c.name].replicate.tolist()]
    links_cost, lengths = first.common.links.parts, [stage.generations for stage in first.stages]
    columns = [
        "mean",
        *first.algorithm.history_columns,
        *first.algorithm.archive_scores,
        *([MINUS_LINKS] if links_cost else []),
    ]
    best = PERFORMANCE if links_cost else "best"
    return read_curves(data.folder, runs, lengths, columns, spans, best)
