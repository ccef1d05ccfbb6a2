"""A CTRNN's step: one Euler step of `tau dy/dt = -y + W logistic(y + bias) + V inputs`."""

from dataclasses import dataclass

import jax.numpy as jnp
from jaxtyping import Array, Float32

from mtevo_jax.core.sums import exactly
from mtevo_jax.networks.arrays import logistic

Memory = tuple[Array, Array]  # each neuron's state y, and its firing rate

# In the robot's steps. Below 1 an Euler step would overshoot.
_time_constant = exactly(lambda gene: 1 + jnp.exp(jnp.clip(gene, -10, 10)))


@dataclass(frozen=True)
class LeakyIntegrators:
    """Every neuron has a link from every input and every neuron. The last are the outputs."""

    outputs: int

    def express(self, genes: dict[str, Array]) -> dict[str, Array]:
        return genes | {"time_constants": _time_constant(genes["time_constants"])}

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
