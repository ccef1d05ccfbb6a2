"""The keys of a study whose problems are the user's own."""

from typing import Annotated

from pydantic import Field

from mtevo_jax.inputs.code import Code
from mtevo_jax.inputs.model import Model, Whole
from mtevo_jax.networks.files import MAX_NEURONS
from mtevo_jax.networks.ports import Ports
from mtevo_jax.study.settings import Named, TaskKey

Size = Annotated[Whole, Field(ge=1, le=MAX_NEURONS)]


class OwnSettings(Model):
    tasks: Named[Code]
    """By name: a Problem, or a class or function that makes one. If that takes a `seed`, it gets
    one for each replicate."""
    validation: TaskKey | None = None
    """A task on which each champion is also scored."""
    retests: Annotated[Whole, Field(ge=1, le=10_000)] = 10
    """Evaluations of the champion, alone, on a problem that is not deterministic."""
    inputs: Size | None = None
    """A network's number of inputs, if the problems take networks."""
    outputs: Size | None = None
    """Such a network's number of outputs."""

    @property
    def ports(self) -> Ports:
        return Ports.numbered(self.inputs or 0, self.outputs or 0)
