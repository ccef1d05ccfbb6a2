"""The champions' scores along their runs, which `validate_every` stores."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mtevo_jax.inputs.errors import InputError
from mtevo_jax.report.data import ReportData
from mtevo_jax.report.learning_curves import longest_run
from mtevo_jax.report.scores import INVALID

MAX_EARLIER = 3  # generations that are tested against the end


@dataclass(frozen=True)
class Along:
    """One stage of one condition."""

    condition: Any
    stage: int
    # By measure: a row for each replicate, and a column for each generation of the stage.
    scores: dict[str, pd.DataFrame]

    @property
    def is_last(self) -> bool:
        return self.stage == len(self.condition.stages) - 1

    @property
    def generations(self) -> list[int]:
        return next(iter(self.scores.values())).columns.tolist()

    @property
    def earlier(self) -> list[int]:
        """The generations to set against the end. No score has a part in choosing them.

        They are spread on a logarithmic scale, from the first after 0 to half way.
        """
        *others, end = self.generations
        later = [generation for generation in others if generation > 0]
        if not (
            early := [generation for generation in later if generation <= end / 2] or later[:1]
        ):
            return []
        aims = np.log(np.geomspace(early[0], early[-1], MAX_EARLIER))
        return sorted({early[np.abs(np.log(early) - aim).argmin()] for aim in aims})


def read_along(data: ReportData, condition: Any, measures: list[str]) -> tuple[list[Along], int]:
    """Each of its stages, and the number of runs whose scores could not be read."""
    runs, tables = data.by_condition[condition.name], []
    for replicate in runs.replicate.tolist():
        try:
            tables.append(data.folder.validation(condition.name, replicate).to_pandas())
        except InputError:
            continue
    if not tables:
        return [], len(runs)
    rows = pd.concat(tables)
    due = {m: [c for c in data.columns[m] if c in condition.scored_columns] for m in measures}
    due = {m: columns for m, columns in due.items() if columns and {*columns} <= {*rows.columns}}
    stages = [_stage(data, condition, n, own, due) for n, own in rows.groupby("stage")]
    return [one for one in stages if one.generations], len(runs) - len(tables)


def _stage(
    data: ReportData, condition: Any, number: int, rows: pd.DataFrame, due: dict[str, list[str]]
) -> Along:
    stage, end = condition.stages[number], longest_run(data, condition, number)
    if stage.cycle:
        # A champion's scores swing with each turn, so only like places in the cycle are compared.
        rows = rows[(end - rows.generation) % (stage.every * len(stage.cycle)) == 0]
    scores = {}
    for measure, columns in due.items():
        values = rows[columns].astype(float).mean(axis=1, skipna=False)
        table = rows.assign(value=values.where(np.isfinite(values), INVALID)).pivot(
            index="replicate", columns="generation", values="value"
        )
        if number == len(condition.stages) - 1:
            table[end] = data.measure(measure)[condition.name]
            table = table.bfill(axis=1)  # a run that ended early keeps its champion
        else:
            table = table.ffill(axis=1)
        scores[measure] = table
    return Along(condition, number, scores)
