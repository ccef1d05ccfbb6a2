"""The grid's rollout as an evosax user would write it: a matrix of floats, under `vmap`."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from mtevo_jax.worlds.grid.network import MOTORS
from mtevo_jax.worlds.grid.problem import GridProblem
from mtevo_jax.worlds.grid.robot import DANGER_BIT, Walk, first_visits


def dense_fitness(problem: GridProblem, weights: Array, thresholds: Array) -> Array:
    """`weights` holds a matrix of -1, 0 and +1 for each network."""
    arena, task = jax.tree.map(jnp.asarray, problem.arena), problem.task

    def episode(weights: Array, thresholds: Array, layout: Array, start: Array) -> Array:
        cut_offs = thresholds * jnp.abs(weights).sum(axis=1)

        def step(robot: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], Array]:
            place, fired = robot
            senses = arena.readings[layout, *place] >> jnp.arange(arena.inputs, dtype="uint32") & 1
            fired = weights @ jnp.concatenate([senses, fired], dtype=jnp.float32) >= cut_offs
            move = fired[-MOTORS:].reshape(2, 2).sum(axis=1, dtype=jnp.int32)[::-1] - 1
            place = (place + move) % jnp.array(arena.shape, jnp.int32)
            return (place, fired), place

        later = lax.scan(step, (start, jnp.zeros(len(thresholds), bool)), length=task.steps)[1]
        rows, columns = jnp.concatenate([start[None], later]).T
        cells = rows * arena.shape[1] + columns
        danger = (arena.readings[layout, *later.T] >> DANGER_BIT).sum(dtype=jnp.int32)
        revisits = (~first_visits(cells)).sum(dtype=jnp.int32)
        return task.summarise(arena, Walk(layout, cells, jnp.zeros((0, 0), bool), danger, revisits))

    everyone = jax.vmap(jax.vmap(episode, (None, None, 0, 0)), (0, 0, None, None))
    return task.score(everyone(weights, thresholds, arena.start_layouts, arena.start_cells)).fitness
