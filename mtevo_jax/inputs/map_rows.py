"""Tell the rows of a map from the titles above them and the notes below."""

import re
from collections.abc import Iterable
from itertools import takewhile
from pathlib import Path

from mtevo_jax.inputs.cells import is_missing, is_number
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.inputs.tables import Line

SHORTEST_SIDE = 3
TRUTH = {"true": 1, "false": 0, "yes": 1, "no": 0}
MEASUREMENT = re.compile(r"[-+<>~]? ?[\d.,]*\d ?[^\d\s,;|]{0,2}")  # such as 5m, 12 ft or <3


def is_value(cell: str) -> bool:
    """Whether it was meant as a cell of the map, even if it cannot be read as one."""
    return (
        is_number(cell)
        or is_missing(cell)
        or cell.lower() in (*TRUTH, "none", "missing", "nodata")
        or bool(MEASUREMENT.fullmatch(cell))
    )


def find_rows(path: Path, lines: list[Line], separator: str) -> slice:
    """The lines from the first row of numbers to the last, with the damaged rows that touch them.

    A damaged row is kept so that its fault is named. Taken for a title, it would be dropped.
    """
    indices = range(len(lines))
    first = next((index for index in indices if _is_row(lines[index])), None)
    if first is None:
        raise InputError(
            f"{path}: it has no rows of numbers. Give each row of the map a line, with at least "
            f"{SHORTEST_SIDE} numbers."
        )
    last = next(index for index in reversed(indices) if _is_row(lines[index]))
    width = len(lines[last].cells)
    has_labels = not is_value(next(filter(None, lines[last].cells)))

    def is_damaged(line: Line, below: bool) -> bool:
        filled = [cell for cell in line.cells if cell]
        if line.is_comment or not filled:
            return False
        values = sum(map(is_value, filled))
        if is_value(filled[0]) or 2 * values > len(filled):
            return True
        if len(filled) >= width and _are_unfit_for_headings(filled):
            return True
        if has_labels and values == len(filled) - 1:
            return values > 0 or line.width >= width
        # Between spaces, a sentence may have a word for each column by chance.
        fills_the_columns = separator != " " and len(filled) >= width
        return fills_the_columns and (below or values > 0)

    def count(outwards: Iterable[Line], below: bool) -> int:
        return len(list(takewhile(lambda line: is_damaged(line, below), outwards)))

    start = first - count(reversed(lines[:first]), below=False)
    return slice(start, last + 1 + count(lines[last + 1 :], below=True))


def refuse_gaps(path: Path, rows: list[Line]) -> None:
    gap = next((row for row in rows if row.is_comment or not row.cells), None)
    if gap is not None:
        raise InputError(
            f"{path}: line {gap.number} is a gap between the numbers of lines {rows[0].number} to "
            f"{rows[-1].number}, so a row may be missing or there may be two maps. Fill it or "
            "remove it, and keep one map in a file."
        )


def _are_unfit_for_headings(cells: list[str]) -> bool:
    """One word throughout may mark missing cells, and `5 metres, 7 metres` are heights."""
    return len(set(cells)) == 1 or all(re.match(r"\W?\d", cell) for cell in cells)


def _is_row(line: Line) -> bool:
    filled = [cell for cell in line.cells if cell]
    values = sum(map(is_value, filled))
    return not line.is_comment and values >= SHORTEST_SIDE and 2 * values > len(filled)
