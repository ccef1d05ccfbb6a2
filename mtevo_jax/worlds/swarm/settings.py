"""A swarm of e-pucks in a study: `world = "swarm"`."""

from pkgutil import resolve_name
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from mtevo_jax.inputs.model import AnyCase, Model, Number, Whole
from mtevo_jax.networks.files import MAX_TEAM
from mtevo_jax.study.condition import Defaults
from mtevo_jax.worlds.common.settings import RobotRules, RobotWorld, TeamSettings, TrialSettings

Sensors = Annotated[Literal["line-of-sight", "infrared", "both"], AnyCase]


class SwarmArena(Model):
    """The `arena` of a swarm, as docs/swarms.md describes it. Lengths are in centimetres."""

    steps: Annotated[Whole, Field(ge=1, le=1_000_000)] = 1800
    """The control steps of a trial. Each lasts 0.1 s."""
    cost: Annotated[Literal["time-weighted", "mean", "final"], AnyCase] = "time-weighted"
    """Fitness is minus the sum of each step's dispersion times its number, minus the `mean`
    dispersion, or minus the `final` one."""
    area_per_robot: Annotated[Number, Field(ge=400, le=1e8)] = 10_000.0
    """The robots start in a square with this area for each."""
    walls: bool = False
    """Whether that square has walls."""
    top_speed: Annotated[Number, Field(gt=0, le=100)] = 12.8
    """A wheel's top speed, in centimetres a second."""
    axle: Annotated[Number, Field(ge=0.1, le=100)] = 5.1
    """The distance between the wheels."""
    wheel_noise: Annotated[Number, Field(ge=0, le=100)] = 0.05
    """In each control step, a wheel's speed is multiplied by a factor within this distance of 1."""
    infrared_noise: Annotated[Number, Field(ge=0, le=1e6)] = 10.0
    """The standard deviation of the noise in an infrared reading, which is from 0 to 3,731."""


class SwarmTeam(TeamSettings):
    size: Annotated[Whole, Field(ge=1, le=MAX_TEAM)] = 10
    """The number of robots."""


class SwarmRules(RobotRules):
    robot: SwarmArena = SwarmArena()
    sensors: Sensors = "line-of-sight"

    def make(self) -> Any:
        swarm = resolve_name("mtevo_jax.worlds.swarm.world:Swarm")
        return swarm(sensors=self.sensors, **dict(self.robot))


class SwarmWorld(RobotWorld):
    name: ClassVar[str] = "swarm"
    defaults: ClassVar[Defaults] = Defaults(task="aggregate", has_team=True)
    rules: ClassVar[type[RobotRules]] = SwarmRules

    sensors: Sensors = "line-of-sight"
    """Each robot has the `line-of-sight` sensor, the ring of `infrared` sensors, or `both`."""
    team: SwarmTeam = SwarmTeam()
    arena: SwarmArena = SwarmArena()
    evaluation: TrialSettings = TrialSettings()
