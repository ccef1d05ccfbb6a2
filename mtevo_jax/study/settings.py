"""The settings that every condition has, whatever its world, network and evolver."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Annotated, Any, Self, TypeVar

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from mtevo_jax.inputs.code import Code, or_code
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.inputs.model import Model, Number, Whole, plain_key, plain_keys
from mtevo_jax.inputs.validation import nearest
from mtevo_jax.study.seeds import StartFrom

LONGEST_NAME = 200
MAX_ROBOTS = 2000
MAX_GENERATIONS = 10_000_000
MAX_STAGES = 100
MAX_VALIDATIONS = 10_000  # along one run
CYCLE_LENGTH = Field(min_length=2, max_length=MAX_STAGES)

Generations = Annotated[Whole, Field(ge=0, le=MAX_GENERATIONS)]


def _task_key(name: str) -> str:
    """It names columns, and is a key in the study file."""
    if not re.fullmatch(r"[a-z]\w{0,39}", key := plain_key(name), re.ASCII):
        raise ValueError(
            f"a task's name is up to 40 letters, digits and hyphens, not {name[:50]!r}"
        )
    return key


def _by_plain_keys(table: Any) -> Any:
    return plain_keys(table) if isinstance(table, dict) else table


T = TypeVar("T")
TaskKey = Annotated[str, AfterValidator(_task_key)]
Named = Annotated[dict[TaskKey, T], BeforeValidator(_by_plain_keys)]


def check_task(task: str, known: Sequence[str]) -> None:
    if task not in known:
        raise ValueError(f"there is no task {task!r}. {nearest(task, known)}")


class StageSettings(Model):
    """A stage trains on one task or a cycle of them, and hands its population to the next stage."""

    task: str
    """The name of one of the world's tasks, or of your own. A cycle needs none."""
    generations: Generations
    """The number of generations to breed. By default it is the condition's `generations`."""
    until: Annotated[Number, Field(ge=-1e38, le=1e38)] | None = None
    """The stage ends early once the champion's fitness reaches this."""

    cycle: Annotated[list[str], CYCLE_LENGTH] | None = None
    """Tasks that take turns. The champion is that of the last turn, and is scored on its task."""

    every: Annotated[Whole, Field(ge=1, le=MAX_GENERATIONS)] | None = None
    """The generations in each turn of a cycle."""

    @classmethod
    def prepare(cls, table: dict[str, Any]) -> dict[str, Any]:
        if isinstance(table.get("task"), list):
            raise ValueError("for tasks that take turns, write cycle = [...] and every = 20")
        if isinstance(cycle := table.get("cycle"), list) and cycle:
            return {"task": cycle[0]} | table
        return table

    @model_validator(mode="after")
    def _ends_on_its_task(self) -> Self:
        if (self.cycle is None) != (self.every is None):
            raise ValueError("cycle and every go together, as in cycle = ['a', 'b'], every = 20")
        if self.cycle is None:
            return self
        if self.task not in self.cycle:
            raise ValueError("a stage has a task or a cycle; keep one")
        if self.until is not None:
            raise ValueError("a cycle cannot end early, since its tasks differ; leave out until")
        return self.with_generations(self.generations)

    def with_generations(self, generations: int) -> Self:
        """A cycle's `task` is the one that it then ends on."""
        stage = self.model_copy(update={"generations": generations})
        if self.cycle is None:
            return stage
        return stage.model_copy(update={"task": self.cycle[stage.switches % len(self.cycle)]})

    @property
    def tasks(self) -> list[str]:
        return self.cycle or [self.task]

    @property
    def switches(self) -> int:
        """How often its task changes. Each time, the population is scored afresh."""
        return max(self.generations - 1, 0) // self.every if self.every else 0

    def switches_by(self, generations: np.ndarray) -> np.ndarray:
        """How often its task has changed by each of those generations."""
        if self.every is None:
            return np.zeros_like(generations)
        return np.maximum(generations - 1, 0) // self.every

    @property
    def label(self) -> str:
        return f"{'/'.join(self.cycle)} every {self.every:,}" if self.cycle else self.task


class NamedStage(StageSettings):
    task: TaskKey
    cycle: Annotated[list[TaskKey], CYCLE_LENGTH] | None = None


class LinkSettings(Model):
    """`links` makes them cost, in threshold networks and in NEAT's graphs.

    The scores in training then have the parts `performance`, which is the task's own fitness, and
    `minus_links`. A champion's scores in `runs.csv` are those of the task alone.
    """

    penalty: Annotated[Number, Field(ge=0, le=1e9)] = 0.0
    """What each link takes from a network's fitness."""

    objective: bool = False
    """Whether few links are an objective of their own, for NEAT or `ga.select = "nsga-ii"`."""

    @property
    def parts(self) -> list[str]:
        """The part scores that it adds. There are none unless links cost."""
        return ["performance", "minus_links"] if self.penalty or self.objective else []


def tidy_name(name: str) -> str:
    """A name seeds its runs, so names that look the same must be the same."""
    return " ".join(unicodedata.normalize("NFC", name).split())


def _printable(name: str) -> str:
    if not 0 < len(name) <= LONGEST_NAME or any(
        unicodedata.category(c) in ("Cc", "Cs") for c in name
    ):
        raise ValueError(
            f"a name should be 1 to {LONGEST_NAME} printable characters, not {name[:40]!r}"
        )
    return name


Name = Annotated[
    str, Field(coerce_numbers_to_str=True), AfterValidator(tidy_name), AfterValidator(_printable)
]
Robots = Annotated[Whole, Field(ge=1, le=MAX_ROBOTS)]


class CommonSettings(Model):
    """A world narrows `stages` to its own tasks, and sets the default of `generations`."""

    name: Name
    """Up to 200 printable characters. It seeds the condition's runs, so renaming changes them."""
    generations: Generations
    """The length of each stage that gives none."""
    stages: Annotated[list[StageSettings], Field(min_length=1, max_length=MAX_STAGES)]
    """The world's tasks, in order, or a table of a stage's keys for each."""
    robots: Robots = 1
    """Islands that share the population. Each needs a controller, or two unless it is NEAT's."""
    islands: Annotated[Whole, Field(ge=1, le=10_000)] = 1
    """Islands that each have a whole population. Your own evolver needs `adopt` for them."""
    migration: Annotated[str | Code, or_code("random-peer", "ring", "all-to-all", "none")] = (
        "random-peer"
    )
    """Who sends their best to whom: `random-peer`, `ring`, `all-to-all`, `none`, or your code."""
    front: dict[str, Number] = Field(default={})
    """Part scores and their reference values. Each run then stores its last front over them."""

    descriptors: bool = False
    """Whether scores have the world's descriptor, for an evolver of your own that needs it."""
    links: LinkSettings = LinkSettings()

    start_from: StartFrom = None
    """Networks for the first population: a file, a list of files, or a results folder.

    A folder gives each replicate the champion of its own. If it has several conditions, name one,
    as in `{ folder = "results/curriculum", condition = "joint" }`. `[]` is none.
    """

    validate_every: Annotated[Whole, Field(ge=1, le=MAX_GENERATIONS)] | None = None
    """The champion so far is also validated in every generation that is a multiple of this."""

    @classmethod
    def prepare(cls, table: dict[str, Any]) -> dict[str, Any]:
        """A stage may be just a task's name; it then runs for the condition's generations."""
        stages = table.get("stages")
        if not isinstance(stages, list | str):
            return table
        usual = {"generations": table.get("generations", cls.model_fields["generations"].default)}
        named = [stages] if isinstance(stages, str) else stages
        tables = [{"task": stage} if isinstance(stage, str) else stage for stage in named]
        return table | {"stages": [inherit(usual, stage) for stage in tables]}

    @model_validator(mode="after")
    def _has_one_kind_of_island(self) -> Self:
        if self.robots > 1 and self.islands > 1:
            raise ValueError("robots splits a population, and islands copies it; set only one")
        return self

    @model_validator(mode="after")
    def _validates_within_the_limit(self) -> Self:
        self.check_validations()
        return self

    def check_validations(self) -> None:
        every = self.validate_every
        if every and sum(stage.generations for stage in self.stages) > every * MAX_VALIDATIONS:
            raise InputError(
                f"a run may be validated {MAX_VALIDATIONS:,} times at most. Raise validate_every."
            )

    @property
    def trained_on(self) -> list[str]:
        """All the tasks that its stages train on, each once."""
        return list(dict.fromkeys(task for stage in self.stages for task in stage.tasks))

    @property
    def island_count(self) -> int:
        return self.robots * self.islands

    @property
    def longest_stage(self) -> int:
        return max(stage.generations for stage in self.stages)


def inherit(shared: Any, own: Any, depth: int = 4) -> Any:
    """Settings may be added to shared code; new code or a map replaces it whole."""
    if depth == 0 or shared is None or not isinstance(own, dict):
        return own
    own = plain_keys(own)
    if own.keys() & {"code", "attachment"}:
        return own
    if not isinstance(shared, dict):
        is_plain = isinstance(shared, Model | int | float | list | str)
        names_code = isinstance(shared, str) and ":" in shared
        return {"code": shared} | own if names_code or not is_plain else own
    shared = plain_keys(shared)
    return shared | {key: inherit(shared.get(key), value, depth - 1) for key, value in own.items()}
