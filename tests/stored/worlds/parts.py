"""The user's code of the studies in this folder."""

import dataclasses

import jax
import jax.numpy as jnp

import mtevo_jax as mt


@mt.pytree
class Closer:
    steps = 8
    senses = {"gap": (-2, 2), "wind": (-1, 1)}  # noqa: RUF012
    actions = {"speed": (-0.25, 0.25)}  # noqa: RUF012
    descriptors = {"gap": (-2, 2)}  # noqa: RUF012

    def start(self, key):
        gap, wind = jax.random.uniform(key, (2,), minval=-1)
        return {"gap": gap, "wind": wind}

    def sense(self, state):
        return state

    def step(self, key, state, actions):
        return state | {"gap": state["gap"] - actions[0] + 0.125 * state["wind"]}

    def score(self, state):
        return -jnp.abs(state["gap"])

    def describe(self, state):
        return state["gap"]


@dataclasses.dataclass(frozen=True)
class Leaky:
    def shapes(self, inputs, outputs):
        return {"weights": (inputs, outputs)}

    def start(self, arrays):
        return jnp.zeros(arrays["weights"].shape[1])

    def step(self, arrays, inputs, memory):
        memory = 0.5 * memory + inputs @ arrays["weights"]
        return 0.5 + 0.5 * jnp.tanh(memory), memory


def pendulum():
    import gymnax

    return mt.Gymnax(*gymnax.make("Pendulum-v1"), episodes=2, steps=20)
