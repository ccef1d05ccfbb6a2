"""A multilayer perceptron's settings and its file."""

import math
import re
from itertools import pairwise
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from mtevo_jax.inputs.model import AnyCase, Model, Whole
from mtevo_jax.networks import files
from mtevo_jax.networks.files import MAX_NEURONS, Matrix, NetworkFile, NetworkSettings, Row
from mtevo_jax.networks.ports import Ports, Wiring, layered_wiring

MAX_LAYERS = 16
Width = Annotated[Whole, Field(ge=1, le=MAX_NEURONS)]
Activation = Annotated[Literal["relu", "tanh", "sigmoid", "linear"], AnyCase]


class Layer(Model):
    weights: Matrix  # a row for each input of the layer, and a column for each output
    biases: Row
    activation: Activation

    @model_validator(mode="after")
    def _has_a_bias_for_each_column(self) -> Self:
        files.check_columns("weights", self.weights, self.biases)
        return self


class DenseFile(NetworkFile):
    kind: Annotated[Literal["dense"], AnyCase]
    layers: Annotated[list[Layer], Field(min_length=1, max_length=MAX_LAYERS + 1)]

    @model_validator(mode="after")
    def _layers_fit(self) -> Self:
        for number, (earlier, later) in enumerate(pairwise(self.layers), 1):
            if (rows := len(later.weights)) != len(earlier.biases):
                wanted = f"it needs {len(earlier.biases)}, one for each output of the layer before"
                raise ValueError(f"layers[{number}].weights has {rows} rows; {wanted}")
        return self

    @property
    def sizes(self) -> tuple[int, int]:
        return len(self.layers[0].weights), len(self.layers[-1].biases)

    def wiring(self, ports: Ports) -> Wiring:
        return layered_wiring(ports, [np.array(layer.weights) for layer in self.layers])

    def genome(self) -> Any:
        from mtevo_jax.networks.arrays import ArrayNetworks, Perceptron

        lists = {
            f"{name}_{number}": getattr(layer, name)
            for number, layer in enumerate(self.layers)
            for name in ("weights", "biases")
        }
        rule = Perceptron(tuple(layer.activation for layer in self.layers))
        return ArrayNetworks.from_lists(lists, rule, *self.sizes)


def _sizes(value: Any) -> Any:
    """Accept a single size, or text such as `8 8` from a sweep's file."""
    if isinstance(value, str):
        return re.findall(r"[^\s,;+\[\]]+", value)
    return [value] if isinstance(value, int | float) else value


Widths = Annotated[list[Width], Field(max_length=MAX_LAYERS), BeforeValidator(_sizes)]


class Dense(NetworkSettings):
    """A multilayer perceptron. Its last layer is tanh."""

    name: ClassVar[str] = "dense"
    file_kind: ClassVar[str] = "dense"
    file: ClassVar[type[NetworkFile]] = DenseFile

    layers: Widths = Field(default=[8])
    """The sizes of the hidden layers. `[]` links the inputs straight to the outputs."""
    activation: Activation = "tanh"
    """The function of each hidden neuron."""
    initial: Annotated[Literal["normal", "lecun-uniform"], AnyCase] = "normal"
    """The random networks of the GA and MAP-Elites. With `normal`, every number is standard normal.

    With `lecun-uniform`, biases are 0 and a weight is uniform, with a variance of 1 over its
    layer's number of inputs.
    """

    def decoder(self, ports: Ports) -> Any:
        from mtevo_jax.networks.arrays import ArrayDecoder, Perceptron

        rule = Perceptron((*[self.activation] * len(self.layers), "tanh"))
        return ArrayDecoder(rule, tuple(self._shapes(ports)), ports.inputs, ports.outputs)

    def initial_limits(self, ports: Ports) -> Any:
        if self.initial == "normal":
            return None
        limits = [
            np.full(math.prod(shape), math.sqrt(3 / shape[0]) if len(shape) == 2 else 0)
            for _, shape in self._shapes(ports)
        ]
        return np.concatenate(limits, dtype=np.float32)

    def _shapes(self, ports: Ports) -> list[tuple[str, tuple[int, ...]]]:
        shapes: list[tuple[str, tuple[int, ...]]] = []
        sizes = [ports.inputs, *self.layers, ports.outputs]
        for number, (inputs, outputs) in enumerate(pairwise(sizes)):
            shapes += [(f"weights_{number}", (inputs, outputs)), (f"biases_{number}", (outputs,))]
        return shapes
