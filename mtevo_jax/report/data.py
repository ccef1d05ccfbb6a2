"""What a results folder holds, as a report's sections read it."""

import dataclasses
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
import pandas as pd

from mtevo_jax.core.formatting import counted
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.networks.files import NetworkFile, SavedNetwork, WorldRules
from mtevo_jax.report.document import Section
from mtevo_jax.report.scores import INVALID, ranking
from mtevo_jax.report.style import colour
from mtevo_jax.results.analyses import load_analysis
from mtevo_jax.results.folder import STOPPED_AT, ResultsFolder
from mtevo_jax.results.lengths import stopped_runs
from mtevo_jax.results.manifest import Manifest
from mtevo_jax.results.table import read_runs, with_lengths
from mtevo_jax.study.parts import TASK, Scoring
from mtevo_jax.study.report_settings import MAX_SHOWN, ReportSettings, more_measures_of
from mtevo_jax.study.study import Study

R = TypeVar("R", bound=WorldRules)

FEATURED_OF_MANY = 6
MAX_COMPARED = 50  # conditions that each get rows in the tables and tests
TEST = "test"  # the measure in the study's test arena, and its column
PENALTY = "links.penalty"


@dataclass(frozen=True)
class Paper:
    """What a paper says of the design that one of its presets follows."""

    citation: str
    # Tables of what it prints, by name. The values are text, to keep every digit.
    values: Mapping[str, Mapping[Any, Any]]
    notes: Mapping[str, str]  # by the name of our table or figure, the paper's that is like it
    verdict: Callable[[Any], str | None]
    sections: Sequence[Callable[[Any], Section]] = ()
    generations: int = 0  # of each stage in the preset


@dataclass
class ReportData:
    """A world's subclass says what its scores are, and adds what its own sections need."""

    title: ClassVar[str] = "Fitness of the champions"
    score_name: ClassVar[str] = "fitness"  # it also names the files of the scores' table and figure
    unit: ClassVar[str] = "fitness"
    introduction: ClassVar[str]
    scoring_method: ClassVar[str]  # how champions are scored, for the paragraph of methods
    # The columns of runs.csv whose mean is each measure, besides `TEST`. Champions are chosen
    # on `criterion`.
    measures: ClassVar[dict[str, list[str]]] = {"training": ["train"], "validation": ["validation"]}
    criterion: ClassVar[str] = "training"
    champion_column: ClassVar[str] = "train"  # empty if no member of the last population is valid
    shares_replicates: ClassVar[bool] = True  # whether conditions meet the same scenarios
    arena_table: ClassVar[str | None] = None  # of the settings that `test_arena` holds still

    folder: ResultsFolder
    study: Study
    runs: pd.DataFrame
    paper: Paper | None = None
    outdated: set[Path] = field(default_factory=set)  # analyses of champions that are no more
    _files: dict[tuple[Path, Any], Any] = field(default_factory=dict)

    @classmethod
    def read(cls, folder: ResultsFolder, study: Study, paper: Paper | None = None) -> Self:
        names = [condition.name for condition in study.conditions]
        runs = read_runs(folder, names, study.world_type.scores, study.more_scores)
        # A run that is still to be carried on is not yet one of this study's.
        if stopped := stopped_runs(folder, Manifest.load(folder.manifest_path)):
            runs = runs[with_lengths(runs, stopped)[STOPPED_AT].isna()].reset_index(drop=True)
        return cls(folder, study, runs, paper)

    def scoring(self, condition: Any, measure: str) -> Scoring:
        """The task and the arena in which that measure is taken."""
        raise NotImplementedError

    def label(self, measure: str) -> str:
        """How a sentence names it."""
        return f"{measure} {self.score_name}"

    def standing(self, measure: str) -> str:
        """Its label, marked as primary or secondary if the study names a primary measure."""
        role = self.role(measure)
        return f"{self.label(measure)} ({role})" if role else self.label(measure)

    def role(self, measure: str) -> str | None:
        if self.settings.primary is None:
            return None
        return "primary" if measure == self.settings.primary else "secondary"

    @cached_property
    def other_primary(self) -> str | None:
        """The words for the primary measure, if that is no score of the champions."""
        primary = self.study.report.primary
        return more_measures_of(self.study.conditions).get(primary) if primary else None

    @property
    def settings(self) -> ReportSettings:
        """The study's, as they bear on the champions' scores."""
        asked = self.study.report
        return asked.model_copy(update={"margin": None}) if self.other_primary else asked

    def margin_of(self, column: str) -> float | None:
        """A measure that is no champion's score has the study's margin only if it is primary."""
        asked = self.study.report
        return asked.margin if asked.primary == column else None

    @cached_property
    def columns(self) -> dict[str, list[str]]:
        """`measures`, with that of the test arena if the study has one."""
        test = self.study.conditions[0].world.test_columns
        return self.measures | ({TEST: test} if test else {})

    @property
    def informative(self) -> list[str]:
        """The measures that say something of their own."""
        return list(self.columns)

    @property
    def reported(self) -> list[str]:
        """Those, with any primary measure first."""
        return sorted(self.informative, key=lambda measure: measure != self.settings.primary)

    @cached_property
    def ranked_on(self) -> str:
        """The criterion, unless different penalties on links have been taken from it."""
        names = list(self.by_condition)
        measures = [self.criterion, *self.informative]
        return next(m for m in measures if PENALTY not in self.scoring_differences(m, names))

    def colour_of(self, condition: str) -> str:
        """A condition of a small study keeps its colour, whichever others are shown."""
        few = self.study.conditions if len(self.study.conditions) <= MAX_SHOWN else self.conditions
        return colour([one.name for one in few].index(condition))

    def tops_at_one(self, condition: Any, task: str) -> bool:
        """Whether that task's scores are known to run from 0 to 1."""
        return False

    def descriptor_aspect(self, condition: Any) -> float:
        """The height over the width of a panel whose axes are the descriptor's."""
        return 1

    def draw_over_descriptors(self, axes: Any, condition: Any) -> None:
        """Add to such a panel what its places mean in the world, such as a maze's walls."""

    def published(self, table: str, key: Any) -> Any:
        """The paper's value, or None if the study follows no paper that has one."""
        return self.paper.values.get(table, {}).get(key) if self.paper else None

    def published_mean(self, condition: str, measure: str) -> float | None:
        found = [self.published("scores", (one, condition)) for one in self.columns[measure]]
        return None if None in found else sum(float(mean) for mean, _ in found) / len(found)

    def note(self, name: str) -> str:
        """A sentence to end a caption with, if the paper has such a table or figure."""
        return f" {self.paper.notes[name]}" if self.paper and name in self.paper.notes else ""

    @property
    def unlike_the_paper(self) -> str | None:
        """Why the runs of a paper's preset cannot test its claims, if they cannot."""
        ours = self.study.generations
        if self.paper is None or ours == self.paper.generations:
            return None
        return (
            f"these runs had {counted(ours, 'generation')} a stage, and the paper's "
            f"{self.paper.generations:,}"
        )

    @cached_property
    def unfinished(self) -> str | None:
        done, planned = len(self.runs), len(self.study.conditions) * self.study.replicates
        if done < planned and stopped_runs(self.folder, self.manifest):
            return (
                f"The study is unfinished: {done:,} of its {counted(planned, 'run')} have been "
                "carried on to their full length, and the others are left out."
            )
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
        """Those to `show`; else all of a few conditions, or of many some that span the ranking."""
        if self.chosen:
            return self.of(self.chosen)
        if len(self.conditions) <= MAX_SHOWN:
            return self
        ranked = np.array(ranking(self.measure(self.ranked_on)))
        places = np.linspace(0, len(ranked) - 1, FEATURED_OF_MANY).round().astype(int)
        return self.of(ranked[places].tolist())

    @cached_property
    def chosen(self) -> list[str]:
        """The conditions that the user asks to see, and that have runs."""
        return [c.name for c in self.conditions if c.name in self.settings.show]

    def of(self, names: Sequence[str]) -> Self:
        """The runs of just those conditions."""
        return dataclasses.replace(self, runs=self.runs[self.runs.condition.isin(names)])

    @cached_property
    def tabled(self) -> list[str]:
        """The names of the conditions that get rows in a table: the first phase's, unless many."""
        conditions = self.screened or self.conditions
        few = conditions if len(conditions) <= MAX_COMPARED else self.featured.conditions
        return [condition.name for condition in few]

    @cached_property
    def curve_groups(self) -> dict[str, list[str]]:
        """By its label, the conditions whose runs make each learning curve."""
        return {condition.name: [condition.name] for condition in self.featured.conditions}

    @cached_property
    def manifest(self) -> Manifest:
        return Manifest.load(self.folder.manifest_path)

    def condition(self, name: str) -> Any:
        return self._by_name[name]

    @cached_property
    def _by_name(self) -> dict[str, Any]:
        return {condition.name: condition for condition in self.conditions}

    def ranks(self, measure: str) -> pd.Series:
        """Of the first phase's conditions, from 1 for the highest mean."""
        ranked = ranking(self.measure(measure)[[c.name for c in self.screened]])
        return pd.Series(range(1, len(ranked) + 1), ranked)

    def showcase(self, condition: str) -> dict[str, pd.Series]:
        """The best and the median run, by the score on which champions are chosen."""
        runs = self.by_condition[condition]
        ranked = runs.sort_values(self.champion_column, ascending=False, kind="stable")
        best = {"best": ranked.iloc[0]}
        return best | ({"median": ranked.iloc[len(ranked) // 2]} if len(ranked) > 1 else {})

    def measure(self, name: str) -> pd.DataFrame:
        """One value a run, as a table of `mtevo_jax.report.scores`."""
        return self._measures[name]

    @cached_property
    def _measures(self) -> dict[str, pd.DataFrame]:
        return {name: self.scores_of(columns) for name, columns in self.columns.items()}

    def scores_of(self, columns: list[str], part: str | None = None) -> pd.DataFrame:
        """The mean of those headline columns, or of one part of them, by replicate and condition.

        A run that lacks any score that it should have has no valid score.
        """
        runs = self.runs
        due = {c.name: len({*c.scored_columns} & {*columns}) for c in self.conditions}
        failed = runs[columns].count(axis=1) < runs.condition.map(due)
        scores = runs[[f"{column}_{part}" for column in columns] if part else columns]
        return (
            runs.assign(value=scores.mean(axis=1).mask(failed, INVALID))
            .pivot(index="replicate", columns="condition", values="value")
            .reindex(columns=list(due))
        )

    def comparable(self, measure: str, names: Sequence[str]) -> list[list[str]]:
        """Those conditions that have the measure, in groups that are scored alike."""
        return group_alike(self._scorings(measure, names))

    def scoring_differences(self, measure: str, names: Sequence[str]) -> list[str]:
        """The keys of the settings that give those conditions different tests."""
        return differing_keys(list(self._scorings(measure, names).values()))

    def _scorings(self, measure: str, names: Sequence[str]) -> dict[str, Scoring]:
        scored = set(self.measure(measure)[names].dropna(axis="columns", how="all"))
        if measure not in self._known_scorings:  # a large sweep asks for them again and again
            self._known_scorings[measure] = {
                c.name: self.scoring(c, measure) for c in self.conditions
            }
        return {name: one for name, one in self._known_scorings[measure].items() if name in scored}

    @cached_property
    def _known_scorings(self) -> dict[str, dict[str, Scoring]]:
        return {}

    def analysis(self, kind: str, subject: str, replicate: int | None = None) -> Any:
        path = self.folder.analysis_path(kind, subject, replicate)
        stored = None if path in self.outdated else load_analysis(path)
        return None if stored is None else stored.result

    def analysed_runs(self, condition: str) -> pd.DataFrame:
        return self.by_condition[condition].head(self.settings.champions)

    def analyses(self, kind: str, condition: str) -> dict[int, Any]:
        """By replicate, for those of the analysed runs that have one."""
        replicates = self.analysed_runs(condition).replicate.tolist()
        return {n: found for n in replicates if (found := self.analysis(kind, condition, n))}

    def load(self, model: Any, run: pd.Series, column: str) -> Any:
        path = self.folder.file(run.get(column))
        if (path, model) not in self._files:
            self._files[path, model] = model.load(path)
        return self._files[path, model]

    def champion(self, run: pd.Series, rules: type[R]) -> tuple[NetworkFile, R]:
        """The run's champion and its world's rules. A user's kind is given the study's code."""
        return self.checked(run, self.load(SavedNetwork, run, "champion"), rules)

    def checked(self, run: pd.Series, saved: SavedNetwork, rules: type[R]) -> tuple[NetworkFile, R]:
        """The like for any network of that run."""
        encoding = self.condition(run.condition).network
        network, read = saved.read(encoding.file, rules, "its robot")
        return network.with_code(next(iter(encoding.own_code), None)), read

    def unreadable(self, subject: str, error: InputError) -> str:
        # A report gets shared, so it does not say where the folder lay.
        cause = str(error).splitlines()[0].removeprefix(str(self.folder.path)).lstrip("/\\")
        return f"{subject} could not be examined: {cause.rstrip('.')}."


def champion_of(run: pd.Series) -> str:
    return f"The champion of {run.condition}, replicate {run.replicate},"


def group_alike(scorings: Mapping[str, Scoring]) -> list[list[str]]:
    """The conditions' names, in groups that are scored alike."""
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
