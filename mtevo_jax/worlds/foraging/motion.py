"""What a step does to one robot's world."""

import dataclasses
import math

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float32, UInt32

from mtevo_jax.core import draws
from mtevo_jax.core.angles import Direction, direction, wrapped
from mtevo_jax.worlds.foraging.state import NO_PUCK, Rules, World, puck_place


def drive(world: World, facing: Direction, wheels: Float32[Array, "2"], rules: Rules) -> World:
    """Move along the old heading, and then turn. A move into a wall is undone; the turn stays."""
    left, right = wheels
    travel = rules.step_seconds * (left + right) / 2
    x, y = world.x + travel * facing[0], world.y + travel * facing[1]
    limit = jnp.asarray(rules.wall) - rules.robot_radius
    clear = (jnp.abs(x) < limit) & (jnp.abs(y) < limit)
    return dataclasses.replace(
        world,
        x=jnp.where(clear, x, world.x),
        y=jnp.where(clear, y, world.y),
        heading=wrapped(world.heading + rules.step_seconds * (right - left) / rules.axis),
    )


def handle_pucks(
    world: World, random_word: UInt32[Array, ""], rules: Rules
) -> tuple[World, Bool[Array, ""]]:
    """Deliver, and then pick up. Also says whether the robot scores."""
    in_nest = world.x * world.x + world.y * world.y < jnp.square(rules.nest_radius)
    delivers = (world.carried != NO_PUCK) & in_nest
    world = dataclasses.replace(world, carried=jnp.where(delivers, NO_PUCK, world.carried))
    squared = jnp.square(world.puck_x - world.x) + jnp.square(world.puck_y - world.y)
    picks_up = (world.carried == NO_PUCK) & (squared < jnp.square(rules.reach)).any()

    def pick_up() -> World:
        nearest = lax.argmin(squared, 0, jnp.int32)
        x, y = puck_place(draws.scrambled(random_word), rules)
        return dataclasses.replace(
            world,
            carried=nearest if rules.task == "deliver" else world.carried,
            puck_x=world.puck_x.at[nearest].set(x),
            puck_y=world.puck_y.at[nearest].set(y),
        )

    return lax.cond(
        picks_up, pick_up, lambda: world
    ), delivers if rules.task == "deliver" else picks_up


def wheel_speeds(
    actions: Float32[Array, "2"], random_word: UInt32[Array, ""], rules: Rules
) -> Float32[Array, "2"]:
    """Each wheel's noise is normal. One word gives both, by Box and Muller's transform."""
    size, angle = draws.halves(random_word)
    normal = jnp.sqrt(-2 * jnp.log(size)) * jnp.stack(direction(2 * math.pi * angle))
    return jnp.clip(actions * (1 + rules.wheel_noise * normal), -1, 1) * rules.top_speed
