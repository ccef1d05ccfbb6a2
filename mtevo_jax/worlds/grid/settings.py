"""The grid's keys in a study, and the tasks that they define."""

import math
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from mtevo_jax.inputs.code import Code
from mtevo_jax.inputs.model import AnyCase, Model, Number
from mtevo_jax.study.settings import CommonSettings, Named, check_task
from mtevo_jax.worlds.grid.rules import STEPS, TaskWeights
from mtevo_jax.worlds.grid.suite import ArenaSettings

RESERVED = ("scenario",)  # it would clash with a column of runs.csv
VALIDATION: tuple[str, ...] = ("validation_1", "validation_2", "validation_3")

Weights = Annotated[Named[Annotated[Number, Field(ge=0, le=1e9)]], Field(min_length=1)]


class GridSettings(Model):
    method: Annotated[Literal["curriculum", "juxtaposed"], AnyCase] = "curriculum"
    """With `juxtaposed`, the stages `climb` and `avoid` each evolve a network of `network.hidden`
    neurons, and the two are joined."""
    arena: ArenaSettings = ArenaSettings()
    test_arena: ArenaSettings | None = None
    """The keys of `arena`, for one arena in which every condition's champions are also scored."""

    task_weights: TaskWeights = TaskWeights()
    tasks: Named[Code] = Field(default={})
    """Your own tasks, by name."""
    mixes: Named[Weights] = Field(default={})
    """By name, the weight of each task in a mix."""

    @property
    def task_names(self) -> list[str]:
        return [*STEPS, *self.tasks, *self.mixes]

    @property
    def part_names(self) -> list[str]:
        return ["climb", "avoid", *sorted(self.tasks)]

    @property
    def has_own_tasks(self) -> bool:
        return bool(self.tasks or self.mixes)

    @property
    def is_juxtaposed(self) -> bool:
        return self.method == "juxtaposed"

    def shares(self, task: str) -> dict[str, float]:
        """The tasks that it is made of, with weights that add up to 1."""
        weights = self.mixes.get(task, {task: 1})
        return {name: weights[name] / math.fsum(weights.values()) for name in sorted(weights)}

    def weightless(self, task: str) -> tuple[int, ...]:
        """The places in `shares` of the tasks whose weight is 0."""
        return tuple(n for n, share in enumerate(self.shares(task).values()) if share == 0)

    def needs_a_hill(self, task: str) -> bool:
        return bool(self.shares(task).keys() & {"climb", "both"})

    def final_task(self, common: CommonSettings) -> str:
        """What the champion's training quality is measured on."""
        return "both" if self.is_juxtaposed else common.stages[-1].task

    def validation_task(self, common: CommonSettings) -> str:
        final = self.final_task(common)
        return "both" if final in STEPS else final

    @model_validator(mode="after")
    def _tasks_are_sound(self) -> Self:
        names = self.task_names
        if taken := [name for name in names if names.count(name) > 1 or name in RESERVED]:
            raise ValueError(f"the name {taken[0]!r} is taken; give the task another")
        for name, weights in self.mixes.items():
            for task in weights:
                check_task(task, [*STEPS, *self.tasks])
            if not any(weights.values()):
                raise ValueError(f"every weight of mixes.{name} is 0; make one positive")
            if "both" in weights and weights.keys() & {"climb", "avoid"}:
                raise ValueError(f"mixes.{name} has both, and one of its parts again; keep either")
        if self.tasks and self.arena.is_fresh:
            raise ValueError(
                "your own tasks are laid out beforehand, so the scenario cannot be fresh"
            )
        if self.is_juxtaposed and (self.tasks or self.arena.is_fresh):
            raise ValueError("the method 'juxtaposed' takes no own tasks or fresh scenarios")
        return self
