"""A whole world: a two-wheeled robot that seeks a light. `light.toml` makes a study of it."""

import jax
import jax.numpy as jnp

import mtevo_jax as mt

EYES = jnp.array([0.6, -0.6])  # their angles from straight ahead


@mt.pytree
class LightSeeker:
    """The light is at (0, 0), and the robot starts `distance` from it."""

    distance: float = 2.0
    wheel_noise: float = 0.1
    steps: int = mt.static(default=100)

    senses = {"left eye": (0, 1), "right eye": (0, 1)}
    actions = {"left wheel": (-1, 1), "right wheel": (-1, 1)}
    descriptors = {"x": (-3, 3), "y": (-3, 3)}  # for MAP-Elites and novelty search

    def start(self, key):
        bearing, heading = jax.random.uniform(key, (2,), maxval=2 * jnp.pi)
        x, y = self.distance * jnp.cos(bearing), self.distance * jnp.sin(bearing)
        return {"x": x, "y": y, "heading": heading, "light": 0.0, "effort": 0.0}

    def sense(self, state):
        x, y, looking = state["x"], state["y"], state["heading"] + EYES
        away = jnp.sqrt(x * x + y * y + 1e-6)
        facing = -(x * jnp.cos(looking) + y * jnp.sin(looking)) / away
        return (1 + facing) / (2 + away)

    def step(self, key, state, actions):
        left, right = actions + self.wheel_noise * jax.random.uniform(key, (2,), minval=-1)
        x = state["x"] + 0.05 * (left + right) * jnp.cos(state["heading"])
        y = state["y"] + 0.05 * (left + right) * jnp.sin(state["heading"])
        return {
            "x": x,
            "y": y,
            "heading": state["heading"] + 0.25 * (right - left),
            "light": state["light"] + 1 / (1 + 10 * (x * x + y * y)),
            "effort": state["effort"] + jnp.abs(actions).mean(),
        }

    def score(self, state):
        light = state["light"] / self.steps
        return {"fitness": light, "light": light, "thrift": 1 - state["effort"] / self.steps}

    def describe(self, state):
        return state["x"], state["y"]

    def draw(self, axes, states):
        axes.plot(0, 0, "*", color="orange", markersize=20)
        axes.plot(states["x"], states["y"], marker="o", markevery=[-1])
        reach = 1.3 * self.distance
        axes.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal")
