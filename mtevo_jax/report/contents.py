"""What a world adds to the report: its sections, and the analysis jobs that they need."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from mtevo_jax.core.seeds import named_seed
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.report.data import ReportData
from mtevo_jax.report.document import Section
from mtevo_jax.results.analyses import Analysis


@dataclass
class AnalysisJobs:
    """The analyses that a report needs. `gaps` says which cannot be made, and why."""

    data: ReportData
    analyses: list[Analysis] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)

    def add(self, kind: str, run: pd.Series, function: str, *arguments: Any) -> None:
        """`function` is named as `module:name`, and its result is stored under `kind`."""
        path = self.data.folder.analysis_path(kind, run.condition, run.replicate)
        self.analyses.append(Analysis(path, function, arguments))

    def missing(self) -> list[Analysis]:
        return [analysis for analysis in self.analyses if not analysis.is_stored()]

    def first_runs(self, condition: str) -> list[pd.Series]:
        return [run for _, run in self.data.analysed_runs(condition).iterrows()]

    def seed(self, *names: Any) -> int:
        return named_seed(self.data.study.seed, "analysis", *map(str, names))

    @contextmanager
    def noting(self, subject: str) -> Iterator[None]:
        """Make a gap of a file that cannot be read."""
        try:
            yield
        except InputError as error:
            self.gaps.append(self.data.unreadable(subject, error))


@dataclass(frozen=True)
class WorldSection:
    """Both functions are given the world's own kind of `ReportData`."""

    build: Callable[[Any], Section]
    add_jobs: Callable[[Any, AnalysisJobs], None] | None = None
    is_for_all: bool = False  # the conditions, and not just the featured ones

    def given(self, data: ReportData) -> ReportData:
        return data if self.is_for_all else data.featured


@dataclass(frozen=True)
class WorldReport:
    data: type[ReportData]
    sections: Sequence[WorldSection] = ()

    def jobs(self, data: ReportData) -> AnalysisJobs:
        jobs = AnalysisJobs(data)
        for section in self.sections:
            if section.add_jobs and not data.runs.empty:
                section.add_jobs(section.given(data), jobs)
        return jobs
