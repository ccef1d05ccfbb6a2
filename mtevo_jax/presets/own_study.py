"""The settings of a study whose problems and evolver are the user's own."""

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from mtevo_jax.inputs.code import Code, structure_of
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.inputs.model import AnyCase, Number, Whole
from mtevo_jax.study.settings import Condition, Migration, Study
from mtevo_jax.study.stages import (
    MAX_STAGES,
    Generations,
    Named,
    NamedStage,
    StageSettings,
    TaskKey,
    check_task,
)

if TYPE_CHECKING:
    from mtevo_jax.study.plan import RunPlan

Count = Annotated[Whole, Field(ge=1, le=10_000)]


class OwnCondition(Condition):
    usual_task: ClassVar[str] = "task"
    is_opaque: ClassVar[bool] = True

    generations: Generations = 100
    stages: Annotated[list[NamedStage], Field(min_length=1, max_length=MAX_STAGES)]  # type: ignore[assignment]
    evolver: Code
    tasks: Named[Code]
    validation: TaskKey | None = None
    retests: Count = 10
    islands: Count = 1
    migration: Migration = "random-peer"
    front: dict[str, Number] = Field(default={})  # each objective's reference value

    @model_validator(mode="after")
    def _has_its_tasks(self) -> Self:
        for task in filter(None, [*(stage.task for stage in self.stages), self.validation]):
            check_task(task, list(self.tasks))
        return self

    @property
    def own_code(self) -> list[Code]:
        used = {self.validation, *(stage.task for stage in self.stages)}
        tasks = [code for name, code in self.tasks.items() if name in used]
        parts = [self.evolver, self.migration, *tasks]
        return [part for part in parts if isinstance(part, Code)]

    @property
    def more_scores(self) -> list[str]:
        return super().more_scores + ["hypervolume"] * bool(self.front)

    def check_parts(self, parts: Sequence[str]) -> None:
        for name in self.front.keys() - set(parts):
            raise InputError(f"front names {name!r}, but the last stage's parts are {list(parts)}.")

    def plan(self, seed: int, replicate: int) -> "RunPlan":
        from mtevo_jax.presets.own_runs import plan_run

        return plan_run(self, seed, replicate)

    def structure(self, stage: StageSettings) -> Hashable:
        parts = self.evolver, self.tasks[stage.task], self.migration
        return *map(structure_of, parts), self.islands, stage.until is None

    def generation_cost(self, stage: StageSettings) -> float:
        return 1e-3

    def concluding_cost(self) -> float:
        return 0.02

    def compiling_cost(self) -> float:
        return 5

    def bytes_per_run(self) -> int:
        return 2**24 + self.history_bytes()


class OwnStudy(Study):
    headline: ClassVar[tuple[str, ...]] = ("best", "train", "validation")
    scores: ClassVar[tuple[str, ...]] = headline

    world: Annotated[Literal["own"], AnyCase] = "own"
    generations: Generations = 100
    conditions: Annotated[list[OwnCondition], Field(min_length=1)]  # type: ignore[assignment]
