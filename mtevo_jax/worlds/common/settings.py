"""The keys of a study, and of a champion's file, in any world that is scored on trials.

A new world subclasses `RobotWorld` with a table of its own settings, and `RobotRules` with a `make`
that turns that table into its class.
"""

from collections.abc import Callable, Mapping
from importlib.util import find_spec
from itertools import product
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, StrictBool, StrictFloat, StrictInt, StrictStr, WrapValidator

from mtevo_jax.inputs.errors import InputError
from mtevo_jax.inputs.model import AnyCase, Model, Number, Whole, explained
from mtevo_jax.networks.files import MAX_TEAM, Real, WorldRules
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


def _as_range(given: Any, validate: Callable[[Any], list[float]]) -> list[float]:
    if isinstance(given, dict):
        raise ValueError("name the setting without its table: ranges.mass, not ranges.world.mass")
    ends = validate(given)
    if len(ends) != 2 or ends[0] > ends[1]:
        raise ValueError("a range is [low, high], with the lower number first")
    return ends


class PerturbSettings(Model):
    """`perturb` disturbs a robot in training and in its champion's tests: see docs/robustness.md.

    Every world but `grid` and `own` takes it. A `test_arena` has no perturbations.
    """

    sense_noise: Annotated[Number, Field(ge=0, le=100)] = 0.0
    """The standard deviation of normal noise in each sense, as a share of its range. A switch is
    flipped with this probability, up to a half."""
    action_noise: Annotated[Number, Field(ge=0, le=100)] = 0.0
    """The same for each action, which is then clipped to its range."""
    action_gain: Annotated[Number, Field(ge=0, le=100)] = 0.0
    """Each trial multiplies each action by a gain of its own, uniform within this distance of 1."""
    delay: Annotated[Whole, Field(ge=0, le=1000)] = 0
    """The steps that an action takes to reach the world."""
    ranges: Named[Annotated[list[Real], WrapValidator(_as_range)]] = Field(default={})
    """Float settings of the world, each with a `[low, high]` from which every trial draws it."""

    @property
    def in_use(self) -> dict[str, Any]:
        """The perturbations that are on, by their keys in a study."""
        ranges = {f"ranges.{name}": tuple(ends) for name, ends in self.ranges.items()}
        return {f"perturb.{k}": v for k, v in (dict(self) | ranges).items() if v and k != "ranges"}

    @property
    def is_random(self) -> bool:
        return bool(self.in_use.keys() - {"perturb.delay"})

    def check_ranges(self, table: Model) -> None:
        """Try each end of each range, with the other settings at their opposite ends."""
        for name, end in product(self.ranges, (0, 1)):
            ends = {k: both[end if k == name else 1 - end] for k, both in self.ranges.items()}
            with explained("perturb.ranges", keys=type(table)):
                table.with_settings(ends)


# In a network's file, the key is left out unless it is in use.
SavedPerturbations = Annotated[PerturbSettings, Field(exclude_if=lambda table: not table.in_use)]


class TeamSettings(Model):
    """`team` is for a world that declares a `Team` of several robots: see docs/swarms.md."""

    size: Annotated[Whole, Field(ge=1, le=MAX_TEAM)] | None = None
    """The number of robots. By default it is the world's own."""
    controllers: Annotated[Literal["shared", "own"], AnyCase] = "shared"
    """The robots share one network, or each has its `own`, for an evolver of vectors."""


class PerturbableWorld(WorldSettings):
    """A world on the public interface."""

    perturb: PerturbSettings = PerturbSettings()
    """Noise, a gain, a delay, and settings that each trial draws: see docs/robustness.md."""

    def retested(self, changes: dict[str, Any]) -> Self:
        """A setting that a retest varies is no longer drawn from its range."""
        fixed = changes.get(self.defaults.arena_table or "arena", {})
        ranges = {name: ends for name, ends in self.perturb.ranges.items() if name not in fixed}
        own = self.model_copy(update={"perturb": self.perturb.with_settings({"ranges": ranges})})
        return WorldSettings.retested(own, changes)


class RobotRules(WorldRules):
    """One instance of a world. With these trials and this seed, a champion gets its validation."""

    viewer: ClassVar[str] = "mtevo_jax.worlds.common.trials"
    options: ClassVar[tuple[str, ...]] = ("trials", "seed")

    robot: Any  # the world's table of settings
    perturb: SavedPerturbations = PerturbSettings()
    team: Annotated[TeamSettings, Field(exclude_if=lambda team: team.size is None)] = TeamSettings()
    trials: TrialCount = 200
    seed: Annotated[Whole, Field(ge=0)] = 0

    def make(self) -> Any:
        """Make the world. Only this imports JAX."""
        raise NotImplementedError

    def used_by(self, world: Any) -> dict[str, Any]:
        """The value of each key that `robot` could have, in the world that `make` gave."""
        return dict(self.robot)


class RobotWorld(PerturbableWorld):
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

    def retested(self, changes: dict[str, Any]) -> Self:
        """A setting that a retest varies also replaces each task's value for it."""
        fixed = changes.get(str(self.defaults.arena_table), {})
        tasks = {n: {k: task[k] for k in task if k not in fixed} for n, task in self.tasks.items()}
        return PerturbableWorld.retested(self.model_copy(update={"tasks": tasks}), changes)

    def check(self, condition: Condition) -> None:
        if any("code" in changes for changes in (*self.tasks.values(), self.test_arena or {})):
            raise ValueError("a task or test changes the world's settings, and cannot name code")
        for task in [*self.task_parts] if self.test_arena is None else [*self.task_parts, None]:
            rules = rules_of(self, task)
            rules.perturb.check_ranges(rules.robot)
        condition.check_size(self.evaluation.trials, "trials", MAX_ROBOTS, "evaluation.trials")


def rules_of(world: RobotWorld, task: str | None) -> RobotRules:
    """The rules of a task, or with None those of the test arena."""
    table = getattr(world, str(world.defaults.arena_table))
    shared = {key: value for key, value in world if key in world.rules.model_fields}
    if task is None:
        table = table.without_settings().with_settings(world.test_arena)
        del shared["perturb"]
    else:
        table = table.with_settings(world.tasks.get(task, {}))
    return world.rules(robot=table, trials=world.evaluation.validation_trials, **shared)


def check_installed(package: str, extra: str) -> Any:
    """Give a package's module spec, without importing it."""
    if (spec := find_spec(package)) is None:
        raise InputError(f"{package} is not installed. Install the extra {extra!r} of mtevo-jax.")
    return spec
