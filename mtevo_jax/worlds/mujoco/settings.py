"""A MuJoCo model in a study: `world = "mujoco"`."""

from pkgutil import resolve_name
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Field, ValidationInfo

from mtevo_jax.inputs.model import AnyCase, Model, Number, Whole, read_named
from mtevo_jax.networks.files import PortRange
from mtevo_jax.study.condition import Defaults
from mtevo_jax.worlds.common.settings import RobotRules, RobotWorld, TrialCount, TrialSettings
from mtevo_jax.worlds.mujoco.models import ModelFile, read_model, task_named

WORLD = "mtevo_jax.worlds.mujoco.world"


def _find_model(value: Any, info: ValidationInfo) -> Any:
    """Only a study that the user runs may name a file."""
    if isinstance(value, dict | ModelFile):
        return value
    if (name := task_named(str(value))) or not (info.context or {}).get("may_import"):
        return name
    return read_named(str(value), info, read_model)


ModelChoice = Annotated[str | ModelFile, BeforeValidator(_find_model)]
# It is left out of a network's file unless it is set.
Scale = Annotated[Number | None, Field(ge=1e-3, le=1e3, exclude_if=lambda scale: scale is None)]


class BodySettings(Model):
    """A setting that is unset has the value of Gymnasium's task, or else the one in brackets."""

    steps: Annotated[Whole, Field(ge=1, le=1_000_000)] = 1000
    """The most control steps in a trial."""
    frame_skip: Annotated[Whole, Field(ge=1, le=1000)] | None = None
    """Steps of the physics in each control step (as many as last about 0.02 s)."""
    control_cost: Annotated[Number, Field(ge=0)] | None = None
    """What the sum of the squared actions takes from each step's reward (0)."""
    healthy_reward: Number | None = None
    """The reward for each step after which the robot has not fallen (0). Training leaves it
    out unless it is set."""
    reset_noise: Annotated[Number, Field(ge=0)] | None = None
    """The size of the noise in a trial's first positions and velocities (0.01)."""
    min_height: Number | None = None
    """The robot has fallen once its torso is below this height, in metres (no limit)."""
    max_tilt: Annotated[Number, Field(gt=0, le=180)] | None = None
    """It has also fallen once its torso tilts by this many degrees (60). 180 is no limit."""
    mass_scale: Scale = None
    """Multiplies every body's mass and inertia (1)."""
    friction_scale: Scale = None
    """Multiplies the sliding friction of every contact (1)."""
    descriptor: Annotated[Literal["feet", "position"], AnyCase] | None = None
    """Each foot's share of time on the ground, or the final position (`feet`, if any can touch)."""
    feet: tuple[str, ...] | None = None
    """The names of the bodies that are feet (those at the ends of its limbs)."""
    reach: Annotated[Number, Field(gt=0)] = 20.0
    """How far the descriptor `position` reaches from the origin, in metres."""


class MujocoTrials(TrialSettings):
    mode: Annotated[Literal["fixed", "fresh"], AnyCase] = "fresh"
    """A replicate trains on the same trials throughout, or on `fresh` ones in each generation."""
    trials: TrialCount = 1
    """The trials that score a controller. All the controllers of a generation get the same."""


class MujocoRules(RobotRules):
    robot: BodySettings = BodySettings()
    model: ModelChoice
    senses: tuple[PortRange, ...] | None = None  # a saved network keeps its own scaling

    def make(self) -> Any:
        ranges = [(sense.low, sense.high) for sense in self.senses or ()] or None
        return resolve_name(f"{WORLD}:Mujoco")(self.model, ranges=ranges, **dict(self.robot))

    def used_by(self, world: Any) -> dict[str, Any]:
        used = world._task._asdict() | {"frame_skip": world.body.frame_skip}
        return {key: used.get(key) for key in BodySettings.model_fields}


class MujocoWorld(RobotWorld):
    name: ClassVar[str] = "mujoco"
    defaults: ClassVar[Defaults] = Defaults(
        generations=300,
        evolver={"evosax": "CMA_ES", "population": 64, "std_init": 0.05},
        network={"layers": []},
        arena_table="body",
        not_for_tests=("feet",),
    )
    rules: ClassVar[type[RobotRules]] = MujocoRules
    setup: ClassVar[str] = f"{WORLD}:MujocoSetup"
    report: ClassVar[str] = "mtevo_jax.worlds.mujoco.report:REPORT"
    libraries: ClassVar[tuple[str, ...]] = ("mujoco", "mujoco-mjx")

    model: ModelChoice
    """`Swimmer-v5`, `HalfCheetah-v5`, `Hopper-v5`, `Walker2d-v5`, `Ant-v5`, or an MJCF file."""
    body: BodySettings = BodySettings()
    evaluation: MujocoTrials = MujocoTrials()

    @property
    def title(self) -> str:
        return f"{getattr(self.model, 'label', self.model)} (MuJoCo)"
