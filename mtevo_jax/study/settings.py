"""What every study says, whatever its world: conditions, replicates and a seed."""

import unicodedata
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self, get_args

from pydantic import AfterValidator, Field, PrivateAttr, model_validator

from mtevo_jax.inputs.code import Code, or_code
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.inputs.model import Model, Whole, plain_keys
from mtevo_jax.inputs.validation import nearest, validate
from mtevo_jax.results.manifest import Program
from mtevo_jax.results.run import START, Position
from mtevo_jax.study.stages import MAX_STAGES, Generations, StageSettings

if TYPE_CHECKING:  # a plan holds JAX arrays, and checking a file should not wait for JAX
    from mtevo_jax.study.plan import RunPlan

DEFAULT_GENERATIONS = 10_000
MAX_RUNS = 1_000_000
LONGEST_NAME = 200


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
Replicates = Annotated[Whole, Field(ge=1, le=MAX_RUNS)]
Migration = Annotated[str | Code, or_code("random-peer", "ring", "all-to-all", "none")]


class Condition(Model):
    """One treatment. A world adds its own tables, and says how a run of it is made."""

    # Whether its parts are unknown until they are built, so that it shares a batch with no other.
    is_opaque: ClassVar[bool] = False
    usual_task: ClassVar[str]  # of a study that names none

    name: Name
    generations: Generations = DEFAULT_GENERATIONS
    stages: Annotated[list[StageSettings], Field(min_length=1, max_length=MAX_STAGES)]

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

    @property
    def parts(self) -> list[str]:
        """Every part score of its tasks, so that all histories have the same columns."""
        return []

    @property
    def more_scores(self) -> list[str]:
        """Its numbers in runs.csv, besides those of every study in its world."""
        return [f"stage_{n}_generations" for n, s in enumerate(self.stages) if s.until is not None]

    @property
    def own_code(self) -> list[Code]:
        return []

    def check_parts(self, parts: Sequence[str]) -> None:
        """Given those that the last stage turns out to have."""

    def plan(self, seed: int, replicate: int) -> "RunPlan":
        raise NotImplementedError

    def structure(self, stage: StageSettings) -> Hashable:
        """Stages with equal structures differ only in traced data, and share a compiled program."""
        raise NotImplementedError

    def shared_kernel(self) -> Hashable:
        """Unless it is None, conditions with equal values can be scored together on a card."""
        return None

    def runs_on_a_core(self, runs: int) -> int:
        """How many a core takes as one batch, of that many like runs."""
        return 1

    def runs_in_a_vector(self) -> int:
        """The runs that fill one SIMD vector; a smaller batch takes just as long."""
        return 1

    def generation_cost(self, stage: StageSettings) -> float:
        """Roughly, in seconds on one core. It orders the runs, and forecasts their time."""
        raise NotImplementedError

    def card_costs(self, stage: StageSettings) -> tuple[float, float]:
        """A generation's seconds on a card: those of the smallest batch, and what each run adds."""
        return self.generation_cost(stage), 0.0

    def concluding_cost(self) -> float:
        """Seconds on one core to set a run up, and to score and store its champion."""
        raise NotImplementedError

    def compiling_cost(self) -> float:
        """Seconds on one core to compile one program."""
        raise NotImplementedError

    def bytes_per_run(self) -> int:
        """Roughly the device memory that a run needs."""
        raise NotImplementedError

    def history_bytes(self) -> int:
        return 100 * (1000 + sum(stage.generations for stage in self.stages))

    def cost(self, since: Position = START) -> float:
        """Of the generations after that one."""
        later = self.stages[since.stage :]
        whole = sum((stage.generations + 1) * self.generation_cost(stage) for stage in later)
        return whole - (since.generation + 1) * self.generation_cost(later[0])

    def card_cost(self, width: int) -> float:
        """Seconds on a card for a whole batch of that width."""
        costs = [(stage.generations + 1, *self.card_costs(stage)) for stage in self.stages]
        return sum(count * (least + width * each) for count, least, each in costs)

    def keeps_a_card_waiting(self, width: int) -> bool:
        """Whether the host's work on such a batch is long enough to be worth overlapping."""
        return width * self.concluding_cost() > 0.2 * self.card_cost(width)

    def lengthened(self, generations: int) -> Self:
        stages = [stage.model_copy(update={"generations": generations}) for stage in self.stages]
        return self.model_copy(update={"generations": generations, "stages": stages})


@dataclass(eq=False)
class CodeMemo:
    """What one command knows of a study's own code. It is no part of the study's value."""

    left_out: dict[str, Code] = field(default_factory=dict)  # with the conditions that had it
    programs: dict[str, Program] = field(default_factory=dict)  # by condition
    replayed: set[tuple[Path, str]] = field(default_factory=set)  # folders and their conditions

    def __eq__(self, other: object) -> bool:
        return isinstance(other, CodeMemo)


class Study(Model):
    """A key that conditions also have is their default, and a table is merged key by key."""

    # The columns of runs.csv that hold scores, and those that the closing table shows.
    scores: ClassVar[tuple[str, ...]] = ()
    headline: ClassVar[tuple[str, ...]] = ()

    name: Name
    world: str
    seed: Annotated[Whole, Field(ge=0, lt=2**63)] = 0
    replicates: Replicates = 10
    generations: Generations = DEFAULT_GENERATIONS
    conditions: Annotated[list[Condition], Field(min_length=1)]
    _code_memo: CodeMemo = PrivateAttr(default_factory=CodeMemo)

    @property
    def code_memo(self) -> CodeMemo:
        return self._code_memo

    def code_library(self) -> dict[str, Code]:
        """All the user's code that it was read with, by label."""
        own = {code.code: code for condition in self.conditions for code in condition.own_code}
        return self._code_memo.left_out | own

    @classmethod
    def condition_model(cls) -> type[Condition]:
        return get_args(cls.model_fields["conditions"].annotation)[0]

    @classmethod
    def prepare(cls, table: dict[str, Any]) -> dict[str, Any]:
        if not isinstance(table.get("conditions"), list):
            return table
        common = (cls.model_fields.keys() & cls.condition_model().model_fields.keys()) - {"name"}
        shared = {key: value for key, value in table.items() if key in common}
        return table | {"conditions": [inherit(shared, entry) for entry in table["conditions"]]}

    @model_validator(mode="after")
    def _conditions_are_distinct(self) -> Self:
        name, count = Counter(condition.name for condition in self.conditions).most_common(1)[0]
        if count > 1:
            raise ValueError(f"{count} conditions are named {name!r}; give each its own name")
        if (runs := len(self.conditions) * self.replicates) > MAX_RUNS:
            raise ValueError(f"{runs:,} runs pass the limit of {MAX_RUNS:,}; use fewer replicates")
        return self

    @property
    def first_phase(self) -> Sequence[Condition]:
        return self.conditions

    def choose(self, rows: Sequence[Mapping[str, Any]]) -> dict[str, int]:
        """The conditions that a second phase follows up, with their ranks in these results."""
        return {}

    def later_conditions(self, chosen: Sequence[str]) -> Sequence[Condition]:
        """The second phase, given what was chosen."""
        return []

    @property
    def more_scores(self) -> list[str]:
        return list(dict.fromkeys(name for c in self.conditions for name in c.more_scores))

    def placeholders(self) -> list[str]:
        """As many conditions as a second phase will choose, for a forecast."""
        return []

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
            for name in wanted.difference(possible):
                hint = nearest(name, list(possible))
                raise InputError(f"{self.name} has no condition {name!r}. {hint}")
            conditions = [condition for name, condition in possible.items() if name in wanted]
        if generations is not None:
            conditions = [condition.lengthened(generations) for condition in conditions]
        study = self.replaced("the options", conditions=conditions, **changes)
        study.code_memo.left_out = self._code_memo.left_out if only is None else self.code_library()
        return study

    def replaced(self, source: str, **changes: Any) -> Self:
        return validate(type(self), dict(self) | changes, source)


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
