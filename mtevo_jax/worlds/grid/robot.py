"""One robot's episode, on look-up tables of what it senses on each cell.

The senses are packed bits and the network is a circuit on those, so the grid has a rollout of its
own. It gives what the shared one would, many times faster.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float64, Int32, Shaped, UInt, UInt32

from mtevo_jax.core.pytree import pytree, static
from mtevo_jax.networks.control import Driver
from mtevo_jax.networks.threshold.network import Circuit
from mtevo_jax.worlds.grid.network import DANGER_SENSES, HEIGHT_SENSES, MOTORS, SENSES
from mtevo_jax.worlds.grid.scenario import Layout, Scenario

# The row and column of each place in a 3 x 3 block, row by row from the north-west.
BLOCK = list(np.ndindex(3, 3))
DANGER_BIT = 31
# The bit of a reading that says whether each place in the block around the robot is dangerous.
DANGER_BLOCK = [*DANGER_SENSES[:4], DANGER_BIT, *DANGER_SENSES[4:]]

# Levels are whole multiples of 1 / TOP_LEVEL, so that their sums are exact in any order.
TOP_LEVEL = 2**24

Integer = Int32[Array, ""]
Cell = Int32[Array, "2"]  # its row and column
HeightArray = Float64[np.ndarray, "rows columns"]
OwnSenses = Sequence[Bool[np.ndarray, "layouts rows columns"]]  # a map for each sense
Cache = dict[Hashable, Any]
Controller = Circuit | Driver


def height_senses(heights: HeightArray) -> Bool[np.ndarray, "9 rows columns"]:
    """Which cells of the 3 x 3 block around each cell lie in the upper part of its range."""
    block = around(heights)
    lowest, span = block.min(axis=0), np.ptp(block, axis=0)
    return 1.9 * (block - lowest) / np.where(span > 0, span, 1) >= 1


def around(
    cells: Shaped[np.ndarray, "*maps rows columns"],
) -> Shaped[np.ndarray, "9 *maps rows columns"]:
    """Give each cell of a map its 3 x 3 block, from which a `GridTask` can make senses.

    The map wraps around at its edges, as the arena does.

    Args:
        cells: A NumPy map, with rows and columns as its last two axes.

    Returns:
        Nine maps, one for each place in the block, row by row from the north-west. So map 1 holds
        each cell's northern neighbour, and map 4 the cell itself.

    Examples:
        >>> import numpy as np
        >>> import mtevo_jax as mt
        >>> cells = np.arange(9).reshape(3, 3)
        >>> mt.around(cells)[:, 0, 0].tolist()
        [8, 6, 7, 2, 0, 1, 5, 3, 4]
    """
    rows, columns = cells.shape[-2:]
    wrapped = cells.take(range(-1, rows + 1), -2, mode="wrap")
    wrapped = wrapped.take(range(-1, columns + 1), -1, mode="wrap")
    return np.array([wrapped[..., top : top + rows, left : left + columns] for top, left in BLOCK])


@pytree
class Arena:
    """A scenario as look-up tables.

    Bit i of a reading is the robot's input i; `DANGER_BIT` says that the cell is dangerous.
    """

    readings: UInt32[np.ndarray | Array, "layouts rows columns"]
    levels: Int32[np.ndarray | Array, "rows columns"]
    start_layouts: Int32[np.ndarray | Array, " episodes"]
    start_cells: Int32[np.ndarray | Array, "episodes 2"]
    inputs: int = static()

    @property
    def shape(self) -> tuple[int, int]:
        return self.levels.shape[-2], self.levels.shape[-1]

    def ground(self) -> "Arena":
        """The arena with one layout, and no danger or starts. It has the usual senses."""
        heights = self.readings[:1] & 2 ** len(HEIGHT_SENSES) - 1
        starts = self.start_layouts[:0], self.start_cells[:0]
        return Arena(heights, self.levels, *starts, self.inputs)


def build_arena(
    scenario: Scenario, inputs: range = SENSES, own: OwnSenses = (), known: Cache | None = None
) -> Arena:
    """Make a scenario's look-up tables.

    `inputs` lists the senses that the robot has, in order. A user's `own` come after them.

    `known` caches the tables of a height map and of layouts, for other scenarios that share them.
    """
    known = {} if known is None else known

    def tables(build: Callable[..., Any], part: list[Any]) -> Any:
        if (key := (id(part), inputs)) not in known:
            bits = np.zeros(32, np.uint32)
            bits[inputs], bits[DANGER_BIT] = 1 << np.arange(len(inputs)), 1 << DANGER_BIT
            known[key] = build(part, bits), part  # the part is kept, so that its id stays its own
        return known[key][0]

    ground, levels = tables(_height_tables, scenario.heights)
    danger, starts = tables(_layout_tables, scenario.layouts)
    readings = ground | danger
    for bit, sense in enumerate(own, len(inputs)):
        readings |= sense.astype(np.uint32) << bit
    return Arena(readings, levels, starts[:, 0], starts[:, 1:], len(inputs) + len(own))


def _height_tables(cells: list[list[float]], bits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The readings of the height senses, and the levels. `bits` holds each sense's bit."""
    heights = np.array(cells, np.float64)
    levels = np.rint((heights - heights.min()) / (np.ptp(heights) or 1) * TOP_LEVEL)
    return np.einsum("s,s...", bits[HEIGHT_SENSES], height_senses(heights)), levels.astype(np.int32)


def _layout_tables(layouts: list[Layout], bits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The readings of danger, and each episode's layout, row and column."""
    danger = around(np.array([layout.danger for layout in layouts], bool))
    episodes = [(n, *start) for n, layout in enumerate(layouts) for start in layout.starts]
    return np.einsum("s,s...", bits[DANGER_BLOCK], danger), np.array(episodes, np.int32)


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
    arena: Arena, network: Controller, layout: Integer, start: Cell, steps: int, updates: int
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
        fired, state = _respond(network, reading, state, updates)
        motors = fired[-MOTORS:].astype(jnp.int8)
        column = _wrapped(column + (motors[0] + motors[1] - 1), columns)
        row = _wrapped(row + (motors[2] + motors[3] - 1), rows)
        cell = row * columns + column
        reading = read(cell)
        danger_steps += (reading >> DANGER_BIT).astype(jnp.int32)
        return (row, column, reading, state, danger_steps, visited | mark(cell)), (cell, fired)

    first = start[0] * columns + start[1]
    robot: tuple[Any, ...] = (*start, read(first), network.at_rest(), jnp.int32(0), mark(first))
    (*_, danger_steps, visited), (later, fired) = lax.scan(step, robot, length=steps)
    cells = jnp.concatenate([first[None], later])
    # The map costs a step as many words as the arena has, and the path as many as it is long.
    if 4 * len(firsts) <= steps:
        distinct = lax.population_count(visited).sum(dtype=jnp.int32)
    else:
        narrow = cells.astype(np.min_scalar_type(rows * columns))
        distinct = first_visits(narrow).sum(dtype=jnp.int32)
    return Walk(layout, cells, fired, danger_steps, steps + 1 - distinct)


def _respond(network: Controller, reading: Array, state: Any, updates: int) -> tuple[Array, Any]:
    """Update the network. Returns which neurons fired, motors last, and its new state."""
    if isinstance(network, Circuit):
        state = lax.fori_loop(0, updates, lambda _, state: network.update(reading, state), state)
        return network.fired(state), state
    senses = reading >> np.arange(network.ports.inputs, dtype=np.uint32) & 1
    motors, state = network.act(senses.astype(jnp.int32).astype(jnp.float32), state)
    return motors > 0, state


def first_visits(cells: Int32[Array, " visits"] | UInt[Array, " visits"]) -> Bool[Array, " visits"]:
    time = jnp.arange(len(cells), dtype=jnp.int32)
    return ~((cells[:, None] == cells) & (time[:, None] > time)).any(axis=1)


def _wrapped(place: Integer, side: int) -> Integer:
    """The arena is a torus."""
    return jnp.where(place < 0, side - 1, jnp.where(place == side, 0, place))
