"""Read a map from a table, among whatever titles, labels and notes were saved with it."""

import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np
from jaxtyping import Float64

from mtevo_jax.inputs.cells import decimal_mark, doubtful_mark, is_number, read_number
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.inputs.map_labels import COORDINATE, Labels, find_labels
from mtevo_jax.inputs.map_rows import SHORTEST_SIDE, TRUTH, find_rows, is_value, refuse_gaps
from mtevo_jax.inputs.notices import described, quoted
from mtevo_jax.inputs.tables import Line, Table

Raster = Float64[np.ndarray, "rows columns"]

SEPARATORS = "\t;|, "  # a tie goes to the first, since a number may hold a comma or a space
MAX_OTHER_LINES = 10_000  # titles, notes and empty lines
MAX_COLUMNS_OF_A_LIST = 6
GIS_HEADER = re.compile(r"\s*(ncols|nrows|nodata_value)\s+(\S+)\s*", re.IGNORECASE)


def check_sides(path: Path, shape: tuple[int, ...], longest_side: int) -> None:
    if len(shape) != 2 or not SHORTEST_SIDE <= min(shape) <= max(shape) <= longest_side:
        raise InputError(
            f"{path}: it is {' x '.join(map(str, shape)) or 'one number'}, but a map has two "
            f"sides, each from {SHORTEST_SIDE} to {longest_side:,}."
        )


def read_map_table(path: Path, longest_side: int, flags: bool) -> tuple[Raster, list[str]]:
    """The map, and what was passed over."""
    table = Table(path)
    separator = _find_separator(table)
    lines = _bounded(path, table.lines(separator), longest_side)
    span = find_rows(path, lines, separator)
    titles, rows, notes = lines[: span.start], lines[span], lines[span.stop :]
    above = next((line for line in reversed(titles) if line.cells), None)
    _refuse_a_list(path, [row for row in rows if row.cells], above)
    refuse_gaps(path, rows)

    declared = _gis_header(titles)
    if {"nrows", "ncols"} <= declared.keys():  # such a grid has no labels
        cells = _read_cells(path, rows, 0, separator, longest_side)
        passed_over = [f"the header, lines 1 to {titles[-1].number}", *described(notes)]
    else:
        labels = find_labels(path, rows, above, separator, flags)
        if labels.header is rows[0]:
            titles, rows = [*titles, rows[0]], rows[1:]
        elif labels.header and not titles[-1].cells and titles[-1].width > 1:
            rows = [titles[-1], *rows]  # an empty row under the header, which is then refused
        cells = _read_cells(path, rows, labels.first_column, separator, longest_side)
        columns = _other_columns(labels, rows[0], separator)
        passed_over = [*columns, *described(titles), *described(notes)]
    _check_declared(path, declared, cells, rows)
    return cells, passed_over


def _other_columns(labels: Labels, row: Line, separator: str) -> list[str]:
    """Those beside the map. An empty one may be a margin, or a column of missing cells."""
    contents = dict.fromkeys(range(labels.margin), "empty")
    contents |= dict.fromkeys(range(labels.margin, labels.first_column), "the rows' labels")
    if separator != " ":
        contents |= dict.fromkeys(range(len(row.cells), row.width), "empty")
    return [f"column {column + 1}, {content}" for column, content in contents.items()]


def _find_separator(table: Table) -> str:
    """The one that leaves the most digits in rows of numbers."""

    def fit(lines: list[Line]) -> int:
        rows = [list(filter(is_value, line.cells)) for line in lines if not line.is_comment]
        values = [cell for row in rows if len(row) > 1 for cell in row]
        return sum(character.isalnum() for cell in values for character in cell)

    samples = table.samples(SEPARATORS)
    fits = {separator: fit(lines) for separator, lines in samples.items()}
    separator = max(fits, key=fits.__getitem__)
    # Nearly as well, since a long line is cut short for the sample.
    if separator == "," and fits.get(" ", 0) > 0.99 * fits[","]:
        for line in samples[","]:
            if any(" " in cell and is_number(cell) for cell in line.cells):
                raise InputError(
                    f"{table.path}: line {line.number} gives numbers whether it is cut at commas "
                    "or at spaces. Separate the cells with semicolons."
                )
    return separator


def _bounded(path: Path, source: Iterator[Line], longest_side: int) -> list[Line]:
    """The lines, unless there are far too many or they are far too long for any map."""
    lines = []
    for line in source:
        lines.append(line)
        too_long = len(lines) > 2 * longest_side + MAX_OTHER_LINES
        if too_long or len(line.cells) > 2 * longest_side:
            raise InputError(
                f"{path}: it has over {longest_side:,} {'rows' if too_long else 'columns'}, but a "
                f"map has two sides, each from {SHORTEST_SIDE} to {longest_side:,}. Give each row "
                "of the map a line."
            )
    # Python's csv module, on Windows, often puts a blank line after every line.
    is_double_spaced = not any(line.text.strip() for line in lines[1::2])
    return lines[::2] if is_double_spaced else lines


def _refuse_a_list(path: Path, rows: list[Line], above: Line | None) -> None:
    """A list has a line for each cell, with its two coordinates, perhaps after a row number."""
    width = len(rows[-1].cells)
    headings = above.cells if above and width - 1 <= len(above.cells) <= width else []
    names_coordinates = width <= MAX_COLUMNS_OF_A_LIST and any(
        COORDINATE.fullmatch(one) and COORDINATE.fullmatch(other)
        for one, other in pairwise(headings)
    )
    is_numbered = len({row.cell(0) for row in rows}) == len(rows)
    first = 1 if is_numbered or not rows[-1].cell(0) else 0
    if names_coordinates or _form_a_grid(rows, first, may_have_holes=width - first == 3):
        raise InputError(
            f"{path}: it lists cells, one on a line with its two coordinates, from line "
            f"{rows[0].number}. Pivot it to a line for each row of the map."
        )


def _form_a_grid(rows: list[Line], first: int, may_have_holes: bool) -> bool:
    places = {(row.cell(first), row.cell(first + 1)) for row in rows}
    sides = [len(set(coordinates)) for coordinates in zip(*places, strict=True)]
    if len(places) < max(len(rows), SHORTEST_SIDE**2 - 1) or min(sides) < SHORTEST_SIDE:
        return False
    return len(places) / (sides[0] * sides[1]) >= (0.5 if may_have_holes else 1)


def _read_cells(
    path: Path, rows: list[Line], first_column: int, separator: str, longest_side: int
) -> Raster:
    columns = range(first_column, max((len(row.cells) for row in rows), default=0))
    check_sides(path, (len(rows), len(columns)), longest_side)
    written = {cell for row in rows for cell in row.cells[first_column:]}
    mark = decimal_mark(written, separator)
    # If every cell is like 805.500, the other reading differs only in its unit.
    if mark is None and len(marks := set(map(doubtful_mark, written))) == 1:
        mark = marks.pop()

    cells = np.empty((len(rows), len(columns)))
    for values, row in zip(cells, rows, strict=True):
        for column in columns:
            try:
                values[column - first_column] = _read_cell(row.cell(column), mark)
            except ValueError as error:
                raise InputError(
                    f"{path}: line {row.number}, column {column + 1} {error}."
                ) from None
    return cells


def _read_cell(cell: str, mark: str | None) -> float:
    try:
        number = TRUTH[cell.lower()] if cell.lower() in TRUTH else read_number(cell, mark)
    except ValueError as error:
        raise ValueError(f"is in doubt: {error}") from None
    if number is None:
        raise ValueError(
            f"is {f'{quoted(cell)}, not a number' if cell else 'empty'}. Fill every cell of the "
            "map with a number. If the line is a title or a note, begin it with '# '"
        )
    return number


def _gis_header(titles: list[Line]) -> dict[str, float]:
    """What the header of an ESRI ASCII grid declares."""
    found = filter(None, (GIS_HEADER.fullmatch(line.text) for line in titles))
    numbers = {entry[1].lower(): read_number(entry[2], ".") for entry in found}
    return {key: number for key, number in numbers.items() if number is not None}


def _check_declared(
    path: Path, declared: dict[str, float], cells: Raster, rows: list[Line]
) -> None:
    for key, found in zip(("nrows", "ncols"), cells.shape, strict=True):
        if declared.get(key, found) != found:
            raise InputError(
                f"{path}: its header says {key} {declared[key]}, but the map has {found}. Was it "
                "cut short? Give each row of the map a line."
            )
    missing = np.argwhere(cells == declared.get("nodata_value", np.nan))
    if len(missing):
        row, column = missing[0]
        raise InputError(
            f"{path}: line {rows[row].number}, column {column + 1} is {cells[row, column]:g}, "
            "which the header says marks a missing cell. Fill the missing cells, or crop them away."
        )
