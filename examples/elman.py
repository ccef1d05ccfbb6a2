"""A kind of network of one's own. A study takes it with `network.kind = "elman.py:Elman"`."""

from dataclasses import dataclass

import jax.numpy as jnp


@dataclass(frozen=True)
class Elman:
    """One hidden layer, which is also fed its own last values."""

    hidden: int = 4

    def shapes(self, inputs, outputs):
        return {"into": (inputs + self.hidden + 1, self.hidden), "out": (self.hidden, outputs)}

    def start(self, arrays):
        return jnp.zeros(self.hidden)

    def step(self, arrays, inputs, memory):
        hidden = jnp.tanh(jnp.concatenate([inputs, memory, jnp.ones(1)]) @ arrays["into"])
        return (1 + jnp.tanh(hidden @ arrays["out"])) / 2, hidden
