"""What a results folder holds, as a report's sections read it, in either world."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

import pandas as pd

from mtevo_jax.inputs.errors import InputError
from mtevo_jax.presets.catalogue import is_preset, stored_study
from mtevo_jax.results.analyses import load_analysis
from mtevo_jax.results.folder import ResultsFolder
from mtevo_jax.results.table import read_runs


@dataclass
class FolderEvidence:
    # The columns of runs.csv that the report needs, and those whose mean is each measure.
    scores: ClassVar[Sequence[str]]
    measures: ClassVar[dict[str, list[str]]]

    folder: ResultsFolder
    study: Any
    runs: pd.DataFrame
    _files: dict[tuple[Path, type], Any] = field(default_factory=dict)

    @classmethod
    def read(cls, folder: ResultsFolder) -> Self:
        study = stored_study(folder)
        return cls(folder, study, read_runs(folder, [c.name for c in study.conditions], cls.scores))

    @cached_property
    def has_paper(self) -> bool:
        return is_preset(self.study)

    @cached_property
    def by_condition(self) -> dict[str, pd.DataFrame]:
        """The runs of each condition that has any."""
        return dict(iter(self.runs.groupby("condition", sort=False)))

    @cached_property
    def conditions(self) -> list[Any]:
        return [c for c in self.study.conditions if c.name in self.by_condition]

    def measure(self, name: str) -> pd.DataFrame:
        """One value a run: a row for each replicate, and a column for each condition."""
        values = self.runs.assign(value=self.runs[self.measures[name]].mean(axis=1))
        table = values.pivot(index="replicate", columns="condition", values="value")
        return table[list(self.by_condition)]

    def analysis(self, kind: str, subject: str, replicate: int | None = None) -> Any:
        stored = load_analysis(self.folder.analysis_path(kind, subject, replicate))
        return None if stored is None else stored.result

    def analyses(self, kind: str, condition: str) -> dict[int, Any]:
        """By replicate, for the runs that have one."""
        replicates = self.by_condition[condition].replicate.tolist()
        return {n: found for n in replicates if (found := self.analysis(kind, condition, n))}

    def load(self, model: Any, run: pd.Series, column: str) -> Any:
        path = self.folder.file(run.get(column))
        if (path, model) not in self._files:
            self._files[path, model] = model.load(path)
        return self._files[path, model]

    def unreadable(self, subject: str, error: InputError) -> str:
        # A report gets shared, so it does not say where the folder lay.
        cause = str(error).splitlines()[0].removeprefix(str(self.folder.path)).lstrip("/\\")
        return f"{subject} could not be examined: {cause.rstrip('.')}."


def champion_of(run: pd.Series) -> str:
    return f"The champion of {run.condition}, replicate {run.replicate},"
