"""Count the steps that end on a cell visited before.

Each visit is compared with the earlier ones. Unlike a map of visited cells, that costs the same in
an arena of any size.
"""

from functools import partial

import jax.numpy as jnp
from jaxtyping import Array, Int32, UInt

from mtevo_jax.core.fusion import apart

# A block of visits is compared only with those up to its own end, which saves almost half.
BLOCK = 20


def count_revisits(
    cells: UInt[Array, "visits episodes networks"],
) -> Int32[Array, "episodes networks"]:
    firsts = range(1, len(cells), BLOCK)
    seen = [row for first in firsts for row in apart(partial(_seen_before, first=first), cells)]
    return sum(seen[1:], seen[0]).astype(jnp.int32)


def _seen_before(
    cells: UInt[Array, "visits episodes networks"], first: int
) -> UInt[Array, "block episodes networks"]:
    block = cells[first : first + BLOCK]
    time = first + jnp.arange(len(block), dtype=cells.dtype)[:, None, None]
    seen = jnp.zeros(block.shape, bool)
    # Unrolled, because XLA does not vectorise a reduction over the first axis.
    for earlier in range(first + len(block) - 1):
        same = block == cells[earlier]
        seen |= same if earlier < first else same & (time > earlier)
    return seen.astype(cells.dtype)
