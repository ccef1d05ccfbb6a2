"""The settings and the file of a continuous-time recurrent neural network (Beer, 1995)."""

from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from mtevo_jax.inputs.model import AnyCase, Number, Whole
from mtevo_jax.networks import files
from mtevo_jax.networks.files import MAX_NEURONS, Matrix, NetworkFile, NetworkSettings, Row
from mtevo_jax.networks.ports import Ports, Wiring, recurrent_wiring

ARRAYS = ("input_weights", "weights", "biases", "time_constants")


class CTRNNFile(NetworkFile):
    """A matrix has a row for each source, and a column for each neuron."""

    kind: Annotated[Literal["ctrnn"], AnyCase]
    outputs: Annotated[Whole, Field(ge=1)]
    input_weights: Matrix
    weights: Matrix
    biases: Row
    time_constants: list[Annotated[Number, Field(ge=1, le=1e15)]]

    @model_validator(mode="after")
    def _has_one_of_each_for_a_neuron(self) -> Self:
        neurons = len(self.biases)
        for name in ("input_weights", "weights"):
            files.check_columns(name, getattr(self, name), self.biases)
        for name in ("weights", "time_constants"):
            if (count := len(getattr(self, name))) != neurons:
                raise ValueError(f"{name} has {count} entries; it needs {neurons}, as biases has")
        if self.outputs > neurons:
            raise ValueError(f"outputs is {self.outputs}, but there are only {neurons} neurons")
        return self

    @property
    def sizes(self) -> tuple[int, int]:
        return len(self.input_weights), self.outputs

    def wiring(self, ports: Ports) -> Wiring:
        return recurrent_wiring(ports, np.array(self.input_weights + self.weights))

    def genome(self) -> Any:
        from mtevo_jax.networks.arrays import ArrayNetworks, LeakyIntegrators

        lists = {name: getattr(self, name) for name in ARRAYS}
        return ArrayNetworks.from_lists(lists, LeakyIntegrators(self.outputs), *self.sizes)


class CTRNN(NetworkSettings):
    """A fully connected continuous-time recurrent network, with evolved time constants."""

    name: ClassVar[str] = "ctrnn"
    file_kind: ClassVar[str] = "ctrnn"
    file: ClassVar[type[NetworkFile]] = CTRNNFile

    hidden: Annotated[Whole, Field(ge=0, le=MAX_NEURONS // 2)] = 4
    """Neurons besides the outputs."""

    def decoder(self, ports: Ports) -> Any:
        from mtevo_jax.networks.arrays import ArrayDecoder, LeakyIntegrators

        neurons = self.hidden + ports.outputs
        shapes = (ports.inputs, neurons), (neurons, neurons), (neurons,), (neurons,)
        named = tuple(zip(ARRAYS, shapes, strict=True))
        return ArrayDecoder(LeakyIntegrators(ports.outputs), named, ports.inputs, ports.outputs)
