"""What every study says, whatever its world: conditions, replicates and a seed."""

import unicodedata
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self, get_args

from pydantic import AfterValidator, Field, model_validator

from mtevo_jax.inputs.errors import InputError
from mtevo_jax.inputs.model import Model, Whole, plain_keys
from mtevo_jax.inputs.validation import nearest, validate

if TYPE_CHECKING:  # a plan holds JAX arrays, and checking a file should not wait for JAX
    from mtevo_jax.study.plan import RunPlan

DEFAULT_GENERATIONS = 10_000
MOST_GENERATIONS = 10_000_000
MOST_STAGES = 100
MOST_RUNS = 1_000_000


def tidy_name(name: str) -> str:
    """A name seeds its runs, so names that look the same must be the same."""
    return " ".join(unicodedata.normalize("NFC", name).split())


def _printable(name: str) -> str:
    if not 0 < len(name) <= 200 or any(unicodedata.category(c) in ("Cc", "Cs") for c in name):
        raise ValueError(f"a name should be 1 to 200 printable characters, not {name[:40]!r}")
    return name


Name = Annotated[
    str, Field(coerce_numbers_to_str=True), AfterValidator(tidy_name), AfterValidator(_printable)
]
Replicates = Annotated[Whole, Field(ge=1, le=MOST_RUNS)]
Generations = Annotated[Whole, Field(ge=0, le=MOST_GENERATIONS)]


class StageSettings(Model):
    task: str
    generations: Generations


class Condition(Model):
    """One treatment. A world adds its own tables, and says how a run of it is made."""

    # Every part score that the world's tasks give, so that all histories have the same columns.
    parts: ClassVar[tuple[str, ...]] = ()

    name: Name
    generations: Generations = DEFAULT_GENERATIONS
    stages: Annotated[list[StageSettings], Field(min_length=1, max_length=MOST_STAGES)]

    @classmethod
    def prepare(cls, table: dict[str, Any]) -> dict[str, Any]:
        """A stage may be just a task's name; it then runs for the condition's generations."""
        stages = table.get("stages")
        if not isinstance(stages, list | str):
            return table
        usual = {"generations": table.get("generations", cls.model_fields["generations"].default)}
        named = [stages] if isinstance(stages, str) else stages
        tables = [{"task": stage} if isinstance(stage, str) else stage for stage in named]
        return table | {"stages": [_inherit(usual, stage) for stage in tables]}

    def plan(self, seed: int, replicate: int) -> "RunPlan":
        raise NotImplementedError

    def structure(self) -> Hashable:
        """Conditions with equal structures differ only in traced data, and may share a batch."""
        return self.name

    def runs_on_a_core(self) -> int:
        return 1

    def generation_cost(self, stage: StageSettings) -> float:
        """In any unit. It orders the runs and paces the progress bar."""
        raise NotImplementedError

    def bytes_per_run(self) -> int:
        """Roughly the device memory that a run needs."""
        raise NotImplementedError

    def cost(self) -> float:
        return sum((stage.generations + 1) * self.generation_cost(stage) for stage in self.stages)


class Study(Model):
    """A key that conditions also have is their default, and a table is merged key by key."""

    # The columns that the closing table shows.
    headline: ClassVar[tuple[str, ...]] = ()

    name: Name
    world: str
    seed: Annotated[Whole, Field(ge=0, lt=2**63)] = 0
    replicates: Replicates = 10
    generations: Generations = DEFAULT_GENERATIONS
    conditions: Annotated[list[Condition], Field(min_length=1)]

    @classmethod
    def prepare(cls, table: dict[str, Any]) -> dict[str, Any]:
        if not isinstance(table.get("conditions"), list):
            return table
        (condition,) = get_args(cls.model_fields["conditions"].annotation)
        common = (cls.model_fields.keys() & condition.model_fields.keys()) - {"name"}
        shared = {key: value for key, value in table.items() if key in common}
        return table | {"conditions": [_inherit(shared, entry) for entry in table["conditions"]]}

    @model_validator(mode="after")
    def _conditions_are_distinct(self) -> Self:
        name, count = Counter(condition.name for condition in self.conditions).most_common(1)[0]
        if count > 1:
            raise ValueError(f"{count} conditions are named {name!r}; give each its own name")
        if (runs := len(self.conditions) * self.replicates) > MOST_RUNS:
            raise ValueError(f"{runs:,} runs pass the limit of {MOST_RUNS:,}; use fewer replicates")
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
        changes = {"replicates": replicates, "generations": generations, "seed": seed}
        data = self.model_dump()
        data |= {key: value for key, value in changes.items() if value is not None}
        if only is not None:
            possible = {condition.name: condition for condition in self.every_condition()}
            names = list(possible)
            only = [tidy_name(name) for name in only]
            for name in set(only).difference(names):
                raise InputError(f"{self.name} has no condition {name!r}. {nearest(name, names)}")
            data["conditions"] = [c.model_dump() for name, c in possible.items() if name in only]
        if generations is not None:
            for condition in data["conditions"]:
                for table in (condition, *condition["stages"]):
                    table["generations"] = generations
        return validate(type(self), data, "the options")


def _inherit(shared: Any, own: Any, depth: int = 3) -> Any:
    if depth == 0 or not (isinstance(shared, dict) and isinstance(own, dict)):
        return own
    shared, own = plain_keys(shared), plain_keys(own)
    return shared | {key: _inherit(shared.get(key), value, depth - 1) for key, value in own.items()}
