"""The world's rules and its state, as data, and the angles in them."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float32, Int32, Key, UInt32

from mtevo_jax.core import draws
from mtevo_jax.core.angles import Direction, direction
from mtevo_jax.core.pytree import pytree, static
from mtevo_jax.worlds.foraging.settings import WorldSettings


def turned(one: Direction, by: tuple[Any, Any]) -> Direction:
    return one[0] * by[0] - one[1] * by[1], one[1] * by[0] + one[0] * by[1]


NO_PUCK = -1


@pytree
class Rules:
    """`WorldSettings`, with the angles in radians, and the task."""

    wall: ArrayLike
    nest_radius: ArrayLike
    puck_nearest: ArrayLike
    puck_farthest: ArrayLike
    reach: ArrayLike
    start_within: ArrayLike
    restart_beyond: ArrayLike
    robot_radius: ArrayLike
    axis: ArrayLike
    top_speed: ArrayLike
    wheel_noise: ArrayLike
    step_seconds: ArrayLike
    ray_spread: ArrayLike
    proximity_range: ArrayLike
    sight_range: ArrayLike
    sight_spread: ArrayLike
    pucks: int = static()
    steps: int = static()
    rays: int = static()
    task: str = static()
    updates: int = static(default=1)  # of the network, in each step


def rules_of(settings: WorldSettings, task: str, updates: int = 1) -> Rules:
    values = settings.model_dump()
    counts = {name: values.pop(name) for name in ("pucks", "steps", "rays")}
    values |= {name: math.radians(values[name]) for name in ("ray_spread", "sight_spread")}
    traced: dict[str, Any] = {name: np.float32(value) for name, value in values.items()}
    return Rules(**traced, **counts, task=task, updates=updates)


@pytree
class World:
    """A robot in its own arena.

    A puck is given its next place when it is picked up, and stays hidden while it is carried.
    """

    x: Float32[Array, "*robots"]
    y: Float32[Array, "*robots"]
    heading: Float32[Array, "*robots"]
    carried: Int32[Array, "*robots"]  # which puck, or NO_PUCK
    puck_x: Float32[Array, "*robots pucks"]
    puck_y: Float32[Array, "*robots pucks"]


def fresh_world(key: Key[Array, ""], rules: Rules) -> World:
    random_words = jax.random.bits(key, (3 + rules.pucks,), jnp.uint32)
    x, y, turn = draws.signed_unit(random_words[:3])
    place = x * rules.start_within, y * rules.start_within
    return World(*place, turn * math.pi, jnp.int32(NO_PUCK), *puck_place(random_words[3:], rules))


def puck_place(random_words: UInt32[Array, "..."], rules: Rules) -> tuple[Array, Array]:
    """At a uniform radius and a uniform angle."""
    out, around = draws.halves(random_words)
    radius = rules.puck_nearest + out * (jnp.asarray(rules.puck_farthest) - rules.puck_nearest)
    east, north = direction((around - 0.5) * (2 * math.pi))
    return radius * east, radius * north
