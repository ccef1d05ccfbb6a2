"""Find a map in a table, among whatever titles, labels and notes were saved with it."""

from pathlib import Path

import numpy as np
from jaxtyping import Float64

from mtevo_jax.inputs.errors import InputError
from mtevo_jax.inputs.tables import Line, decimal_mark, read_number, readings

Raster = Float64[np.ndarray, "rows columns"]

TRUTH = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}
INDEX_HEADINGS = ("", "row", "y", "index", "id", "#")
LINES_SAMPLED = 60


def check_sides(path: Path, shape: tuple[int, ...], longest_side: int) -> None:
    if len(shape) != 2 or not 3 <= min(shape) <= max(shape) <= longest_side:
        raise InputError(
            f"{path}: it is {' x '.join(map(str, shape)) or 'one number'}, but a map has two "
            f"sides, each from 3 to {longest_side:,}."
        )


def read_map_table(path: Path, longest_side: int, flags: bool) -> Raster:
    def numbers(line: Line) -> int:
        return sum(_number(cell, ".") is not None for cell in line.cells)

    def fit(separator: str) -> tuple[float, int]:
        """Lines of numbers alone, since `1,5;2,5` has numbers in it when cut at commas too."""
        lines = [line for line in by_separator[separator][:LINES_SAMPLED] if numbers(line) > 1]
        filled = sum(bool(cell) for line in lines for cell in line.cells)
        share = sum(map(numbers, lines)) / (filled + len(lines) or 1)
        return round(share, 1), -", ".find(separator)  # on a tie, a comma and a space come last

    by_separator = readings(path, also=" ")
    separator = max(by_separator, key=fit)
    lines = by_separator[separator]
    if len(lines) > longest_side + LINES_SAMPLED or any(
        len(one.cells) > 2 * longest_side for one in lines
    ):
        check_sides(path, (len(lines), max(len(one.cells) for one in lines)), longest_side)
    is_data = [
        numbers(line) > 1 and 2 * numbers(line) >= sum(map(bool, line.cells)) for line in lines
    ]
    if True not in is_data:
        raise InputError(f"{path}: it has no rows of numbers. Give each row of the map a line.")
    first = is_data.index(True)
    # A note below the map is one cell of words. Anything more is a row, and may be refused as one.
    last = max(n for n, line in enumerate(lines) if numbers(line) or sum(map(bool, line.cells)) > 1)
    rows, skipped = _without_labels(path, lines[first : last + 1], lines[:first], flags)

    mark = decimal_mark([cell for row in rows for cell in row.cells[skipped:]], separator)
    width = max(len(row.cells) for row in rows)
    check_sides(path, (len(rows), width - skipped), longest_side)
    cells = np.empty((len(rows), width - skipped))
    for values, row in zip(cells, rows, strict=True):
        for column in range(skipped, width):
            cell = row.cells[column] if column < len(row.cells) else ""
            place = f"{path}: line {row.number}, column {column + 1}"
            try:
                value = _number(cell, mark)
            except ValueError as error:
                raise InputError(f"{place}: {error}.") from None
            if value is None:
                what = f"{cell[:40]!r}, not a number" if cell else f"empty, of {width} columns"
                raise InputError(
                    f"{place} is {what}. Fill every cell, and keep nothing beside the map."
                )
            values[column - skipped] = value
    return cells


def _without_labels(
    path: Path, rows: list[Line], above: list[Line], flags: bool
) -> tuple[list[Line], int]:
    """The map's rows, and how many columns lie before it."""
    skipped = min(next(n for n, cell in enumerate(row.cells) if cell) for row in rows)
    # A title may have separators in it too, but not a cell for each column.
    header = above[-1].cells if above and all(above[-1].cells[skipped + 1 :]) else None
    if header and len(header) < max(len(rows[0].cells) - 1, skipped + 3):
        header = None
    if header and len(header) > max(len(row.cells) for row in rows):
        raise InputError(
            f"{path}: line {above[-1].number} has more headings than the map has columns. Fill "
            "the last columns, or remove that line."
        )
    if header and any(_number(cell, ".") is not None for cell in header):
        rows, header = [above[-1], *rows], None  # a row with faults, which are then named
    top, corner = rows[0].cells[skipped:], rows[0].cells[skipped].lower()
    if header is None and len(rows) > 1:
        if (_number(corner, ".") is None and _counts(top[1:])) or (flags and _counts(top)):
            header, rows = rows[0].cells, rows[1:]
        elif _counts(top) and top != rows[1].cells[skipped:]:
            raise InputError(
                f"{path}: line {rows[0].number} counts {', '.join(top[:3])}, ..., so it may number "
                "the columns. If so, remove it. If not, put a line of column names above it."
            )
    names = set(map(str.lower, header or []))
    if {"x", "y"} <= names or {"row", "column"} <= names or {"row", "col"} <= names:
        raise InputError(f"{path}: it lists cells, one on a line. Pivot it to a line for each row.")

    side, beside = (["".join(row.cells[n : n + 1]) for row in rows] for n in (skipped, skipped + 1))
    if all(_number(cell, ".") is None for cell in side):
        return rows, skipped + 1
    if header and len(header) < len(rows[0].cells):  # as R writes it, or a title after all
        if _counts(side):
            return rows, skipped + 1
    elif header and header[skipped].lower() in INDEX_HEADINGS:
        return rows, skipped + 1
    if _counts(side) and side != beside:
        if flags:
            return rows, skipped + 1
        if header is None:
            raise InputError(
                f"{path}: the first column counts {', '.join(side[:3])}, ..., so it may number the "
                "rows. If so, remove it. If not, put a line of column names above the map."
            )
    return rows, skipped


def _counts(cells: list[str]) -> bool:
    """0, 1, 2, ... or 1, 2, 3, ..."""
    return len(cells) > 2 and any(
        cells == [str(n + start) for n in range(len(cells))] for start in (0, 1)
    )


def _number(cell: str, mark: str | None) -> float | None:
    return TRUTH[cell.lower()] if cell.lower() in TRUTH else read_number(cell, mark)
