"""One robot's episode: at each step it senses its cell, updates its neurons, and moves."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Int32, UInt

from mtevo_jax.core.pytree import pytree
from mtevo_jax.networks.control import Driver
from mtevo_jax.networks.threshold.circuit import Circuit
from mtevo_jax.worlds.grid.arena import DANGER_BIT, Arena
from mtevo_jax.worlds.grid.rules import MOTORS


@pytree
class Walk:
    """All that happened in an episode. Whatever a task does not use of it is never computed."""

    layout: Int32[Array, "*walks"]
    cells: Int32[Array, "*walks visits"]  # row * columns + column, from the start on
    fired: Bool[Array, "*walks steps neurons"]  # before each move; of other kinds, just the motors
    danger_steps: Int32[Array, "*walks"]  # steps that ended on danger
    revisits: Int32[Array, "*walks"]  # steps that ended on a cell visited before

    @property
    def steps(self) -> int:
        return self.cells.shape[-1] - 1


def walk(
    arena: Arena,
    circuit: Circuit | Driver,
    layout: Int32[Array, ""],
    start: Int32[Array, "2"],
    steps: int,
    updates: int,
) -> Walk:
    rows, columns = arena.shape
    firsts = jnp.arange(0, rows * columns, 32, dtype=jnp.uint32)

    def read(cell: Array) -> Array:
        place = layout * (rows * columns) + cell
        return jnp.ravel(arena.readings).at[place].get(mode="clip", wrap_negative_indices=False)

    def mark(cell: Array) -> Array:
        """A map with a bit for each cell, and this one's set. A shift past a word gives 0."""
        return jnp.uint32(1) << (cell.astype(jnp.uint32) - firsts)

    def step(robot: tuple[Any, ...], _: None) -> tuple[tuple[Any, ...], tuple[Array, Array]]:
        row, column, reading, state, danger_steps, visited = robot
        fired, state = _respond(circuit, reading, state, updates)
        motors = fired[-MOTORS:].astype(jnp.int8)
        column = _wrapped(column + (motors[0] + motors[1] - 1), columns)
        row = _wrapped(row + (motors[2] + motors[3] - 1), rows)
        cell = row * columns + column
        reading = read(cell)
        danger_steps += (reading >> DANGER_BIT).astype(jnp.int32)
        return (row, column, reading, state, danger_steps, visited | mark(cell)), (cell, fired)

    first = start[0] * columns + start[1]
    robot: tuple[Any, ...] = (*start, read(first), circuit.at_rest(), jnp.int32(0), mark(first))
    (*_, danger_steps, visited), (later, fired) = lax.scan(step, robot, length=steps)
    cells = jnp.concatenate([first[None], later])
    # The map costs a step as many words as the arena has, and the path as many as it is long.
    if 4 * len(firsts) <= steps:
        distinct = lax.population_count(visited).sum(dtype=jnp.int32)
    else:
        narrow = cells.astype(np.min_scalar_type(rows * columns))
        distinct = first_visits(narrow).sum(dtype=jnp.int32)
    return Walk(layout, cells, fired, danger_steps, steps + 1 - distinct)


def _respond(
    circuit: Circuit | Driver, reading: Array, state: Any, updates: int
) -> tuple[Array, Any]:
    """Who fired, with the motors last, and the new state. A `Circuit` takes packed bits."""
    if isinstance(circuit, Circuit):
        state = lax.fori_loop(0, updates, lambda _, state: circuit.update(reading, state), state)
        return circuit.fired(state), state
    senses = reading >> np.arange(circuit.ports.inputs, dtype=np.uint32) & 1
    motors, state = circuit.act(senses.astype(jnp.int32).astype(jnp.float32), state)
    return motors > 0, state


def first_visits(cells: Int32[Array, " visits"] | UInt[Array, " visits"]) -> Bool[Array, " visits"]:
    time = jnp.arange(len(cells), dtype=jnp.int32)
    return ~((cells[:, None] == cells) & (time[:, None] > time)).any(axis=1)


def _wrapped(place: Int32[Array, ""], side: int) -> Int32[Array, ""]:
    """The arena is a torus."""
    return jnp.where(place < 0, side - 1, jnp.where(place == side, 0, place))
