"""The grid world's fixed numbers, and the rules that a study may change."""

from functools import cache
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from mtevo_jax.inputs.model import AnyCase, Model, Number
from mtevo_jax.networks.ports import Port, Ports

HEIGHT_SENSES = range(9)
DANGER_SENSES = range(9, 17)
SENSES = range(17)
MOTORS = 4
# The mean move in a step, over all of a network's episodes.
DESCRIPTORS = (Port("east", -1.0), Port("south", -1.0))
STEPS = {"climb": 20, "avoid": 100, "both": 20}

# The lowest and highest ground in Nicolay et al.
LOWEST, HIGHEST = 3.93, 9.98

MAX_OWN_SENSES = 14  # a reading has 32 bits
MAX_STEPS = 300
LONGEST_SIDE = 1024
MAX_LAYOUTS = 1000
MAX_EPISODES = 10_000
MAX_CELLS = 2**22  # over all the layouts of a scenario

TaskName = Annotated[Literal["climb", "avoid", "both"], AnyCase]


@cache
def grid_ports(inputs: int = len(SENSES)) -> Ports:
    """A grid robot's senses and motors.

    With neither `east` motor on it steps west, with both east, and with one it keeps its column.
    The `south` motors do the same for its row.
    """
    names = [*(f"height {n}" for n in HEIGHT_SENSES), *(f"danger {n}" for n in range(8))]
    names += [f"own {n}" for n in range(inputs - len(names))]
    motors = "east 0", "east 1", "south 0", "south 1"
    return Ports(
        tuple(Port(name, is_switch=True) for name in names[:inputs]),
        tuple(Port(name, is_switch=True) for name in motors),
    )


class TaskWeights(Model):
    """The task `both` is a weighted mean of two parts. Only the ratio of `task_weights` matters."""

    climb: Annotated[Number, Field(ge=0, le=1e9)] = 0.5
    """The weight of climbing in `both`, in training and in validation."""
    avoid: Annotated[Number, Field(ge=0, le=1e9)] = 0.5
    """The weight of avoiding danger in `both`, in training and in validation."""

    @model_validator(mode="after")
    def _one_counts(self) -> Self:
        if self.climb + self.avoid == 0:
            raise ValueError("climb and avoid are both 0; make one of them positive")
        return self
