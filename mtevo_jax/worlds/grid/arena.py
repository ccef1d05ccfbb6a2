"""A scenario as the look-up tables that a rollout reads."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
from jaxtyping import Array, Bool, Int32, UInt32

from mtevo_jax.core.pytree import pytree, static
from mtevo_jax.worlds.grid.rules import DANGER_SENSES, HEIGHT_SENSES, SENSES
from mtevo_jax.worlds.grid.scenario import Layout, Scenario
from mtevo_jax.worlds.grid.senses import danger_senses, height_senses

DANGER_BIT = 31

# Levels are whole multiples of 1 / TOP_LEVEL, so that their sums are exact in any order.
TOP_LEVEL = 2**24


@pytree
class Arena:
    """Bit i of a reading is the robot's input i; `DANGER_BIT` says that the cell is dangerous."""

    readings: UInt32[np.ndarray | Array, "layouts rows columns"]
    levels: Int32[np.ndarray | Array, "rows columns"]
    start_layouts: Int32[np.ndarray | Array, " episodes"]
    start_cells: Int32[np.ndarray | Array, "episodes 2"]
    inputs: int = static()

    @property
    def shape(self) -> tuple[int, int]:
        return self.levels.shape[-2], self.levels.shape[-1]

    def ground(self) -> "Arena":
        """With one layout, and no danger or starts. For a robot with the usual senses."""
        heights = self.readings[:1] & 2 ** len(HEIGHT_SENSES) - 1
        return Arena(
            heights, self.levels, self.start_layouts[:0], self.start_cells[:0], self.inputs
        )


def build_arena(
    scenario: Scenario,
    inputs: Sequence[int] = SENSES,
    own: Bool[np.ndarray, "layouts senses rows columns"] | None = None,
    known: dict[Hashable, Any] | None = None,
) -> Arena:
    """`inputs` lists the senses that the robot has, in order. A user's `own` come after them.

    `known` keeps the tables of a height map and of layouts, for other scenarios that share them.
    """
    known = {} if known is None else known

    def tables(build: Callable[..., Any], part: list[Any]) -> Any:
        if (key := (id(part), tuple(inputs))) not in known:
            bits = np.zeros(len(SENSES), np.uint32)
            bits[list(inputs)] = 1 << np.arange(len(inputs))
            known[key] = build(part, bits), part  # the part is kept, so that its id stays its own
        return known[key][0]

    ground, levels = tables(_height_tables, scenario.heights)
    danger, starts = tables(_layout_tables, scenario.layouts)
    readings = ground | danger
    own_senses: Any = [] if own is None else own.swapaxes(0, 1)
    for bit, sense in enumerate(own_senses, len(inputs)):
        readings |= sense.astype(np.uint32) << bit
    return Arena(readings, levels, starts[:, 0], starts[:, 1:], len(inputs) + len(own_senses))


def _height_tables(cells: list[list[float]], bits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The readings of the height senses, and the levels. `bits` holds each sense's bit."""
    heights = np.array(cells, np.float64)
    levels = np.rint((heights - heights.min()) / (np.ptp(heights) or 1) * TOP_LEVEL)
    return np.einsum("s,s...", bits[HEIGHT_SENSES], height_senses(heights)), levels.astype(np.int32)


def _layout_tables(layouts: list[Layout], bits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The readings of danger, and each episode's layout, row and column."""
    danger = np.array([layout.danger for layout in layouts], bool)
    readings = np.einsum("s,s...", bits[DANGER_SENSES], danger_senses(danger))
    episodes = [(n, *start) for n, layout in enumerate(layouts) for start in layout.starts]
    return readings | danger.astype(np.uint32) << DANGER_BIT, np.array(episodes, np.int32)
