"""What a results folder holds, as a report's sections read it."""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Self

import numpy as np
import pandas as pd

from mtevo_jax.core.formatting import counted
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.inputs.files import read_json
from mtevo_jax.inputs.model import validate
from mtevo_jax.networks.files import NetworkFile, SavedNetwork
from mtevo_jax.report.document import Section
from mtevo_jax.report.figures import colour
from mtevo_jax.report.statistics import INVALID, ranking
from mtevo_jax.results.checkpoints import Checkpoints
from mtevo_jax.results.folder import STOPPED_AT, ResultsFolder, stopped_runs
from mtevo_jax.results.manifest import Manifest
from mtevo_jax.results.records import Analysis, load_analysis
from mtevo_jax.results.table import read_runs, with_lengths
from mtevo_jax.study.condition import TASK, Scoring, ends_of
from mtevo_jax.study.study import MAX_SHOWN, Study, columns_of, measures_of, titles_of
from mtevo_jax.study.variation import numbered_points

FEATURED_OF_MANY = 6
MAX_COMPARED = 50  # conditions that each get rows in the tables and tests
TEST = "test"  # the measure in the study's test arena, and its column
PENALTY = "links.penalty"

Builder = Callable[["ReportData"], Section]
Given = Callable[[pd.Series], Any]  # the arguments of a run's analysis
Scorer = Callable[[Any, str], Scoring]  # the task and settings of a condition's measure
Measures = Sequence["Measure"]


@dataclass(frozen=True)
class WorldReport:
    """What a world tells the report of its scores, and the sections that it adds."""

    scoring_method: str  # how champions are chosen and scored
    scoring: Scorer
    sections: Sequence[Builder] = ()
    score_name: str = "fitness"  # it also names the files of the scores' table and figure
    unit: str = "fitness"
    learning_note: str = ""  # for the caption of the learning curves, after a space
    shares_replicates: bool = True  # whether conditions meet the same scenarios
    is_share: Callable[[Any, str], bool] = lambda condition, task: False  # scored from 0 to 1
    # Draws what the places of a descriptor mean, such as walls, on the axes of an archive.
    backdrop: Callable[[Any, Any], object] = lambda axes, condition: None


@dataclass(frozen=True)
class Paper:
    """What a paper says of the design that one of its presets follows."""

    # Tables of what it prints, by name. Numbers are text, to keep every digit. The table
    # `controllers` has networks' files, each by the condition in whose world it is retested.
    values: Mapping[str, Mapping[Any, Any]]
    notes: Mapping[str, str]  # by the name of our table or figure, the paper's that resembles it
    verdict: Builder  # the section that judges its claims
    generations: int = 0  # of each stage in the preset


@dataclass(frozen=True)
class Measure:
    """One number for each run, such as the champion's validation score."""

    name: str
    label: str  # what a sentence calls it
    unit: str
    columns: list[str]  # of runs.csv, whose mean it is
    scores: pd.DataFrame  # by replicate and condition, as `statistics` describes
    scorings: Mapping[str, Scoring]  # by condition
    role: str | None  # primary or secondary, if the study names a primary measure
    margin: float | None

    @property
    def standing(self) -> str:
        return f"{self.label} ({self.role})" if self.role else self.label

    def of(self, names: Iterable[str]) -> pd.DataFrame:
        """The scores of those conditions that have any."""
        return self.scores.reindex(columns=list(names)).dropna(axis="columns", how="all")

    def groups(self, names: Iterable[str]) -> list[list[str]]:
        """Group the conditions that have this measure, so that each group is scored alike."""
        return grouped_alike({name: self.scorings[name] for name in self.of(names)})

    def differing(self, names: Iterable[str]) -> list[str]:
        """The keys of the settings that give those conditions different tests."""
        return differing_keys([self.scorings[name] for name in self.of(names)])

    def ranks(self, names: Iterable[str]) -> pd.Series:
        """Rank those conditions, from 1 for the highest mean."""
        ranked = ranking(self.of(names))
        return pd.Series(range(1, len(ranked) + 1), ranked)


@dataclass
class ReportData:
    """The runs of a folder, or of some of its conditions."""

    folder: ResultsFolder
    study: Study
    runs: pd.DataFrame
    world: WorldReport
    paper: Paper | None = None
    # Sections add to these as they are built. All the views of one folder share them.
    missing: dict[Path, Analysis] = field(default_factory=dict)
    unread: dict[str, None] = field(default_factory=dict)  # a sentence on each file that is lost
    _files: dict[tuple[Path, Any], Any] = field(default_factory=dict)
    _whole: "ReportData | None" = None  # if this is a view of some conditions

    @classmethod
    def read(cls, folder: ResultsFolder, study: Study, paper: Paper | None = None) -> Self:
        names = [condition.name for condition in study.conditions]
        runs = read_runs(folder, names, study.conditions[0].measures.headline[:1], study.columns)
        # A run that is still to be extended is not yet one of this study's.
        if stopped := stopped_runs(folder, Manifest.load(folder.manifest_path)):
            runs = runs[with_lengths(runs, stopped)[STOPPED_AT].isna()].reset_index(drop=True)
        return cls(folder, study, runs, resolve_name(study.world_type.report), paper)

    def of(self, names: Iterable[str]) -> Self:
        """The runs of just those conditions."""
        runs = self.runs[self.runs.condition.isin(list(names))]
        return replace(self, runs=runs, _whole=self._whole or self)

    @cached_property
    def manifest(self) -> Manifest:
        return Manifest.load(self.folder.manifest_path)

    @cached_property
    def under_way(self) -> pd.DataFrame:
        """The histories so far of the runs that are not finished."""
        finished = set(zip(self.runs.condition, self.runs.replicate, strict=True))
        ends = ends_of(self.study.conditions)
        return Checkpoints(self.folder.checkpoints_path, finished, ends).history()

    # Conditions

    @cached_property
    def by_condition(self) -> dict[str, pd.DataFrame]:
        return dict(iter(self.runs.groupby("condition", sort=False)))

    @cached_property
    def conditions(self) -> dict[str, Any]:
        """The conditions that have runs, by name."""
        names = set(self.runs.condition)
        return {c.name: c for c in self.study.conditions if c.name in names}

    @cached_property
    def screened(self) -> dict[str, Any]:
        """The conditions of the first phase, or all if the folder has only a second."""
        first = {c.name: c for c in self.study.first_phase if c.name in self.conditions}
        return first or self.conditions

    @cached_property
    def followed(self) -> dict[int, dict[str, str]]:
        """For each number of robots, map each condition that was run again to its new name."""
        found: dict[int, dict[str, str]] = {}
        for robots in sorted(self.study.later_robots):
            for name, condition in self.screened.items():
                if (later := condition.name_with(robots)) in self.conditions:
                    found.setdefault(robots, {})[name] = later
        return found

    @cached_property
    def chosen(self) -> list[str]:
        """The conditions that the user asks to see."""
        return [name for name in self.conditions if name in self.study.report.show]

    @cached_property
    def featured(self) -> Self:
        """The chosen conditions, or else all of a few, or else some that span the ranking."""
        if self.chosen or len(self.conditions) <= MAX_SHOWN:
            return self.of(self.chosen) if self.chosen else self
        ranked = np.array(ranking(self.ranked_on.scores))
        places = np.linspace(0, len(ranked) - 1, FEATURED_OF_MANY).round().astype(int)
        return self.of(ranked[places])

    @property
    def tabled(self) -> list[str]:
        """The conditions that get rows in a table."""
        return [*(self.featured.conditions if len(self.screened) > MAX_COMPARED else self.screened)]

    @cached_property
    def points(self) -> dict[str, str]:
        """The settings of each point of a sweep that is named only by a number."""
        return numbered_points(list(self.screened.values()))

    def colour_of(self, name: str) -> str:
        """A condition of a small study keeps its colour, whichever others are shown."""
        whole, names = self._whole or self, list(self.study.by_name)
        if len(names) > MAX_SHOWN and not whole.runs.empty:
            names = [*whole.featured.conditions, *names]
        return colour(names.index(name))

    # Measures

    @cached_property
    def measures(self) -> dict[str, Measure]:
        """The champions' scores, by name. The first is the one on which champions are chosen."""
        found = {}
        for name in measures_of(self.study.conditions):
            columns = columns_of(self.study.conditions, name)
            label = f"{name} {self.world.score_name}"
            measure = self.measure(name, label, columns, self.world.scoring)
            found[name] = replace(measure, unit=self.world.unit)
        return found

    @property
    def criterion(self) -> Measure:
        return next(iter(self.measures.values()))

    @cached_property
    def reported(self) -> list[Measure]:
        """The measures with any primary one first, and without a validation that only repeats."""
        first, held_out = self.criterion, self.measures.get("validation")
        names = held_out.of(self.conditions) if held_out else []
        repeats = held_out and all(held_out.scorings[n] == first.scorings[n] for n in names)
        kept = [m for m in self.measures.values() if not (repeats and m is held_out)]
        return sorted(kept, key=lambda measure: measure.role != "primary")

    @cached_property
    def lead(self) -> Measure:
        """The primary measure, or else the most held-out of those that compare most conditions."""
        groups = {m.name: len(m.groups(self.screened)) or math.inf for m in self.reported}
        return min(reversed(self.reported), key=lambda m: (m.role != "primary", groups[m.name]))

    @cached_property
    def ranked_on(self) -> Measure:
        """The criterion, unless different penalties on links have been taken from it."""
        measures = self.measures.values()
        return next(m for m in measures if PENALTY not in m.differing(self.conditions))

    def measure(self, name: str, label: str, columns: list[str], scoring: Scorer) -> Measure:
        """A measure that is no champion's score has the study's margin only if it is primary."""
        primary, others = self.study.report.primary, titles_of(self.study.conditions)
        role = primary and ("primary" if name == primary else "secondary")
        has_margin = name == primary or not {name, primary} & others.keys()
        scorings = {key: scoring(condition, name) for key, condition in self.conditions.items()}
        margin = self.study.report.margin if has_margin else None
        return Measure(name, label, label, columns, self.scores_of(columns), scorings, role, margin)

    def scores_of(self, columns: list[str], part: str | None = None) -> pd.DataFrame:
        """The mean of those headline columns, or of one part of them, by replicate and condition.

        A run that lacks any score that it should have has no valid score.
        """
        runs = self.runs
        due = {n: len({*c.measures.headline} & {*columns}) for n, c in self.conditions.items()}
        failed = runs[columns].count(axis=1) < runs.condition.map(due)
        scores = runs[[f"{column}_{part}" for column in columns] if part else columns]
        values = runs.assign(value=scores.mean(axis=1).mask(failed, INVALID))
        return values.pivot(index="replicate", columns="condition", values="value")[list(due)]

    # The paper

    def published(self, table: str, key: Any) -> Any:
        """The paper's value, or None if the study follows no paper that has one."""
        return self.paper.values.get(table, {}).get(key) if self.paper else None

    def published_mean(self, measure: Measure, name: str, minus: str | None = None) -> float | None:
        """The paper's mean for a condition, or its difference from another's."""
        found = [[self.published("scores", (c, n)) for c in measure.columns] for n in (name, minus)]
        means = [np.mean([float(mean) for mean, _ in some]) for some in found if all(some)]
        return float(means[0] - sum(means[1:])) if len(means) > bool(minus) else None

    def note(self, name: str) -> str:
        """A sentence to end a caption with, if the paper has such a table or figure."""
        return f" {self.paper.notes[name]}" if self.paper and name in self.paper.notes else ""

    @property
    def unlike_the_paper(self) -> str | None:
        """Why the runs of a paper's preset cannot test its claims, if they cannot."""
        if self.paper is None or self.study.generations == self.paper.generations:
            return None
        ours = counted(self.study.generations, "generation")
        return f"these runs had {ours} a stage, and the paper's {self.paper.generations:,}"

    # Runs and their files

    def ranked_runs(self, name: str) -> pd.DataFrame:
        """A condition's runs, from the best champion to the worst."""
        column = self.conditions[name].measures.headline[0]
        return self.by_condition[name].sort_values(column, ascending=False, kind="stable")

    def load(self, model: Any, run: pd.Series, column: str) -> Any:
        path = self.folder.file(run.get(column))
        if (path, model) not in self._files:
            is_json = path.suffix == ".json" and model is not SavedNetwork
            found = validate(model, read_json(path), str(path)) if is_json else model.load(path)
            self._files[path, model] = found
        return self._files[path, model]

    def champion(
        self, run: pd.Series, saved: SavedNetwork | None = None
    ) -> tuple[NetworkFile, Any]:
        """A run's champion or another of its networks, and its world's rules."""
        condition = self.conditions[run.condition]
        saved = saved or self.load(SavedNetwork, run, "champion")
        network, rules = saved.read(condition.network.file, condition.world.rules)
        return network.with_code(condition.network.code), rules

    @contextmanager
    def examining(self, subject: str) -> Iterator[None]:
        """Note a file that cannot be read, and skip the rest of the block."""
        try:
            yield
        except InputError as error:
            # A report gets shared, so it does not say where the folder lay.
            cause = str(error).splitlines()[0].removeprefix(str(self.folder.path)).lstrip("/\\")
            self.unread[f"{subject} could not be examined: {cause.rstrip('.')}."] = None

    def analysis(self, kind: str, run: pd.Series, function: str, given: Given) -> Any:
        """The stored result of `function(*given(run))`, or else None, and it is noted as missing.

        Whatever is stored serves if `given` returns None, or meets a file that cannot be read.
        """
        path = self.folder.analysis_path(kind, run.condition, run.replicate)
        stored = load_analysis(path)
        with self.examining(champion_of(run)):
            job = Analysis(path, function, given(run))
            if job.arguments and not (stored and stored.inputs == job.digest()):
                self.missing[path], stored = job, None
        return stored and stored.result

    def analyses(self, kind: str, name: str, function: str, given: Given) -> dict[int, Any]:
        """Get the analyses of a condition's first runs, by replicate."""
        runs = self.by_condition[name].head(self.study.report.champions).iterrows()
        found = {run.replicate: self.analysis(kind, run, function, given) for _, run in runs}
        return {replicate: result for replicate, result in found.items() if result}


def champion_of(run: pd.Series) -> str:
    return f"The champion of {run.condition}, replicate {run.replicate},"


def grouped_alike(scorings: Mapping[str, Scoring]) -> list[list[str]]:
    """Group the names that have the same scoring."""
    groups: dict[Hashable, list[str]] = {}
    for name, scoring in scorings.items():
        groups.setdefault(frozenset(scoring.items()), []).append(name)
    return list(groups.values())


def differing_keys(scorings: Sequence[Scoring]) -> list[str]:
    """The keys in which they are not all alike. Different tasks are just `[TASK]`."""
    keys = dict.fromkeys(key for scoring in scorings for key in scoring)
    differing = [key for key in keys if len({scoring.get(key) for scoring in scorings}) > 1]
    has_other_code = any(key.endswith(".code") for key in differing)
    return [TASK] if TASK in differing or has_other_code else differing


def is_within(key: str, table: str) -> bool:
    """Whether a dotted key is `table`, or lies in it."""
    return f"{key}.".startswith(f"{table}.")
