"""A CTRNN's step: one Euler step of `tau dy/dt = -y + W logistic(y + bias) + V inputs`."""

import math
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float32

from mtevo_jax.core.sums import exactly
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.networks.arrays import logistic

Memory = tuple[Array, Array]  # each neuron's state y, and its firing rate

LARGEST_GENE = 10

# In the robot's steps. Below 1 an Euler step would overshoot.
_time_constant = exactly(lambda gene: 1 + jnp.exp(jnp.clip(gene, -LARGEST_GENE, LARGEST_GENE)))


@dataclass(frozen=True)
class LeakyIntegrators:
    """Every neuron has a link from every input and every neuron. The last are the outputs."""

    outputs: int

    def express(self, genes: dict[str, Array]) -> dict[str, Array]:
        return genes | {"time_constants": _time_constant(genes["time_constants"])}

    def genes(self, arrays: dict[str, Array]) -> dict[str, Any]:
        """Undo `express`. Of the floats round each logarithm, the one that comes back nearest."""
        wanted = np.asarray(arrays["time_constants"], float)
        if wanted.max() > 1.001 * math.exp(LARGEST_GENE):
            raise InputError(f"a time constant of {wanted.max():g} steps is too long to evolve.")
        guess = np.log(np.maximum(wanted - 1, math.exp(-LARGEST_GENE))).astype(np.float32)
        near = guess + np.spacing(guess) * np.array([0, 1, -1, 2, -2, 3, -3], np.float32)[:, None]
        nearest = np.abs(np.asarray(_time_constant(near)) - wanted).argmin(axis=0)
        return arrays | {"time_constants": near[nearest, np.arange(len(guess))]}

    def start(self, arrays: dict[str, Array]) -> Memory:
        return jnp.zeros_like(arrays["biases"]), logistic(arrays["biases"])

    def step(
        self, arrays: dict[str, Array], inputs: Float32[Array, " inputs"], memory: Memory
    ) -> tuple[Float32[Array, " outputs"], Memory]:
        states, rates = memory
        drive = rates @ arrays["weights"] + inputs @ arrays["input_weights"]
        states += (drive - states) / arrays["time_constants"]
        rates = logistic(states + arrays["biases"])
        return rates[-self.outputs :], (states, rates)
