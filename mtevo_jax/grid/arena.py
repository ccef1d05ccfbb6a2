"""A scenario as the look-up tables that a rollout reads."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int32, UInt32

from mtevo_jax.core.pytree import pytree, static
from mtevo_jax.grid.rules import HEIGHT_SENSES, SENSES
from mtevo_jax.grid.scenario import Scenario
from mtevo_jax.grid.senses import senses

DANGER_BIT = 31

# Levels are whole multiples of 1 / TOP_LEVEL, so that their sums are exact in any order.
TOP_LEVEL = 2**24


@pytree
class Arena:
    """Bit i of a reading is the robot's input i; `DANGER_BIT` says that the cell is dangerous."""

    readings: UInt32[Array, "layouts rows columns"]
    levels: Int32[Array, "rows columns"]
    start_layouts: Int32[Array, " episodes"]
    start_cells: Int32[Array, "episodes 2"]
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
) -> Arena:
    """`inputs` lists the senses that the robot has, in order. A user's `own` come after them."""
    heights = np.array(scenario.heights, np.float64)
    readings = np.zeros((len(scenario.layouts), *heights.shape), np.uint32)
    for reading, layout in zip(readings, scenario.layouts, strict=True):
        danger = np.array(layout.danger, bool)
        reading |= danger.astype(np.uint32) << DANGER_BIT
        for bit, sense in enumerate(senses(heights, danger)[list(inputs)]):
            reading |= sense.astype(np.uint32) << bit
    own_senses: Any = [] if own is None else own.swapaxes(0, 1)
    for bit, sense in enumerate(own_senses, len(inputs)):
        readings |= sense.astype(np.uint32) << bit

    levels = (heights - heights.min()) / (np.ptp(heights) or 1)
    episodes = [(n, *start) for n, layout in enumerate(scenario.layouts) for start in layout.starts]
    starts = np.array(episodes, np.int32)
    return Arena(
        readings=jnp.asarray(readings),
        levels=jnp.asarray(np.rint(levels * TOP_LEVEL).astype(np.int32)),
        start_layouts=jnp.asarray(starts[:, 0]),
        start_cells=jnp.asarray(starts[:, 1:]),
        inputs=len(inputs) + len(own_senses),
    )
