"""The foraging world's numbers, in metres, seconds and degrees."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from mtevo_jax.inputs.model import AnyCase, Model, Number, Whole
from mtevo_jax.networks.files import WorldRules
from mtevo_jax.networks.ports import Port, Ports

PROXIMITY_SENSORS = 8
SENSES = PROXIMITY_SENSORS + 3  # then carrying, the nearest puck, and the nest
WHEELS = 2

PORTS = Ports(
    (
        *(Port(f"wall {45 * number}°") for number in range(PROXIMITY_SENSORS)),
        Port("carrying", is_switch=True),
        Port("puck"),
        Port("nest"),
    ),
    (Port("left", -1.0), Port("right", -1.0)),  # each wheel's speed, as a share of the top speed
)
ROBOT = "a forager"
PARTS = ("pucks", "thrift")  # that a front is made of
MAX_TRIALS = 100_000  # in a generation

TaskName = Annotated[Literal["deliver", "pick-up"], AnyCase]
Positive = Annotated[Number, Field(ge=1e-4, le=1e4)]
Length = Annotated[Number, Field(ge=0, le=1e4)]
HalfAngle = Annotated[Number, Field(ge=0, le=180)]


class WorldSettings(Model):
    wall: Positive = 2.0
    nest_radius: Positive = 0.5
    pucks: Annotated[Whole, Field(ge=1, le=100)] = 5
    puck_nearest: Length = 0.55
    puck_farthest: Positive = 1.95
    reach: Positive = 0.1
    start_within: Length = 1.8
    restart_beyond: Positive = 1.9
    robot_radius: Positive = 0.05
    axis: Positive = 0.1
    top_speed: Positive = 0.2
    wheel_noise: Length = 0.05
    step_seconds: Positive = 0.1
    steps: Annotated[Whole, Field(ge=1, le=100_000)] = 1000
    rays: Annotated[Whole, Field(ge=1, le=31)] = 7
    ray_spread: HalfAngle = 15.0
    proximity_range: Positive = 0.3
    sight_range: Positive = 2.5
    sight_spread: HalfAngle = 22.5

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
    trials: Annotated[Whole, Field(ge=1, le=MAX_TRIALS)] = 1
    retest_trials: Annotated[Whole, Field(ge=1, le=MAX_TRIALS)] = 100

    @model_validator(mode="after")
    def _one_trial_on_line(self) -> Self:
        if self.mode == "on-line" and self.trials > 1:
            raise ValueError("on-line, a controller gets one trial; for more, set mode = 'fresh'")
        return self


class ForagingSettings(Model):
    """Foraging's keys in a study."""

    setting: Annotated[Whole, Field(ge=0)] | None = None
    """A label, for `runs.csv`."""
    arena: WorldSettings = WorldSettings()
    evaluation: EvaluationSettings = EvaluationSettings()

    @property
    def is_on_line(self) -> bool:
        return self.evaluation.mode == "on-line"


class ForagingRules(WorldRules):
    """What a forager's file says of the rules that it was evolved under."""

    task: TaskName = "deliver"
    arena: WorldSettings = WorldSettings()

    @property
    def ports(self) -> Ports:
        return PORTS
