"""The keys of a study in a user's world, and what a champion's file says of that world."""

from typing import Annotated, Literal

from pydantic import Field, StrictBool, StrictFloat, StrictInt, StrictStr

from mtevo_jax.inputs.code import Code
from mtevo_jax.inputs.model import AnyCase, Model, Whole
from mtevo_jax.networks.files import WorldRules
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


class CustomRules(WorldRules):
    """With these trials and this seed, a champion gets its validation score."""

    robot: Code  # the class's name and settings, and never the code itself
    trials: Trials = 200
    seed: Annotated[Whole, Field(ge=0)] = 0
