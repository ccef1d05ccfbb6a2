"""The grid in a study: `world = "grid"`, the default."""

import math
from collections.abc import Mapping, Sequence
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from mtevo_jax.inputs.code import Code
from mtevo_jax.inputs.model import AnyCase, Number
from mtevo_jax.networks.threshold.settings import MAX_HIDDEN, Threshold
from mtevo_jax.study.condition import Condition, Defaults, Measures, WorldSettings
from mtevo_jax.study.settings import CommonSettings, Named, check_task
from mtevo_jax.worlds.common.settings import MAX_ROBOTS
from mtevo_jax.worlds.grid.network import MOTORS, STEPS, GridRules, TaskWeights
from mtevo_jax.worlds.grid.scenario import NEEDS_A_HILL
from mtevo_jax.worlds.grid.suite import ArenaSettings

RESERVED = ("scenario",)  # it would clash with a column of runs.csv
VALIDATION: tuple[str, ...] = ("validation_1", "validation_2", "validation_3")

Weights = Annotated[Named[Annotated[Number, Field(ge=0, le=1e9)]], Field(min_length=1)]


class GridWorld(WorldSettings):
    """The tasks are `climb`, `avoid`, `both`, and those under `tasks` and `mixes`."""

    name: ClassVar[str] = "grid"
    defaults: ClassVar[Defaults] = Defaults(
        task="both",
        needs_stages=True,
        generations=10_000,
        networks=("threshold", "dense", "graph"),
        not_for_tests=("scenario", "danger"),  # the very episodes that are trained on
    )
    rules: ClassVar[type[GridRules]] = GridRules
    setup: ClassVar[str] = "mtevo_jax.worlds.grid.setup:GridSetup"
    sketch: ClassVar[str] = "mtevo_jax.worlds.grid.drawing:sketch"
    report: ClassVar[str] = "mtevo_jax.worlds.grid.report:REPORT"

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

    def needs_a_hill(self, task: str) -> bool:
        return bool(self.shares(task).keys() & {"climb", "both"})

    def final_task(self, common: CommonSettings) -> str:
        """The task on which the champion's training quality is measured."""
        return "both" if self.is_juxtaposed else common.stages[-1].task

    def validation_task(self, common: CommonSettings) -> str:
        final = self.final_task(common)
        return "both" if final in STEPS else final

    @model_validator(mode="after")
    def _tasks_are_valid(self) -> Self:
        names = [*STEPS, *self.tasks, *self.mixes]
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
            raise ValueError("own tasks are laid out beforehand, so the scenario cannot be fresh")
        if self.is_juxtaposed and (self.tasks or self.arena.is_fresh):
            raise ValueError("the method 'juxtaposed' takes no own tasks or fresh scenarios")
        return self

    @property
    def task_parts(self) -> Mapping[str, Sequence[str]]:
        parts = {task: [task] for task in (*STEPS, *self.tasks)} | {"both": ["climb", "avoid"]}
        for mix, weights in self.mixes.items():
            parts[mix] = [part for task in sorted(weights) for part in parts[task]]
        return parts

    def measures(self, common: CommonSettings) -> Measures:
        headline = tests = ("train", *VALIDATION)
        # The first validation set keeps the user's own ground, which may have no hill to climb.
        if self.arena.is_flat and self.needs_a_hill(self.validation_task(common)):
            headline = ("train", *VALIDATION[1:])
        parts = tuple(self.part_names)
        others = (*tests, *(f"{test}_{part}" for part in parts for test in tests))
        return Measures(headline, others, parts=parts, is_noisy=self.arena.is_fresh)

    def check_hill(self, task: str) -> None:
        if self.arena.is_flat and self.needs_a_hill(task):
            raise ValueError(NEEDS_A_HILL.format(task))

    def check(self, condition: Condition) -> None:
        common, network, test = condition.common, condition.network, self.test_arena
        for task in common.trained_on:
            self.check_hill(task)
        episodes = self.arena.most_episodes
        condition.check_size(episodes, "episodes", MAX_ROBOTS, "the number of starts")
        if test and test.is_flat and self.needs_a_hill(self.validation_task(common)):
            raise ValueError("the test needs a hill, but test_arena is flat; vary its heights")
        labels, most = sorted(stage.label for stage in common.stages), MAX_HIDDEN // 2 - MOTORS
        is_joinable = isinstance(network, Threshold) and network.hidden <= most
        juxtaposed_faults = {
            "takes no start_from or validate_every": common.start_from or common.validate_every,
            "has no one population, and so no archive": condition.needs_descriptors,
            "needs stages = ['climb', 'avoid']": labels != ["avoid", "climb"],
            f"needs network.kind = 'threshold', and {most} hidden neurons at most": not is_joinable,
        }
        for fault, is_present in juxtaposed_faults.items():
            if self.is_juxtaposed and is_present:
                raise ValueError(f"the method 'juxtaposed' {fault}")
