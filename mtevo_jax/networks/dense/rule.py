"""A multilayer perceptron's step."""

from collections.abc import Callable
from dataclasses import dataclass

import jax.numpy as jnp
from jaxtyping import Array, Float32

from mtevo_jax.networks.arrays import logistic

FUNCTIONS: dict[str, Callable[[Array], Array]] = {
    "relu": lambda values: jnp.maximum(values, 0),
    "tanh": jnp.tanh,
    "sigmoid": logistic,
    "linear": lambda values: values,
}
# A last layer of these counts from -1 to 1, and one of the others from 0 to 1.
SIGNED = ("tanh", "linear")


@dataclass(frozen=True)
class Perceptron:
    """Layer n has the arrays `weights_n` and `biases_n`. It remembers nothing."""

    activations: tuple[str, ...]

    def step(
        self, arrays: dict[str, Array], inputs: Float32[Array, " inputs"], memory: None
    ) -> tuple[Float32[Array, " outputs"], None]:
        values = inputs
        for number, activation in enumerate(self.activations):
            sums = values @ arrays[f"weights_{number}"] + arrays[f"biases_{number}"]
            values = FUNCTIONS[activation](sums)
        return (0.5 + 0.5 * values if self.activations[-1] in SIGNED else values), None
