"""A gymnax environment in a study: `world = "gymnax"`."""

import math
from typing import Annotated, Any, ClassVar, Self

from pydantic import ConfigDict, Field, ValidationInfo, model_validator

from mtevo_jax.inputs.model import Model
from mtevo_jax.study.condition import Defaults
from mtevo_jax.worlds.common.settings import RobotRules, RobotWorld, check_installed

EnvironmentName = Annotated[str, Field(min_length=1, max_length=100)]


class Parameters(Model):
    """Any key of `parameters` sets a field of the environment's `EnvParams`, such as `g`."""

    model_config = ConfigDict(extra="allow")

    @model_validator(mode="after")
    def _are_numbers(self) -> Self:
        for key, value in self:
            if not isinstance(value, int | float) or not math.isfinite(value):
                raise ValueError(f"{key} should be a number, true or false")
        return self


class GymnaxRules(RobotRules):
    robot: Parameters = Parameters()
    environment: EnvironmentName

    def make(self) -> Any:
        from mtevo_jax.worlds.gymnax.environment import make_environment

        return make_environment(self.environment, dict(self.robot))

    def used_by(self, world: Any) -> dict[str, Any]:
        return vars(world.params)


class GymnaxWorld(RobotWorld):
    name: ClassVar[str] = "gymnax"
    defaults: ClassVar[Defaults] = Defaults(arena_table="parameters")
    rules: ClassVar[type[RobotRules]] = GymnaxRules
    libraries: ClassVar[tuple[str, ...]] = ("gymnax",)

    environment: EnvironmentName
    """A name that `gymnax.make` knows, such as `Pendulum-v1`."""
    parameters: Parameters = Parameters()

    @property
    def title(self) -> str:
        return f"{self.environment} (gymnax)"

    @model_validator(mode="after")
    def _is_installed(self, info: ValidationInfo) -> Self:
        if (info.context or {}).get("may_import"):  # a stored study opens without it
            check_installed("gymnax", "gymnax")
        return self
