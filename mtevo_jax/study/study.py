"""A study: its conditions, replicates and seed, and any second phase."""

import math
import statistics
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    Field,
    PlainSerializer,
    PlainValidator,
    PrivateAttr,
    SerializerFunctionWrapHandler,
    ValidationInfo,
    model_serializer,
    model_validator,
)

from mtevo_jax.inputs.code import Code
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.inputs.model import Model, Whole
from mtevo_jax.inputs.validation import nearest, validate
from mtevo_jax.results.manifest import Program
from mtevo_jax.study.catalogue import Catalogue
from mtevo_jax.study.condition import Condition
from mtevo_jax.study.parts import World
from mtevo_jax.study.report_settings import ReportSettings
from mtevo_jax.study.settings import Generations, Name, Robots, tidy_name

MAX_RUNS = 1_000_000


@dataclass(eq=False)
class CodeMemo:
    """What one command knows of a study's own code. It is no part of the study's value."""

    left_out: dict[str, Code] = field(default_factory=dict)  # with the conditions that had it
    programs: dict[str, Program] = field(default_factory=dict)  # by condition
    state_bytes: dict[Hashable, int | None] = field(default_factory=dict)  # by a run's programs
    fitted: set[Hashable] = field(default_factory=set)  # seeds, and the shapes that they fit
    replayed: set[tuple[Path, str]] = field(default_factory=set)  # folders and their conditions

    def __eq__(self, other: object) -> bool:
        return isinstance(other, CodeMemo)


class SecondPhase(Model):
    """The conditions with some ranks are run again, with each number of robots."""

    ranks: Annotated[list[Annotated[Whole, Field(ge=1)]], Field(min_length=1)]
    """The ranks to follow up, from 1 for the highest mean `train`, or in foraging `best`."""
    robots: Annotated[list[Robots], Field(min_length=1)] = Field(default=[1, 2, 4])
    """The numbers of robots."""


def _read_condition(entry: Any, info: ValidationInfo) -> Condition:
    context: Any = info.context
    return entry if isinstance(entry, Condition) else context["schema"].condition(entry, context)


# A condition, which is read from its flat keys and written as them.
ConditionTable = Annotated[
    Condition, PlainValidator(_read_condition), PlainSerializer(lambda one: one.settings())
]


class Study(Model):
    """Every condition is spelt out. `study.reading` makes one from a file's keys."""

    name: Name
    """It names the default results folder, and is by default the file's name."""
    world: str
    """`grid`, `foraging`, `maze`, `own`, or your code."""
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

    _catalogue: Catalogue = PrivateAttr()
    _defaults: dict[str, Model] = PrivateAttr(default_factory=dict)
    _code_memo: CodeMemo = PrivateAttr(default_factory=CodeMemo)

    @property
    def catalogue(self) -> Catalogue:
        """The parts that it was read with."""
        return self._catalogue

    @property
    def defaults(self) -> dict[str, Model]:
        """The tables at the top of its file, with every default filled in."""
        return self._defaults

    @property
    def code_memo(self) -> CodeMemo:
        return self._code_memo

    @property
    def world_type(self) -> type[World]:
        return type(self.conditions[0].world)

    def read_with(self, catalogue: Catalogue, defaults: dict[str, Model]) -> Self:
        """Note how it was read, and give it back."""
        self._catalogue, self._defaults = catalogue, defaults
        return self

    def code_library(self) -> dict[str, Code]:
        """All the user's code that it was read with, by label."""
        own = {code.code: code for condition in self.conditions for code in condition.own_code}
        return self._code_memo.left_out | own

    @model_serializer(mode="wrap")
    def _with_defaults(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return dump(self) | self._defaults

    @model_validator(mode="after")
    def _conditions_are_distinct(self) -> Self:
        name, count = Counter(condition.name for condition in self.conditions).most_common(1)[0]
        if count > 1:
            raise ValueError(f"{count} conditions are named {name!r}; give each its own name")
        if (runs := len(self.conditions) * self.replicates) > MAX_RUNS:
            raise ValueError(f"{runs:,} runs pass the limit of {MAX_RUNS:,}; use fewer replicates")
        return self

    @model_validator(mode="after")
    def _has_one_test_arena(self) -> Self:
        first, *others = (getattr(c.world, "test_arena", None) for c in self.conditions)
        if any(arena is not first and arena != first for arena in others):
            raise ValueError("test_arena is the same for all conditions; set it at the top alone")
        return self

    @model_validator(mode="after")
    def _second_phase_can_run(self) -> Self:
        if self.second_phase:
            for condition in self.first_phase:
                try:
                    condition.with_robots(max(self.second_phase.robots))
                except ValueError as error:
                    raise ValueError(f"second_phase cannot be run: {_cause(error)}") from None
        return self

    @property
    def first_phase(self) -> list[Condition]:
        numbers = self.second_phase.robots if self.second_phase else []
        later = tuple(f"-robots-{robots}" for robots in numbers)
        return [condition for condition in self.conditions if not condition.name.endswith(later)]

    @property
    def headline(self) -> list[str]:
        """The scores that the closing table shows."""
        of_archives = {name: None for c in self.conditions for name in c.algorithm.archive_scores}
        return [*self.world_type.headline, *self.conditions[0].world.test_columns, *of_archives]

    @property
    def more_scores(self) -> list[str]:
        return list(dict.fromkeys(name for c in self.conditions for name in c.more_scores))

    def choose(self, rows: Sequence[Mapping[str, Any]]) -> dict[str, int]:
        """The conditions that a second phase follows up, with their ranks in these results."""
        if self.second_phase is None:
            return {}
        scores: dict[str, list[float]] = {condition.name: [] for condition in self.first_phase}
        for row in rows:
            score = row[self.world_type.ranked_by]
            scores.get(row["condition"], []).append(-math.inf if score is None else score)
        ranking = sorted(scores, key=lambda name: -statistics.fmean(scores[name]))
        return {
            name: rank for rank, name in enumerate(ranking, 1) if rank in self.second_phase.ranks
        }

    def placeholders(self) -> list[str]:
        """As many conditions as a second phase will choose, for a forecast."""
        ranks = set(self.second_phase.ranks if self.second_phase else [])
        return [c.name for rank, c in enumerate(self.first_phase, 1) if rank in ranks]

    def later_conditions(self, chosen: Sequence[str]) -> list[Condition]:
        """The second phase, given what was chosen."""
        if self.second_phase is None:
            return []
        numbers = dict.fromkeys(self.second_phase.robots)
        by_name = {condition.name: condition for condition in self.first_phase}
        return [by_name[name].with_robots(n) for name in chosen if name in by_name for n in numbers]

    def every_condition(self) -> list[Condition]:
        """Its own, and any that a second phase could have."""
        return [*self.conditions, *self.later_conditions([c.name for c in self.conditions])]

    def adjusted(
        self,
        *,
        replicates: int | None = None,
        generations: int | None = None,
        seed: int | None = None,
        only: Sequence[str] | None = None,
    ) -> Self:
        """The study with these changes. `generations` applies to every stage."""
        given = {"replicates": replicates, "generations": generations, "seed": seed}
        changes = {key: value for key, value in given.items() if value is not None}
        conditions = self.conditions
        if only is not None:
            possible = {condition.name: condition for condition in self.every_condition()}
            wanted = {tidy_name(name) for name in only}
            if unknown := sorted(wanted.difference(possible)):
                hint = nearest(unknown[0], list(possible))
                raise InputError(f"{self.name} has no condition {unknown[0]!r}. {hint}")
            conditions = [condition for name, condition in possible.items() if name in wanted]
        if generations is not None:
            conditions = [condition.lengthened(generations) for condition in conditions]
        study = self.replaced("the options", conditions=conditions, **changes)
        study.code_memo.left_out = self._code_memo.left_out if only is None else self.code_library()
        return study

    def replaced(self, source: str, **changes: Any) -> Self:
        study = validate(type(self), dict(self) | changes, source)
        return study.read_with(self._catalogue, self._defaults)


def _cause(error: ValueError) -> str:
    """Without the heading that pydantic gives its errors."""
    problems = getattr(error, "errors", None)
    return problems()[0]["msg"].removeprefix("Value error, ") if problems else str(error)
