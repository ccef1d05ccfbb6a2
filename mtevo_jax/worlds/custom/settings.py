"""The keys of a study in a user's world, and what a champion's file says of that world."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import Field, StrictBool, StrictFloat, StrictInt, StrictStr, model_validator

from mtevo_jax.inputs.code import Code
from mtevo_jax.inputs.model import AnyCase, Model, Number, Whole
from mtevo_jax.networks.files import MAX_NEURONS, WorldRules
from mtevo_jax.networks.ports import Port, Ports
from mtevo_jax.study.settings import Named

MAX_TRIALS = 100_000
Trials = Annotated[Whole, Field(ge=1, le=MAX_TRIALS)]
Changes = Named[StrictBool | StrictInt | StrictFloat | StrictStr]


class TrialSettings(Model):
    mode: Annotated[Literal["fixed", "fresh"], AnyCase] = "fixed"
    """A replicate trains on the same trials throughout, or on `fresh` ones in each generation."""
    trials: Trials = 16
    """The trials that score a controller. All the controllers of a generation get the same."""
    validation_trials: Trials = 200
    """Held-out trials, on which a champion is validated."""


class CustomSettings(Model):
    world: Code
    """Your class, and its settings."""
    tasks: Named[Changes] = Field(default={})
    """By name, the settings of the world that a task changes. `task` changes none."""
    evaluation: TrialSettings = TrialSettings()

    test_arena: Changes | None = None
    """Settings of the world, under which every condition's champions are also scored."""

    def code_for(self, task: str) -> Code:
        return self.world.with_settings(self.tasks.get(task, {}))


class PortRange(Model):
    """One sense or action, as a network's file states it."""

    name: str
    low: Number = 0.0
    high: Number = 1.0
    is_switch: bool = False

    @model_validator(mode="after")
    def _has_a_span(self) -> Self:
        if not 0 < self.high - self.low < math.inf:
            raise ValueError("low should be below high")
        return self


PortRanges = Annotated[list[PortRange], Field(min_length=1, max_length=MAX_NEURONS)]


def ports_data(ports: Ports) -> dict[str, Any]:
    """The keys of a network's file that state them."""
    return {role: [port._asdict() for port in own] for role, own in vars(ports).items()}


class CustomRules(WorldRules):
    """With these trials and this seed, a champion gets its validation score."""

    robot: Code  # the class's name and settings, and never the code itself
    senses: PortRanges
    actions: PortRanges
    trials: Trials = 200
    seed: Annotated[Whole, Field(ge=0)] = 0

    @property
    def ports(self) -> Ports:
        return Ports(
            *(tuple(Port(**dict(one)) for one in own) for own in (self.senses, self.actions))
        )
