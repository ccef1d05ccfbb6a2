"""The fast rollout. It gives exactly the walks of `readable_rollout`."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Int16, UInt

from mtevo_jax.core.fusion import apart
from mtevo_jax.grid.arena import DANGER_BIT, Arena
from mtevo_jax.grid.circuit import build_circuit
from mtevo_jax.grid.revisits import count_revisits
from mtevo_jax.grid.walks import Walks
from mtevo_jax.threshold.genomes import Networks

# A 512-bit vector of bytes. Even one network is padded to it: on narrower rows LLVM vectorises
# across the other axes, and for some shapes it then aborts the process ("Cannot select").
VECTOR = 64
# A tile's state stays in a core's cache.
TILE = 2 * VECTOR


def packed_rollout(arena: Arena, networks: Networks, steps: int, updates: int) -> Walks:
    return lax.platform_dependent(
        cpu=lambda: cpu_rollout(arena, networks, steps, updates),
        default=lambda: gpu_rollout(arena, networks, steps, updates),
    )


def gpu_rollout(arena: Arena, networks: Networks, steps: int, updates: int) -> Walks:
    """Whole words, and all networks at once."""
    return _walk(arena, networks, steps, updates, jnp.uint32)


def cpu_rollout(arena: Arena, networks: Networks, steps: int, updates: int) -> Walks:
    """The narrowest lanes that can count the sources, in tiles that fill whole vectors."""
    lane = jnp.uint8 if networks.sources < 256 else jnp.uint16
    count = len(networks.thresholds)
    tile = VECTOR if count <= VECTOR else TILE
    tiles = -(-count // tile)

    def fill(leaf: Array) -> Array:
        return jnp.pad(leaf, [(0, tiles * tile - count)] + [(0, 0)] * (leaf.ndim - 1))

    def walk(some: Networks) -> Walks:
        return _walk(arena, some, steps, updates, lane)

    filled = jax.tree.map(fill, networks)
    if tiles == 1:
        walks = walk(filled)
    else:
        tiled = jax.tree.map(lambda leaf: leaf.reshape(tiles, tile, *leaf.shape[1:]), filled)
        walks = jax.tree.map(
            lambda leaf: jnp.moveaxis(leaf, 0, -2).reshape(*leaf.shape[1:-1], -1),
            lax.map(walk, tiled),
        )
    return jax.tree.map(lambda leaf: leaf[..., :count], walks)


def _walk(arena: Arena, networks: Networks, steps: int, updates: int, lane: Any) -> Walks:
    circuit = build_circuit(networks, lane)
    rows, columns = arena.shape
    robots = (len(arena.start_layouts), len(networks.thresholds))
    index = jnp.uint16 if arena.readings.size <= 2**16 else jnp.uint32
    first_cells = (arena.start_layouts * rows * columns).astype(index)[:, None]

    def cell_at(row: Array, column: Array) -> Array:
        return row.astype(index) * columns + column.astype(index)

    def read(cell: Array) -> Array:
        entry = arena.readings.ravel().at[first_cells + cell]
        return entry.get(mode="promise_in_bounds", wrap_negative_indices=False)

    def step(robot: tuple[Array, ...], _: None) -> tuple[tuple[Array, ...], Array]:
        row, column, cell, fired, danger_steps = robot
        reading = read(cell)

        def update(_: int | Array, fired: Array) -> Array:
            sources = circuit.gather_sources(reading, fired)
            return apart(circuit.fire, sources)

        fired = update(0, fired) if updates == 1 else lax.fori_loop(0, updates, update, fired)
        column = _move(column, fired[-4] + fired[-3], columns)
        row = _move(row, fired[-2] + fired[-1], rows)
        cell = cell_at(row, column)
        danger_steps += (reading >> DANGER_BIT).astype(jnp.int32)
        return (row, column, cell, fired, danger_steps), cell

    row, column = jnp.broadcast_to(arena.start_cells.T[..., None], (2, *robots)).astype(jnp.int16)
    start = cell_at(row, column)
    at_rest = jnp.zeros((networks.neurons, *robots), lane)
    # A step counts the danger of the cell that it leaves: take off the start, and add the end.
    danger_steps = -(read(start) >> DANGER_BIT).astype(jnp.int32)
    robot: tuple[Array, ...] = (row, column, start, at_rest, danger_steps)
    (_, _, end, _, danger_steps), later = lax.scan(step, robot, length=steps)
    danger_steps += (read(end) >> DANGER_BIT).astype(jnp.int32)
    cells = jnp.concatenate([start[None], later])
    return Walks(cells.astype(jnp.uint32), danger_steps, apart(count_revisits, cells))


def _move(
    place: Int16[Array, "*robots"], motors_on: UInt[Array, "*robots"], side: int
) -> Int16[Array, "*robots"]:
    moved = place + motors_on.astype(jnp.int16) - 1
    return jnp.where(moved < 0, side - 1, jnp.where(moved == side, 0, moved))
