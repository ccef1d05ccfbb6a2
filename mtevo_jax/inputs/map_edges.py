"""Judge from its numbers whether a table's first row or column could label the others."""

import numpy as np
from jaxtyping import Float64

from mtevo_jax.inputs.cells import read_number
from mtevo_jax.inputs.map_rows import SHORTEST_SIDE
from mtevo_jax.inputs.tables import Line

ROUNDING = 0.02  # of one step, since coordinates are rounded when they are written

# An edge of the table, and then the two rows or columns next to it.
Edge = Float64[np.ndarray, "3 length"]


def top_edge(rows: list[Line], first_column: int, mark: str) -> Edge:
    columns = range(first_column, len(rows[0].cells))
    return _edge([[row.cell(column) for column in columns] for row in rows[:3]], mark)


def side_edge(rows: list[Line], first_column: int, mark: str) -> Edge:
    columns = range(first_column, first_column + 3)
    return _edge([[row.cell(column) for row in rows] for column in columns], mark)


def could_be_labels(edge: Edge) -> bool:
    """Whether the edge steps evenly, and the ground next to it gives no reason why it should."""
    outer, second, third = edge
    if not steps_evenly(outer):
        return False
    step = abs(outer[1] - outer[0])
    ends_a_slope = np.abs(outer - 2 * second + third).max() <= ROUNDING * step
    if counts(outer):
        return not ends_a_slope
    is_parallel = np.ptp(edge[1:] - outer, axis=1).max() <= ROUNDING * step
    is_close = np.abs(second - outer).max() <= (1 + ROUNDING) * step
    if ends_a_slope or is_parallel or is_close:
        return False
    # Three heights often step evenly by chance, but then they are like the heights beside them.
    low, high = edge[1:].min(), edge[1:].max()
    blends_in = low <= outer.min() and outer.max() <= high and step >= (high - low) / 10
    return len(outer) > 3 or not blends_in


def steps_evenly(numbers: Float64[np.ndarray, " length"]) -> bool:
    if len(numbers) < SHORTEST_SIDE or numbers[0] == numbers[-1]:
        return False
    even, step = np.linspace(numbers[0], numbers[-1], len(numbers), retstep=True)
    return bool(np.abs(numbers - even).max() <= ROUNDING * abs(step))


def counts(numbers: Float64[np.ndarray, " length"]) -> bool:
    """0, 1, 2, ... or 1, 2, 3, ..."""
    steps_by_one = len(numbers) >= SHORTEST_SIDE and bool((np.diff(numbers) == 1).all())
    return steps_by_one and numbers[0] in (0, 1)


def _edge(lines: list[list[str]], mark: str) -> Edge:
    """With NaN wherever there is no number, which fails every comparison."""
    edge = np.full((3, len(lines[0])), np.nan)
    edge[: len(lines)] = [[read_number(cell, mark) for cell in cells] for cells in lines]
    return np.where(np.abs(edge) < 1e300, edge, np.nan)  # so that no difference overflows
