"""What a step does to the world, for many robots at once."""

import dataclasses
import math

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float32, UInt32

from mtevo_jax.core import draws
from mtevo_jax.core.fusion import apart
from mtevo_jax.forage.angles import wrapped
from mtevo_jax.forage.senses import Direction
from mtevo_jax.forage.world import NO_PUCK, Rules, World, puck_place


def drive(
    world: World, facing: Direction, wheels: Float32[Array, "2 robots"], rules: Rules
) -> World:
    """Move along the old heading, and then turn. A move into a wall is undone; the turn stays."""

    def pose() -> tuple[Array, Array, Array]:
        left, right = wheels
        travel = rules.step_seconds * (left + right) / 2
        x, y = world.x + travel * facing[0], world.y + travel * facing[1]
        limit = jnp.asarray(rules.wall) - rules.robot_radius
        clear = (jnp.abs(x) < limit) & (jnp.abs(y) < limit)
        heading = wrapped(world.heading + rules.step_seconds * (right - left) / rules.axis)
        return jnp.where(clear, x, world.x), jnp.where(clear, y, world.y), heading

    x, y, heading = apart(pose)
    return dataclasses.replace(world, x=x, y=y, heading=heading)


def handle_pucks(
    world: World, random_words: UInt32[Array, " robots"], rules: Rules
) -> tuple[World, Bool[Array, " robots"]]:
    """Deliver, and then pick up. Also says who scores."""
    in_nest = world.x * world.x + world.y * world.y < jnp.square(rules.nest_radius)
    delivers = (world.carried != NO_PUCK) & in_nest
    carried = jnp.where(delivers, NO_PUCK, world.carried)

    def pick_up() -> tuple[Array, Array, Array]:
        nearest, least = jnp.full_like(carried, NO_PUCK), jnp.square(rules.reach)
        for number in range(rules.pucks):
            squared = jnp.square(world.puck_x[number] - world.x) + jnp.square(
                world.puck_y[number] - world.y
            )
            nearest, least = (
                jnp.where(squared < least, number, nearest),
                jnp.where(squared < least, squared, least),
            )
        return jnp.where(carried == NO_PUCK, nearest, NO_PUCK), *puck_place(
            _rehashed(random_words), rules
        )

    picked, next_x, next_y = apart(pick_up)
    moves = jnp.arange(rules.pucks, dtype=jnp.int32)[:, None] == picked
    world = dataclasses.replace(
        world,
        puck_x=jnp.where(moves, next_x, world.puck_x),
        puck_y=jnp.where(moves, next_y, world.puck_y),
    )
    if rules.task == "pick-up":
        return world, picked != NO_PUCK
    return dataclasses.replace(
        world, carried=jnp.where(picked == NO_PUCK, carried, picked)
    ), delivers


def wheel_speeds(
    outputs: Float32[Array, "2 robots"], random_words: UInt32[Array, " robots"], rules: Rules
) -> Float32[Array, "2 robots"]:
    first, second = draws.halves(random_words)
    uniform = jnp.where(jnp.arange(2)[:, None] == 0, first, second)
    normal = math.sqrt(2) * lax.erf_inv(2 * uniform - 1)
    return jnp.clip((2 * outputs - 1) * (1 + rules.wheel_noise * normal), -1, 1) * rules.top_speed


def _rehashed(random_words: UInt32[Array, " robots"]) -> UInt32[Array, " robots"]:
    """MurmurHash3's finaliser. A puck seldom moves, so it makes do with the step's one word."""
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        random_words = (random_words ^ random_words >> shift) * jnp.uint32(factor)
    return random_words ^ random_words >> 16
