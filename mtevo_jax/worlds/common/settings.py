"""The keys of a study, and of a champion's file, in any world that is scored on trials.

A new world subclasses `RobotWorld` with a table of its own settings, and `RobotRules` with a `make`
that turns that table into its class.
"""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, StrictBool, StrictFloat, StrictInt, StrictStr

from mtevo_jax.inputs.model import AnyCase, Model, Whole
from mtevo_jax.networks.files import WorldRules
from mtevo_jax.study.condition import Condition, Measures, WorldSettings
from mtevo_jax.study.settings import MAX_TRIALS, CommonSettings, Named

MAX_ROBOTS = 2_000_000  # in a generation
TrialCount = Annotated[Whole, Field(ge=1, le=MAX_TRIALS)]

Changes = Named[StrictBool | StrictInt | StrictFloat | StrictStr]


class TrialSettings(Model):
    mode: Annotated[Literal["fixed", "fresh"], AnyCase] = "fixed"
    """A replicate trains on the same trials throughout, or on `fresh` ones in each generation."""
    trials: TrialCount = 16
    """The trials that score a controller. All the controllers of a generation get the same."""
    validation_trials: TrialCount = 200
    """Held-out trials, on which a champion is validated."""


class RobotRules(WorldRules):
    """One instance of a world. With these trials and this seed, a champion gets its validation."""

    viewer: ClassVar[str] = "mtevo_jax.worlds.common.trials"
    options: ClassVar[tuple[str, ...]] = ("trials", "seed")

    robot: Any  # the world's table of settings
    trials: TrialCount = 200
    seed: Annotated[Whole, Field(ge=0)] = 0

    def make(self) -> Any:
        """Make the world. Only this imports JAX."""
        raise NotImplementedError


class RobotWorld(WorldSettings):
    """The tasks are `task` and those under `tasks`."""

    rules: ClassVar[type[RobotRules]]
    setup: ClassVar[str] = "mtevo_jax.worlds.common.trials:RobotSetup"
    report: ClassVar[str] = "mtevo_jax.worlds.common.report:REPORT"

    tasks: Named[Changes] = Field(default={})
    """By name, the settings of the world that a task changes. `task` changes none."""
    evaluation: TrialSettings = TrialSettings()
    test_arena: Changes | None = None
    """Settings of the world, under which every condition's champions are also scored."""

    @property
    def task_parts(self) -> Mapping[str, None]:
        return dict.fromkeys([self.defaults.task, *self.tasks])

    def measures(self, common: CommonSettings) -> Measures:
        return Measures(is_noisy=self.evaluation.mode == "fresh")

    def check(self, condition: Condition) -> None:
        if any("code" in changes for changes in (*self.tasks.values(), self.test_arena or {})):
            raise ValueError("a task or test changes the world's settings, and cannot name code")
        for task in [*self.tasks, *[None] * (self.test_arena is not None)]:
            rules_of(self, task)
        condition.check_size(self.evaluation.trials, "trials", MAX_ROBOTS, "evaluation.trials")


def rules_of(world: RobotWorld, task: str | None) -> RobotRules:
    """The rules of a task, or with None those of the test arena."""
    table = getattr(world, str(world.defaults.arena_table))
    if task is None:
        table = table.without_settings().with_settings(world.test_arena)
    else:
        table = table.with_settings(world.tasks.get(task, {}))
    shared = {key: value for key, value in world if key in world.rules.model_fields}
    return world.rules(robot=table, trials=world.evaluation.validation_trials, **shared)
