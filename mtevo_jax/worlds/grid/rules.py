"""The grid world's fixed numbers, and the rules that a study may change."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from mtevo_jax.inputs.model import AnyCase, Model, Number, Whole

HEIGHT_SENSES = range(9)
DANGER_SENSES = range(9, 17)
SENSES = range(17)
MOTORS = 4
STEPS = {"climb": 20, "avoid": 100, "both": 20}

# The paper's lowest and highest ground.
LOWEST, HIGHEST = 3.93, 9.98

MAX_HIDDEN = 500
MAX_OWN_SENSES = 14  # a reading has 32 bits
MAX_STEPS = 300
LONGEST_SIDE = 1024
MAX_LAYOUTS = 1000
MAX_EPISODES = 10_000
MAX_CELLS = 2**22  # over all the layouts of a scenario

TaskName = Annotated[Literal["climb", "avoid", "both"], AnyCase]
UpdatesPerStep = Annotated[Whole, Field(ge=1, le=100)]


class TaskWeights(Model):
    """How `both` weighs its parts. Only the ratio matters."""

    climb: Annotated[Number, Field(ge=0, le=1e9)] = 0.5
    avoid: Annotated[Number, Field(ge=0, le=1e9)] = 0.5

    @model_validator(mode="after")
    def _one_counts(self) -> Self:
        if self.climb + self.avoid == 0:
            raise ValueError("climb and avoid are both 0; make one of them positive")
        return self
