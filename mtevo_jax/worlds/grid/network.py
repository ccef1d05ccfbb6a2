"""A grid robot's network, as its file holds it."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from mtevo_jax.inputs.files import read_json
from mtevo_jax.inputs.model import AnyCase, Model, Number, Whole
from mtevo_jax.inputs.validation import validate
from mtevo_jax.worlds.grid.rules import (
    MAX_HIDDEN,
    MAX_OWN_SENSES,
    MOTORS,
    SENSES,
    TaskWeights,
    UpdatesPerStep,
)


def _ternary(weight: int) -> int:
    if weight not in (-1, 0, 1):
        raise ValueError(f"a weight should be -1, 0 or 1, not {weight}")
    return weight


Weight = Annotated[Whole, AfterValidator(_ternary)]
Threshold = Annotated[Number, Field(ge=-1, le=1)]
PerNeuron = Field(min_length=MOTORS, max_length=MAX_HIDDEN + MOTORS, fail_fast=True)


class Network(Model):
    """A row for each hidden neuron, then each output; a column for each sense, then each neuron.

    The last three fields are the rules that it was evolved under.
    """

    kind: Annotated[Literal["threshold"], AnyCase]
    weights: Annotated[list[Annotated[list[Weight], Field(fail_fast=True)]], PerNeuron]
    thresholds: Annotated[list[Threshold], PerNeuron]
    updates_per_step: UpdatesPerStep = 1
    task_weights: TaskWeights = TaskWeights()
    own_senses: dict[str, Annotated[Whole, Field(ge=1)]] = Field(default={})  # by a user's task

    @classmethod
    def load(cls, path: Path | str) -> Self:
        return validate(cls, read_json(Path(path)), str(path))

    def to_json(self) -> str:
        usual = {
            name
            for name, field in type(self).model_fields.items()
            if getattr(self, name) == field.default
        }
        return self.model_dump_json(exclude=usual) + "\n"

    @property
    def inputs(self) -> int:
        return len(SENSES) + sum(self.own_senses.values())

    @property
    def hidden(self) -> int:
        return len(self.thresholds) - MOTORS

    @model_validator(mode="after")
    def _is_a_network(self) -> Self:
        neurons = len(self.weights)
        if self.inputs > len(SENSES) + MAX_OWN_SENSES:
            raise ValueError(f"own_senses may add up to {MAX_OWN_SENSES} at most")
        if len(self.thresholds) != neurons:
            raise ValueError(
                f"weights has {neurons} rows but thresholds has {len(self.thresholds)} entries; "
                "give each neuron one of each"
            )
        for neuron, row in enumerate(self.weights):
            if len(row) != self.inputs + neurons:
                raise ValueError(
                    f"weights[{neuron}] has {len(row)} entries; it needs {self.inputs + neurons}, "
                    f"for {self.inputs} senses and {neurons} neurons"
                )
            if row[self.inputs + neuron]:
                raise ValueError(
                    f"weights[{neuron}][{self.inputs + neuron}] is a self-loop, a link from "
                    f"neuron {neuron} to itself; set it to 0"
                )
        return self


def neuron_names(hidden: int) -> list[str]:
    return [*(f"H{n}" for n in range(hidden)), *(f"O{n}" for n in range(MOTORS))]
