"""Foraging in a study, `world = "foraging"`, and what a champion's file says of its arena."""

from collections.abc import Mapping, Sequence
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from mtevo_jax.inputs.model import AnyCase, Model, Number, Whole
from mtevo_jax.networks.files import WorldRules
from mtevo_jax.networks.ports import Port, Ports
from mtevo_jax.study.condition import Condition, Defaults, Measures
from mtevo_jax.study.settings import MAX_TRIALS, CommonSettings
from mtevo_jax.worlds.common.settings import PerturbableWorld, PerturbSettings, SavedPerturbations

PROXIMITY_SENSORS = 8
SENSES = PROXIMITY_SENSORS + 3  # then carrying, the nearest puck, and the nest
WHEELS = 2

_WALLS = [Port(f"wall {45 * number}°") for number in range(PROXIMITY_SENSORS)]
PORTS = Ports(
    (*_WALLS, Port("carrying", is_switch=True), Port("puck"), Port("nest")),
    (Port("left", -1.0), Port("right", -1.0)),  # each wheel's speed, as a share of the top speed
)


ForagingTask = Annotated[Literal["deliver", "pick-up"], AnyCase]
Positive = Annotated[Number, Field(ge=1e-4, le=1e4)]
Length = Annotated[Number, Field(ge=0, le=1e4)]
HalfAngle = Annotated[Number, Field(ge=0, le=180)]


class ForagingArena(Model):
    """The `arena` is a square with a round nest at its centre, as docs/foraging.md describes.

    Lengths are in metres, times in seconds, and angles in degrees.
    """

    wall: Positive = 2.0
    """The distance from the centre to each wall."""
    nest_radius: Positive = 0.5
    """The radius of the nest."""
    pucks: Annotated[Whole, Field(ge=1, le=100)] = 5
    """The number of pucks. One that is delivered is placed afresh."""
    puck_nearest: Length = 0.55
    """The least distance from the centre at which a puck is placed."""
    puck_farthest: Positive = 1.95
    """The greatest distance from the centre at which a puck is placed. It is at most `wall`."""
    reach: Positive = 0.1
    """A puck that is nearer to the robot than this is picked up."""
    start_within: Length = 1.8
    """A robot starts within this distance of the centre, in x and in y."""
    restart_beyond: Positive = 1.9
    """On-line, a robot that ends a trial farther out than this in x or y gets a fresh start."""
    robot_radius: Positive = 0.05
    """The radius of the robot, on whose rim the proximity sensors sit."""
    axis: Positive = 0.1
    """The distance between the wheels."""
    top_speed: Positive = 0.2
    """A wheel's top speed, in metres a second."""
    wheel_noise: Length = 0.05
    """The standard deviation of the noise in a wheel's speed, as a share of that speed."""
    step_seconds: Positive = 0.1
    """The time that one step takes."""
    steps: Annotated[Whole, Field(ge=1, le=100_000)] = 1000
    """The number of steps in a trial."""
    rays: Annotated[Whole, Field(ge=1, le=31)] = 7
    """The number of rays over which each proximity sensor averages."""
    ray_spread: HalfAngle = 15.0
    """The angle that those rays cover, to each side of the sensor's axis."""
    proximity_range: Positive = 0.3
    """The distance at which a ray's reading of a wall falls to 0."""
    sight_range: Positive = 2.5
    """The distance at which the reading of a puck or the nest falls to 0."""
    sight_spread: HalfAngle = 22.5
    """The angle within which the robot sees pucks and the nest, to each side of its heading."""

    @model_validator(mode="after")
    def _fits_between_the_walls(self) -> Self:
        if self.puck_nearest > self.puck_farthest:
            raise ValueError("puck_nearest is above puck_farthest; lower it")
        if self.puck_farthest > self.wall:
            raise ValueError(f"puck_farthest is beyond the wall at {self.wall}; lower it")
        if self.start_within + self.robot_radius >= self.wall:
            raise ValueError(f"a robot could start in the wall at {self.wall}; lower start_within")
        return self


class EvaluationSettings(Model):
    mode: Annotated[Literal["on-line", "fresh"], AnyCase] = "on-line"
    """How controllers are tried.

    `on-line`, as in Heinerman et al., has a robot try its controllers in turn, and its pose, its
    load and the pucks carry over. With `fresh`, every trial has a fresh start and new pucks.
    """
    trials: Annotated[Whole, Field(ge=1, le=MAX_TRIALS)] = 1
    """The number of trials of each controller, whose mean is its fitness. On-line it must be 1."""
    retest_trials: Annotated[Whole, Field(ge=1, le=MAX_TRIALS)] = 100
    """The number of fresh trials on which a run's champion is scored."""

    @model_validator(mode="after")
    def _one_trial_on_line(self) -> Self:
        if self.mode == "on-line" and self.trials > 1:
            raise ValueError("on-line, a controller gets one trial; for more, set mode = 'fresh'")
        return self


class ForagingRules(WorldRules):
    viewer: ClassVar[str] = "mtevo_jax.worlds.foraging.problem"
    options: ClassVar[tuple[str, ...]] = ("task", "trials", "seed")
    ports: ClassVar[Ports] = PORTS
    robot_name: ClassVar[str] = "a forager"

    task: ForagingTask = "deliver"
    arena: ForagingArena = ForagingArena()
    perturb: SavedPerturbations = PerturbSettings()


class ForagingWorld(PerturbableWorld):
    """The tasks are `deliver` and `pick-up`."""

    name: ClassVar[str] = "foraging"
    defaults: ClassVar = Defaults("deliver", generations=200, replicates=20, evolver="neat")
    rules: ClassVar[type[ForagingRules]] = ForagingRules
    setup: ClassVar[str] = "mtevo_jax.worlds.foraging.problem:ForagingSetup"
    report: ClassVar[str] = "mtevo_jax.worlds.foraging.report:REPORT"

    setting: Annotated[Whole, Field(ge=0)] | None = None
    """A label, for `runs.csv`."""
    arena: ForagingArena = ForagingArena()
    evaluation: EvaluationSettings = EvaluationSettings()
    test_arena: ForagingArena | None = None
    """The keys of `arena`, for one arena in which every condition's champions are also scored."""

    @property
    def task_parts(self) -> Mapping[str, Sequence[str]]:
        return dict.fromkeys(("deliver", "pick-up"), ("pucks", "thrift"))

    def measures(self, common: CommonSettings) -> Measures:
        return Measures(("best", "mean", "retest"), ("setting", "robots"), "best", is_noisy=True)

    def check(self, condition: Condition) -> None:
        self.perturb.check_ranges(self.arena)
        condition.check_size(self.evaluation.trials, "trials", MAX_TRIALS, "evaluation.trials")
