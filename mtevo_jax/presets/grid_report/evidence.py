"""What a grid study's folder holds, as the report's sections read it."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from mtevo_jax.grid.network import Network
from mtevo_jax.grid.scenario import Scenario
from mtevo_jax.presets.catalogue import is_preset, stored_study
from mtevo_jax.presets.grid_study import GridCondition, GridStudy
from mtevo_jax.results.analyses import load_analysis
from mtevo_jax.results.folder import ResultsFolder
from mtevo_jax.results.table import read_runs

VALIDATION = ["validation_1", "validation_2", "validation_3"]
SCORES = [f"{name}{part}" for part in ("", "_climb", "_avoid") for name in ("train", *VALIDATION)]
# What conditions are compared on: the mean of these columns.
MEASURES = {"validation": VALIDATION, "training": ["train"]}


@dataclass
class Evidence:
    folder: ResultsFolder
    study: GridStudy
    runs: pd.DataFrame
    _files: dict[tuple[Path, type], Any] = field(default_factory=dict)

    @classmethod
    def read(cls, folder: ResultsFolder) -> "Evidence":
        study = stored_study(folder)
        return cls(folder, study, read_runs(folder, [c.name for c in study.conditions], SCORES))

    @cached_property
    def has_paper(self) -> bool:
        return is_preset(self.study)

    @cached_property
    def by_condition(self) -> dict[str, pd.DataFrame]:
        """The runs of each condition that has any."""
        return dict(iter(self.runs.groupby("condition", sort=False)))

    @cached_property
    def conditions(self) -> list[GridCondition]:
        return [c for c in self.study.conditions if c.name in self.by_condition]

    def measure(self, name: str) -> pd.DataFrame:
        """One value a run: a row for each replicate, and a column for each condition."""
        return pd.DataFrame(
            {
                condition: runs.set_index("replicate")[MEASURES[name]].mean(axis=1)
                for condition, runs in self.by_condition.items()
            }
        )

    def showcase(self, condition: str) -> dict[str, pd.Series]:
        """The best and the median run, by training quality alone."""
        ranked = self.by_condition[condition].sort_values("train", ascending=False, kind="stable")
        best = {"best": ranked.iloc[0]}
        return best | ({"median": ranked.iloc[len(ranked) // 2]} if len(ranked) > 1 else {})

    def network(self, run: pd.Series, column: str = "champion") -> Network:
        return self._load(Network, run, column)

    def scenario(self, run: pd.Series, name: str = "train") -> Scenario:
        return self._load(Scenario, run, f"{name}_scenario")

    def analysis(self, kind: str, subject: str, replicate: int | None = None) -> Any:
        stored = load_analysis(self.folder.analysis_path(kind, subject, replicate))
        return None if stored is None else stored.result

    def analyses(self, kind: str, condition: str) -> dict[int, Any]:
        """By replicate, for the runs that have one."""
        replicates = self.by_condition[condition].replicate.tolist()
        return {n: found for n in replicates if (found := self.analysis(kind, condition, n))}

    def _load(self, model: Any, run: pd.Series, column: str) -> Any:
        path = self.folder.file(run.get(column))
        if (path, model) not in self._files:
            self._files[path, model] = model.load(path)
        return self._files[path, model]
