"""A study: its conditions, replicates and seed, any second phase, and what it asks of a report."""

import math
import statistics
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import Field, PlainSerializer, PlainValidator, PrivateAttr

from mtevo_jax.core.formatting import counted
from mtevo_jax.inputs.code import Code
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.inputs.model import AnyCase, Model, Number, Whole, explained, nearest, validate
from mtevo_jax.results.folder import ResultsFolder, stopped_runs
from mtevo_jax.results.manifest import Manifest
from mtevo_jax.study.condition import Condition, WorldSettings
from mtevo_jax.study.retests import Retest
from mtevo_jax.study.schema import Catalogue
from mtevo_jax.study.settings import Generations, Name, Robots, tidy_name

WIDTH = 7.0  # inches: the text width of a two-column paper
FONT_SIZE = 8.5
MIN_INCHES_PER_POINT = 0.32  # any narrower, and a panel has no room beside its labels
MAX_SHOWN = 12  # conditions in one figure, each with a colour of its own

Contrast = Annotated[list[Name], Field(min_length=2, max_length=2)]


class ReportSettings(Model):
    """`report` holds the study's questions, and the look of its figures. It changes no run."""

    control: Name | None = None
    """The condition that each of the others is tested against, in place of testing all pairs."""
    contrasts: list[Contrast] = Field(default=[])
    """The pairs to test, each as `["a", "b"]` for a minus b. A `control` adds its own to them."""
    primary: Annotated[str, AnyCase] | None = None
    """The measure that leads: `training`, `validation`, `best`, `retest`, `test`, `coverage`,
    `qd_score` or `solved`, if the study has it. The others are then marked as secondary."""
    margin: Annotated[Number, Field(gt=0)] | None = None
    """The largest difference in score that does not matter. Conditions that are shown to differ by
    less are called equivalent. With a `primary` of `coverage`, `qd_score` or `solved`, it is a
    difference in that."""
    champions: Annotated[Whole, Field(ge=1)] = 10
    """How many champions of each condition are analysed, from the first replicate on."""
    width: Annotated[Number, Field(ge=2, le=30)] = WIDTH
    """The width of every figure, in inches. One column of a paper is about 3.4."""
    font_size: Annotated[Number, Field(ge=5, le=30)] = FONT_SIZE
    """The size of the figures' text, in points."""
    generation_axis: Annotated[Literal["auto", "linear", "log"], AnyCase] = "auto"
    """The scale of the figures' generations. `auto` is linear up to 1,000 of them."""
    show: Annotated[list[Name], Field(max_length=MAX_SHOWN)] = Field(default=[])
    """The conditions that the figures show and the analyses examine. By default that is all of up
    to 12, or else six that span the ranking. The tests of scores always cover all."""

    @classmethod
    def prepare(cls, table: dict[str, Any]) -> dict[str, Any]:
        contrasts = table.get("contrasts")
        if isinstance(contrasts, list) and any(isinstance(pair, str) for pair in contrasts):
            raise ValueError('contrasts is a list of pairs, as in contrasts = [["a", "b"]]')
        return table | {"show": [show]} if isinstance(show := table.get("show"), str) else table

    @pydantic.model_validator(mode="after")
    def _is_consistent(self) -> Self:
        met = set()
        for first, second in self.contrasts:
            if first == second:
                raise ValueError(f"a contrast sets {first!r} against itself; name two conditions")
            if (pair := frozenset((first, second))) in met:
                raise ValueError(f"contrasts has {first!r} and {second!r} twice; keep one")
            met.add(pair)
        if self.width < (least := round(MIN_INCHES_PER_POINT * self.font_size, 6)):
            cause = f"text of {self.font_size:g} points does not fit in {self.width:g} inches"
            remedy = f"raise the width to {math.ceil(10 * least) / 10:g}, or lower the font size"
            raise ValueError(f"{cause}; {remedy}")
        return self

    @property
    def names_its_pairs(self) -> bool:
        return self.control is not None or bool(self.contrasts)

    def planned_pairs(self, names: Sequence[str]) -> list[tuple[str, str]]:
        """The contrasts, then each of those conditions against any control."""
        pairs = [(first, second) for first, second in self.contrasts]
        if (control := self.control) is None:
            return pairs
        covered = {control, *(name for pair in pairs if control in pair for name in pair)}
        return pairs + [(name, control) for name in names if name not in covered]

    def check(self, conditions: Sequence[Condition]) -> None:
        """Raise a `ValueError` for what a study of those conditions cannot answer."""
        names = [condition.name for condition in conditions]
        check_names("report.control", [self.control] if self.control else [], names)
        check_names("report.contrasts", [name for pair in self.contrasts for name in pair], names)
        check_names("report.show", self.show, names)
        measures = [*measures_of(conditions), *titles_of(conditions)]
        if self.primary is not None and self.primary not in measures:
            can_have_one = self.primary == "test" and hasattr(conditions[0].world, "test_arena")
            remedy = "Set test_arena." if can_have_one else nearest(self.primary, measures)
            raise ValueError(f"report.primary: the study has no measure {self.primary!r}. {remedy}")


def check_names(key: str, given: Sequence[str], known: Sequence[str]) -> None:
    """Raise a `ValueError`, which blames `key`, for a name that is no condition's."""
    if wrong := [name for name in given if name not in known]:
        raise ValueError(f"{key}: there is no condition {wrong[0]!r}. {nearest(wrong[0], known)}")


def measures_of(conditions: Sequence[Condition]) -> list[str]:
    """The report's names for the conditions' scores."""
    columns = dict.fromkeys(column for c in conditions for column in c.measures.headline)
    stems = [column.partition("_")[0] for column in columns]
    held_out = [name for name in ("validation", "retest", "test") if name in stems]
    return ["training" if "train" in columns else conditions[0].measures.ranked_by, *held_out]


def columns_of(conditions: Sequence[Condition], measure: str) -> list[str]:
    """The columns of runs.csv whose mean is that measure."""
    stem = "train" if measure == "training" else measure
    headline = {column for condition in conditions for column in condition.measures.headline}
    return sorted(column for column in headline if stem in (column, column.partition("_")[0]))


def titles_of(conditions: Sequence[Condition]) -> dict[str, str]:
    """The columns besides champions' scores that the report tests, with the words for each."""
    return {column: words for c in conditions for column, words in c.measures.titles.items()}


MAX_RUNS = 1_000_000


class SecondPhase(Model):
    """The conditions with some ranks are run again, with each number of robots."""

    ranks: Annotated[list[Annotated[Whole, Field(ge=1)]], Field(min_length=1)]
    """The ranks to follow up, from 1 for the highest mean `train`, or else `best`."""
    robots: Annotated[list[Robots], Field(min_length=1)] = Field(default=[1, 2, 4])
    """The numbers of robots."""


# A condition is read by the `Schema`, and is written as the flat keys of a study file.
Unvalidated = PlainValidator(lambda entry: entry)
ConditionTable = Annotated[Condition, Unvalidated, PlainSerializer(lambda c: c.settings())]


class Study(Model):
    """A study with every condition spelt out. `study.reading` makes one from a file's keys."""

    name: Name
    """It names the default results folder, and is by default the file's name."""
    world: str
    """One of the worlds that docs/parts.md lists, or your code."""
    seed: Annotated[Whole, Field(ge=0, lt=2**63)] = 0
    """With a condition's name and a replicate, it decides every random draw."""
    replicates: Annotated[Whole, Field(ge=1, le=MAX_RUNS)]
    """Runs of each condition."""
    generations: Generations
    """The length of each stage that gives none."""
    conditions: Annotated[list[ConditionTable], Field(min_length=1)]
    """The treatments to compare."""
    second_phase: SecondPhase | None = None
    report: ReportSettings = ReportSettings()
    retest: list[Retest] = Field(default=[])
    """Other settings, under which the champions are scored before the report is written."""

    _catalogue: Catalogue = PrivateAttr()
    _defaults: dict[str, Model] = PrivateAttr(default_factory=dict)
    _left_out: dict[str, Code] = PrivateAttr(default_factory=dict)  # the code of other conditions

    @property
    def catalogue(self) -> Catalogue:
        """The parts that it was read with."""
        return self._catalogue

    @property
    def defaults(self) -> dict[str, Model]:
        """The tables at the top of its file, with every default filled in."""
        return self._defaults

    @property
    def by_name(self) -> dict[str, Condition]:
        return {condition.name: condition for condition in self.conditions}

    @property
    def world_type(self) -> type[WorldSettings]:
        return type(self.conditions[0].world)

    def read_with(self, catalogue: Catalogue, defaults: dict[str, Model]) -> Self:
        """Record the catalogue and the top-level tables that it was read with. Returns itself."""
        self._catalogue, self._defaults = catalogue, defaults
        return self

    def can_do(self, retest: Retest) -> bool:
        """Whether it has the conditions that a retest names, which `--only` may have left out."""
        return {retest.like, *retest.only} <= {None, *self.by_name}

    def code_library(self) -> dict[str, Code]:
        """All the user's code that it was read with, by label."""
        own = {code.code: code for condition in self.conditions for code in condition.own_code}
        return self._left_out | own

    @pydantic.model_serializer(mode="wrap")
    def _with_defaults(self, dump: pydantic.SerializerFunctionWrapHandler) -> dict[str, Any]:
        return dump(self) | self._defaults

    def replaced(self, source: str, **changes: Any) -> Self:
        """Validate a copy with those changes. An error's message begins with `source`."""
        study = validate(type(self), dict(self) | changes, source)
        name, count = Counter(condition.name for condition in study.conditions).most_common(1)[0]
        if count > 1:
            raise InputError(f"{source}: {count} conditions are named {name!r}; rename them.")
        if (runs := len(study.conditions) * study.replicates) > MAX_RUNS:
            raise InputError(f"{source}: {runs:,} runs pass the limit of {MAX_RUNS:,}; use fewer.")
        first, *others = (getattr(c.world, "test_arena", None) for c in study.conditions)
        if any(arena is not first and arena != first for arena in others):
            raise InputError(
                f"{source}: test_arena is the same for all conditions; set it at the top alone."
            )
        if study.second_phase:
            with explained(f"{source}: second_phase cannot be run"):
                for condition in study.first_phase:
                    condition.with_robots(max(study.second_phase.robots))
        return study.read_with(self._catalogue, self._defaults)

    @property
    def later_robots(self) -> list[int]:
        """The numbers of robots in any second phase."""
        return list(dict.fromkeys(self.second_phase.robots)) if self.second_phase else []

    @property
    def first_phase(self) -> list[Condition]:
        later = tuple(f"-robots-{robots}" for robots in self.later_robots)
        return [condition for condition in self.conditions if not condition.name.endswith(later)]

    @property
    def columns(self) -> list[str]:
        """The columns of runs.csv that hold numbers, as far as its settings tell."""
        names = [name for c in self.conditions for name in c.measures.headline]
        return list(dict.fromkeys(names + [n for c in self.conditions for n in c.measures.others]))

    def choose(self, rows: Sequence[Mapping[str, Any]]) -> dict[str, int]:
        """Choose the conditions that a second phase follows up. Returns their ranks by name."""
        if self.second_phase is None:
            return {}
        scores: dict[str, list[float]] = {condition.name: [] for condition in self.first_phase}
        for row in rows:
            score = row[self.conditions[0].measures.ranked_by]
            scores.get(row["condition"], []).append(-math.inf if score is None else score)
        ranking = sorted(scores, key=lambda name: -statistics.fmean(scores[name]))
        return {name: n for n, name in enumerate(ranking, 1) if n in self.second_phase.ranks}

    def placeholders(self) -> list[str]:
        """Name as many conditions as a second phase will choose, before it has chosen."""
        ranks = set(self.second_phase.ranks if self.second_phase else [])
        return [c.name for rank, c in enumerate(self.first_phase, 1) if rank in ranks]

    def later_conditions(self, chosen: Sequence[str]) -> list[Condition]:
        """The conditions of the second phase, given the names that were chosen."""
        by_name = {condition.name: condition for condition in self.first_phase}
        known = [by_name[name] for name in chosen if name in by_name]
        return [condition.with_robots(n) for condition in known for n in self.later_robots]

    def every_condition(self) -> list[Condition]:
        """Its conditions, and all that a second phase could have."""
        return [*self.conditions, *self.later_conditions([c.name for c in self.conditions])]

    def adjusted(self, *, only: str | Sequence[str] | None = None, **options: int | None) -> Self:
        """Keep `only` some conditions, and change any of `replicates`, `generations` and `seed`.

        None leaves a setting as it is. `generations` applies to every stage.
        """
        changes = {key: value for key, value in options.items() if value is not None}
        conditions = self.conditions
        if only is not None:
            possible = {condition.name: condition for condition in self.every_condition()}
            wanted = {tidy_name(name) for name in ([only] if isinstance(only, str) else only)}
            if unknown := sorted(wanted.difference(possible)):
                hint = nearest(unknown[0], list(possible))
                raise InputError(f"{self.name} has no condition {unknown[0]!r}. {hint}")
            conditions = [condition for name, condition in possible.items() if name in wanted]
        if (generations := options.get("generations")) is not None:
            conditions = [condition.with_generations(generations) for condition in conditions]
        study = self.replaced("the options", conditions=conditions, **changes)
        study._left_out = self._left_out if only is None else self.code_library()
        return study


def unfinished(study: Study, folder: ResultsFolder, runs: int) -> str:
    """A sentence on what a folder with that many of a study's runs lacks, if it lacks any."""
    opening, planned = "The study is unfinished:", len(study.conditions) * study.replicates
    if runs < planned:
        done = f"{runs:,} of its {counted(planned, 'run')}"
        if stopped_runs(folder, Manifest.load(folder.manifest_path)):
            return f"{opening} {done} have their full length, and the others are shorter."
        return f"{opening} {done} {'is' if runs == 1 else 'are'} finished."
    is_waiting = study.placeholders() and len(study.first_phase) == len(study.conditions)
    return f"{opening} its second phase has not begun." if is_waiting else ""
