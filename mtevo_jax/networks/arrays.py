"""Networks that are named arrays and a rule for their step: dense, CTRNN and a user's own."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Float32

from mtevo_jax.core.arithmetic import exactly
from mtevo_jax.core.pytree import cast_like, copied, pytree, static, take, with_loop_dtypes
from mtevo_jax.inputs.errors import ConformanceError, InputError, named_with_line, result_of
from mtevo_jax.networks.control import Controller, Inputs, Networks, Outputs

Arrays = dict[str, Array]
Shapes = tuple[tuple[str, tuple[int, ...]], ...]  # each array's name and shape


@pytree
class ArrayNetworks(Networks):
    """Named arrays. A single network is its own controller.

    `rule.step(arrays, inputs, memory)` gives the outputs and the new memory. The rule may also
    have `start(arrays)` for the first memory, and `express(arrays)` to make the arrays from genes.
    """

    arrays: dict[str, Float32[Array, "..."]]
    rule: Any = static()
    inputs: int = static()
    outputs: int = static()

    @classmethod
    def from_lists(cls, lists: Mapping[str, Any], rule: Any, inputs: int, outputs: int) -> Self:
        arrays = {name: np.array(values, np.float32) for name, values in lists.items()}
        return cls(jax.device_put(arrays), rule, inputs, outputs)

    def as_lists(self) -> dict[str, Any]:
        """The arrays for a file, in the fewest digits that keep them exact."""
        texts = {name: np.asarray(array).astype(str) for name, array in self.arrays.items()}
        return {name: text.astype(float).tolist() for name, text in texts.items()}

    @property
    def description(self) -> str:
        shapes = ", ".join(str(array.shape) for array in jax.tree.leaves(self))
        return f"a genome of shape {shapes}"

    def controller(self, outputs: int) -> Controller:
        return self

    def file_data(self) -> dict[str, Any]:
        if not isinstance(self.rule, Perceptron | LeakyIntegrators):
            raise InputError("a network of your own kind is saved only by a study.")
        return self.rule.file_data(self.as_lists())

    def at_rest(self) -> Any:
        if not hasattr(self.rule, "start"):
            return None
        silence = jnp.zeros(self.inputs, jnp.float32)
        start = result_of(self.rule.start, self.arrays)
        return with_loop_dtypes(lambda memory: self._step(silence, memory)[1], start)

    def respond(self, inputs: Inputs, memory: Any) -> tuple[Array, Any]:
        outputs, later = self._step(inputs, memory)
        return outputs, cast_like(memory, later)

    def slopes(self) -> Float[np.ndarray, "inputs outputs"]:
        """The slope of each output on each input, in a first step with every input at 0."""
        jacobian = jax.jit(jax.jacfwd(lambda inputs: self.respond(inputs, self.at_rest())[0]))
        return np.asarray(jacobian(np.zeros(self.inputs, np.float32)), float).T

    def _step(self, inputs: Inputs, memory: Any) -> tuple[Array, Any]:
        result = result_of(self.rule.step, *copied((self.arrays, inputs, memory)))
        is_a_pair = isinstance(result, tuple) and len(result) == 2
        if not is_a_pair or jnp.shape(result[0]) != (self.outputs,):
            wanted = f"(outputs, memory), with an array of {self.outputs} outputs"
            raise ConformanceError(f"{named_with_line(self.rule.step)} should give {wanted}.")
        return jnp.clip(result[0].astype(jnp.float32), 0, 1), result[1]


@pytree
class ArrayDecoder:
    """Cuts each vector into the arrays of one network."""

    rule: Any = static()
    shapes: Shapes = static()
    inputs: int = static()
    outputs: int = static()

    @property
    def size(self) -> int:
        return sum(math.prod(shape) for _, shape in self.shapes)

    def __call__(self, vectors: Float[Array | np.ndarray, "*networks size"]) -> ArrayNetworks:
        if vectors.ndim == 1:
            return take(self(vectors[None]), 0)
        arrays, end = {}, 0
        for name, shape in self.shapes:
            start, end = end, end + math.prod(shape)
            arrays[name] = jnp.asarray(vectors[:, start:end], "float32").reshape(
                len(vectors), *shape
            )
        if hasattr(self.rule, "express"):
            arrays = jax.vmap(lambda own: result_of(self.rule.express, own))(arrays)
        return ArrayNetworks(arrays, self.rule, self.inputs, self.outputs)

    def encode(self, network: Any) -> Float32[np.ndarray, " size"]:
        """Turn one network into the vector that stands for it. It cannot be traced."""
        if not isinstance(network, ArrayNetworks) or type(network.rule) is not type(self.rule):
            raise InputError("it is another kind of network than the one that is evolved.")
        shapes = {name: array.shape for name, array in network.arrays.items()}
        if shapes != dict(self.shapes):
            found = ", ".join(f"{name} {shape}" for name, shape in sorted(shapes.items()))
            wanted = ", ".join(f"{name} {shape}" for name, shape in sorted(self.shapes))
            raise InputError(f"its arrays are {found}, but the evolved networks' are {wanted}.")
        if vars(network.rule) != vars(self.rule):
            found, wanted = _listed(network.rule), _listed(self.rule)
            raise InputError(f"it has {found}, but the evolved networks have {wanted}.")
        genes = network.arrays
        if hasattr(self.rule, "express"):
            if not hasattr(self.rule, "genes"):
                cause = f"{type(self.rule).__name__} has `express`"
                raise InputError(f"{cause}, so it needs a method genes(arrays) that undoes it.")
            genes = result_of(self.rule.genes, genes)
        return np.concatenate([np.ravel(genes[name]) for name, _ in self.shapes], dtype=np.float32)


def _listed(rule: Any) -> str:
    return ", ".join(f"{key} = {value}" for key, value in vars(rule).items())


def logistic(values: Float32[Array, "*shape"]) -> Float32[Array, "*shape"]:
    """`1 / (1 + exp(-x))`, in a form that cannot overflow."""
    return 0.5 + 0.5 * jnp.tanh(0.5 * values)


FUNCTIONS: dict[str, Callable[[Array], Array]] = {
    "relu": lambda values: jnp.maximum(values, 0),
    "tanh": jnp.tanh,
    "sigmoid": logistic,
    "linear": lambda values: values,
}
# As a last layer, these range from -1 to 1, and the others from 0 to 1.
SIGNED = ("tanh", "linear")


@dataclass(frozen=True)
class Perceptron:
    """The rule of a multilayer perceptron. Layer n has the arrays `weights_n` and `biases_n`."""

    activations: tuple[str, ...]

    def step(self, arrays: Arrays, inputs: Inputs, memory: None) -> tuple[Outputs, None]:
        values = inputs
        for number, activation in enumerate(self.activations):
            sums = values @ arrays[f"weights_{number}"] + arrays[f"biases_{number}"]
            values = FUNCTIONS[activation](sums)
        return (0.5 + 0.5 * values if self.activations[-1] in SIGNED else values), None

    def file_data(self, lists: dict[str, Any]) -> dict[str, Any]:
        layers = [
            {"weights": lists[f"weights_{n}"], "biases": lists[f"biases_{n}"], "activation": name}
            for n, name in enumerate(self.activations)
        ]
        return {"kind": "dense", "layers": layers}


Memory = tuple[Array, Array]  # each neuron's state y, and its firing rate

LARGEST_GENE = 10

# In the robot's steps. Below 1 an Euler step would overshoot.
_time_constant = exactly(lambda gene: 1 + jnp.exp(jnp.clip(gene, -LARGEST_GENE, LARGEST_GENE)))


@dataclass(frozen=True)
class LeakyIntegrators:
    """The rule of a CTRNN: one Euler step of `tau dy/dt = -y + W logistic(y + bias) + V inputs`.

    Every neuron has a link from every input and every neuron. The last neurons are the outputs.
    """

    outputs: int

    def express(self, genes: Arrays) -> Arrays:
        return genes | {"time_constants": _time_constant(genes["time_constants"])}

    def genes(self, arrays: Arrays) -> dict[str, Any]:
        """Undo `express`, by trying the floats next to each logarithm."""
        wanted = np.asarray(arrays["time_constants"], float)
        if wanted.max() > 1.001 * math.exp(LARGEST_GENE):
            raise InputError(f"a time constant of {wanted.max():g} steps is too long to evolve.")
        guess = np.log(np.maximum(wanted - 1, math.exp(-LARGEST_GENE))).astype(np.float32)
        near = guess + np.spacing(guess) * np.array([0, 1, -1, 2, -2, 3, -3], np.float32)[:, None]
        nearest = np.abs(np.asarray(_time_constant(near)) - wanted).argmin(axis=0)
        return arrays | {"time_constants": near[nearest, np.arange(len(guess))]}

    def start(self, arrays: Arrays) -> Memory:
        return jnp.zeros_like(arrays["biases"]), logistic(arrays["biases"])

    def step(self, arrays: Arrays, inputs: Inputs, memory: Memory) -> tuple[Outputs, Memory]:
        states, rates = memory
        drive = rates @ arrays["weights"] + inputs @ arrays["input_weights"]
        states += (drive - states) / arrays["time_constants"]
        rates = logistic(states + arrays["biases"])
        return rates[-self.outputs :], (states, rates)

    def file_data(self, lists: dict[str, Any]) -> dict[str, Any]:
        names = "input_weights", "weights", "biases", "time_constants"
        return {"kind": "ctrnn", "outputs": self.outputs} | {name: lists[name] for name in names}
