"""What a robot senses on each cell. It depends on the cell alone, so it is worked out once."""

import numpy as np
from jaxtyping import Bool, Float64, Shaped

# The 3 x 3 block round a cell, row by row from the north-west.
BLOCK = [(down, across) for down in (-1, 0, 1) for across in (-1, 0, 1)]
CENTRE = BLOCK.index((0, 0))


def height_senses(
    heights: Float64[np.ndarray, "rows columns"],
) -> Bool[np.ndarray, "9 rows columns"]:
    """Which cells of the 3 x 3 block round each cell lie in the upper part of its range."""
    block = around(heights)
    lowest, span = block.min(axis=0), np.ptp(block, axis=0)
    return 1.9 * (block - lowest) / np.where(span > 0, span, 1) >= 1


def danger_senses(
    danger: Bool[np.ndarray, "*maps rows columns"],
) -> Bool[np.ndarray, "8 *maps rows columns"]:
    """The neighbours that are dangerous."""
    return np.delete(around(danger), CENTRE, axis=0)


def around(
    cells: Shaped[np.ndarray, "*maps rows columns"],
) -> Shaped[np.ndarray, "9 *maps rows columns"]:
    """Give each cell of a map its 3 x 3 block, from which a `GridTask` can make senses.

    The map wraps round at its edges, as the arena does.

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
    wrapped = cells.take(range(-1, rows + 1), -2, mode="wrap").take(
        range(-1, columns + 1), -1, mode="wrap"
    )
    return np.array(
        [wrapped[..., 1 + down :, 1 + across :][..., :rows, :columns] for down, across in BLOCK]
    )
