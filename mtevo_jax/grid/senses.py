"""What a robot senses on each cell. It depends on the cell alone, so it is worked out once."""

import numpy as np
from jaxtyping import Bool, Float64, Shaped

# The 3 x 3 block round a cell, row by row from the north-west.
BLOCK = [(down, across) for down in (-1, 0, 1) for across in (-1, 0, 1)]
CENTRE = BLOCK.index((0, 0))


def senses(
    heights: Float64[np.ndarray, "rows columns"], danger: Bool[np.ndarray, "rows columns"]
) -> Bool[np.ndarray, "17 rows columns"]:
    """Nine for the block's higher cells, then eight for the neighbours that are dangerous."""
    block = around(heights)
    lowest, span = block.min(axis=0), np.ptp(block, axis=0)
    higher = 1.9 * (block - lowest) / np.where(span > 0, span, 1) >= 1
    return np.concatenate([higher, np.delete(around(danger), CENTRE, axis=0)])


def around(cells: Shaped[np.ndarray, "rows columns"]) -> Shaped[np.ndarray, "9 rows columns"]:
    """The map as seen from each cell: its 3 x 3 block, row by row from the north-west."""
    (rows, columns), wrapped = cells.shape, np.pad(cells, 1, "wrap")
    return np.stack([wrapped[1 + down :, 1 + across :][:rows, :columns] for down, across in BLOCK])
