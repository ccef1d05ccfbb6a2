"""The rollout as the rules state it: one robot, mapped over episodes and networks."""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Float32, Int32

from mtevo_jax.grid.arena import DANGER_BIT, Arena
from mtevo_jax.grid.rules import MOTORS
from mtevo_jax.grid.walks import Walks
from mtevo_jax.threshold.genomes import Networks

Robot = tuple[Array, Array]  # where it is, and which neurons fired


def readable_rollout(arena: Arena, networks: Networks, steps: int, updates: int) -> Walks:
    return dense_rollout(arena, networks.weights(), networks.thresholds, steps, updates)


def dense_rollout(
    arena: Arena,
    weights: Array,
    thresholds: Float[Array, "networks neurons"],
    steps: int,
    updates: int,
) -> Walks:
    """The same for networks given as matrices of -1, 0 and +1."""

    def episode(
        weights: Array, thresholds: Array, layout: Array, start: Array
    ) -> tuple[Array, ...]:
        path, _ = run_robot(arena, weights, thresholds, layout, start, steps, updates)
        rows, columns = path.T
        cells = rows * arena.shape[1] + columns
        on_danger = arena.readings[layout, rows[1:], columns[1:]] >> DANGER_BIT
        seen_before = jnp.tril(cells[:, None] == cells, -1).any(axis=1)
        return cells, on_danger.sum(dtype=jnp.int32), seen_before.sum(dtype=jnp.int32)

    over_networks = jax.vmap(episode, in_axes=(0, 0, None, None), out_axes=-1)
    over_episodes = jax.vmap(over_networks, in_axes=(None, None, 0, 0), out_axes=-2)
    cells, danger_steps, revisits = over_episodes(
        weights.astype(jnp.float32), thresholds, arena.start_layouts, arena.start_cells
    )
    return Walks(cells.astype(jnp.uint32), danger_steps, revisits)


def run_robot(
    arena: Arena,
    weights: Float32[Array, "neurons sources"],
    thresholds: Float32[Array, " neurons"],
    layout: Int32[Array, ""],
    start: Int32[Array, "2"],
    steps: int,
    updates: int,
) -> tuple[Int32[Array, "visits 2"], Bool[Array, "steps neurons"]]:
    """One episode: the robot's path, and the neurons that fired before each move."""
    cut_offs = thresholds * jnp.abs(weights).sum(axis=1)

    def step(robot: Robot, _: None) -> tuple[Robot, Robot]:
        position, fired = robot
        reading = arena.readings[layout, position[0], position[1]]
        senses = reading >> jnp.arange(arena.inputs, dtype=jnp.uint32) & 1

        def update(_: int | Array, fired: Array) -> Array:
            return weights @ jnp.concatenate([senses, fired], dtype=jnp.float32) >= cut_offs

        fired = lax.fori_loop(0, updates, update, fired)
        motors = fired[-MOTORS:].astype(jnp.int32)
        move = jnp.stack([motors[2] + motors[3] - 1, motors[0] + motors[1] - 1])
        position = (position + move) % jnp.array(arena.shape, jnp.int32)
        return (position, fired), (position, fired)

    _, (later, fired) = lax.scan(step, (start, jnp.zeros(thresholds.shape, bool)), length=steps)
    return jnp.concatenate([start[None], later]), fired
