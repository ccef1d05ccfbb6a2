"""What a results folder holds, as a report's sections read it, in either world."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from mtevo_jax.core.formatting import counted
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.presets.catalogue import is_preset, load_study, stored_study
from mtevo_jax.presets.score_columns import scored_columns
from mtevo_jax.presets.scoring import Scoring, differing_keys, group_alike
from mtevo_jax.report.scores import INVALID, ranking
from mtevo_jax.results.analyses import load_analysis
from mtevo_jax.results.folder import ResultsFolder
from mtevo_jax.results.table import read_runs
from mtevo_jax.study.settings import Study

MAX_FEATURED = 12
FEATURED_OF_MANY = 6


@dataclass
class FolderEvidence:
    # The columns of runs.csv whose mean is each measure. Conditions are ranked on `criterion`.
    measures: ClassVar[dict[str, list[str]]]
    criterion: ClassVar[str]
    champion_column: ClassVar[str]  # empty if a run's last population has no valid member
    shares_replicates: ClassVar[bool] = True  # whether conditions meet the same scenarios

    folder: ResultsFolder
    study: Any
    runs: pd.DataFrame
    _files: dict[tuple[Path, type], Any] = field(default_factory=dict)

    @classmethod
    def read(cls, folder: ResultsFolder, study: Study | None = None) -> Self:
        study = study or stored_study(folder)
        names = [condition.name for condition in study.conditions]
        return cls(folder, study, read_runs(folder, names, study.scores, study.more_scores))

    @cached_property
    def has_paper(self) -> bool:
        return is_preset(self.study)

    @property
    def unlike_the_paper(self) -> str | None:
        """Why the runs of a paper's preset cannot test its claims, if they cannot."""
        ours, theirs = self.study.generations, load_study(self.study.name).generations
        if ours == theirs:
            return None
        return f"these runs had {counted(ours, 'generation')} a stage, and the paper's {theirs:,}"

    @cached_property
    def unfinished(self) -> str | None:
        done, planned = len(self.runs), len(self.study.conditions) * self.study.replicates
        if done < planned:
            return (
                f"The study is unfinished: runs.csv has {done:,} of its {counted(planned, 'run')}."
            )
        if self.study.placeholders() and len(self.study.first_phase) == len(self.study.conditions):
            return "The study is unfinished: its second phase has not begun."
        return None

    @cached_property
    def by_condition(self) -> dict[str, pd.DataFrame]:
        """The runs of each condition that has any."""
        return dict(iter(self.runs.groupby("condition", sort=False)))

    @cached_property
    def conditions(self) -> list[Any]:
        names = set(self.runs.condition)
        return [c for c in self.study.conditions if c.name in names]

    @cached_property
    def screened(self) -> list[Any]:
        """The first phase's conditions that have runs."""
        names = set(self.runs.condition)
        return [c for c in self.study.first_phase if c.name in names]

    @cached_property
    def featured(self) -> Self:
        """All of a few conditions; of many, some that span the ranking from best to worst."""
        if len(self.conditions) <= MAX_FEATURED:
            return self
        ranked = np.array(ranking(self.measure(self.criterion)))
        names = ranked[np.linspace(0, len(ranked) - 1, FEATURED_OF_MANY).round().astype(int)]
        return dataclasses.replace(self, runs=self.runs[self.runs.condition.isin(names)])

    def measure(self, name: str) -> pd.DataFrame:
        """One value a run, as a table of `mtevo_jax.report.scores`."""
        return self._measures[name]

    @cached_property
    def _measures(self) -> dict[str, pd.DataFrame]:
        return {name: self.scores_of(columns) for name, columns in self.measures.items()}

    def scores_of(self, columns: list[str], part: str | None = None) -> pd.DataFrame:
        """The mean of those headline columns, or of one part of them, by replicate and condition.

        A run that lacks any score that it should have has no valid score.
        """
        runs = self.runs
        due = {c.name: len(scored_columns(c, columns)) for c in self.conditions}
        failed = runs[columns].count(axis=1) < runs.condition.map(due)
        scores = runs[[f"{column}_{part}" for column in columns] if part else columns]
        return (
            runs.assign(value=scores.mean(axis=1).mask(failed, INVALID))
            .pivot(index="replicate", columns="condition", values="value")
            .reindex(columns=list(due))
        )

    def scoring(self, condition: Any, measure: str) -> Scoring:
        """The task and the arena in which that measure is taken."""
        raise NotImplementedError

    def comparable(self, measure: str, names: Sequence[str]) -> list[list[str]]:
        """Those conditions that have the measure, in groups that are scored alike."""
        return group_alike(self._scorings(measure, names))

    def scoring_differences(self, measure: str, names: Sequence[str]) -> list[str]:
        """The keys of the settings that give those conditions different tests."""
        return differing_keys(list(self._scorings(measure, names).values()))

    def _scorings(self, measure: str, names: Sequence[str]) -> dict[str, Scoring]:
        scored = set(self.measure(measure)[names].dropna(axis="columns", how="all"))
        return {c.name: self.scoring(c, measure) for c in self.conditions if c.name in scored}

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
