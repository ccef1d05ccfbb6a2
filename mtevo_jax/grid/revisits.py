"""Count the steps that end on a cell visited before.

Each visit is compared with the earlier ones. Unlike a map of visited cells, that costs the same in
an arena of any size.
"""

from functools import partial

import jax.numpy as jnp
from jaxtyping import Array, Bool, Int32, UInt

from mtevo_jax.core.fusion import apart

# A block of visits is compared only with those up to its own end, which saves almost half.
BLOCK = 20


def count_revisits(
    cells: UInt[Array, "visits episodes networks"],
) -> Int32[Array, "episodes networks"]:
    seen = [row for block in _blocks(cells) for row in block]
    return sum(seen[1:], seen[0]).astype(jnp.int32)


def first_visits(
    cells: UInt[Array, "visits episodes networks"],
) -> Bool[Array, "visits episodes networks"]:
    return jnp.concatenate([jnp.zeros_like(cells[:1]), *_blocks(cells)]) == 0


def _blocks(cells: Array) -> list[Array]:
    return [
        apart(partial(_seen_before, first=first), cells) for first in range(1, len(cells), BLOCK)
    ]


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
