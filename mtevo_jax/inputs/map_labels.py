"""Tell a map's cells from the labels of its rows and columns, and refuse where that is in doubt."""

import re
from dataclasses import dataclass, replace
from itertools import dropwhile, pairwise
from pathlib import Path

from mtevo_jax.inputs.cells import decimal_mark, is_number, summary_named
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.inputs.map_edges import could_be_labels, counts, side_edge, steps_evenly, top_edge
from mtevo_jax.inputs.map_rows import SHORTEST_SIDE, is_value
from mtevo_jax.inputs.notices import quoted
from mtevo_jax.inputs.tables import Line

# The heading of a column of row labels. A corner such as `y\x` names both axes.
LABEL_HEADING = re.compile(r"|#|index|id|unnamed: 0|(row|y)( ?[\\/] ?\w+)?", re.IGNORECASE)
COORDINATE = re.compile(
    "x|y|row|col|column|lat|latitude|lon|long|longitude|(east|north)ing", re.IGNORECASE
)


@dataclass(frozen=True)
class Labels:
    header: Line | None
    margin: int  # empty columns on the left
    first_column: int  # of the map; those between the margin and it label the rows


def find_labels(
    path: Path, rows: list[Line], above: Line | None, separator: str, flags: bool
) -> Labels:
    """`above` is the nearest line over the rows. A header of numbers is the first of the rows."""
    margin = min(_first_filled(row) for row in rows)
    mark = decimal_mark([cell for row in rows[:3] for cell in row.cells], separator) or "."
    headings = _headings(path, above, rows, separator) if above else []
    header = above if headings else None
    _refuse_summaries(path, header or rows[0], rows)

    if header:
        margin = min(margin, _first_filled(header))
    elif _has_numbered_axes(path, rows, margin, mark, flags):
        return Labels(rows[0], margin, margin + 1)

    first = margin + _are_names([row.cell(margin) for row in rows])
    while first < len(headings) and LABEL_HEADING.fullmatch(headings[first]):
        first += 1

    if header is None and could_be_labels(top_edge(rows, first, mark)):
        if not flags:
            raise InputError(
                f"{path}: line {rows[0].number} steps evenly ({_start(rows[0].cells[first:])}), so "
                "it may number the columns. If so, remove it. If not, put a line of column names "
                "above it, such as a, b, c."
            )
        header, rows = rows[0], rows[1:]
    elif header:
        _refuse_odd_heading(path, header, headings[first:])
    # Under a header, row numbers may be followed by a column of coordinates.
    is_settled = _is_series(headings[first:]) if headings else first > margin
    if not is_settled and could_be_labels(side_edge(rows, first, mark)):
        if not flags:
            raise InputError(
                f"{path}: column {first + 1} steps evenly from line {rows[0].number} "
                f"({_start([row.cell(first) for row in rows])}), so it may number the rows. If so, "
                "remove it. If not, head the columns with a series, such as a, b, c."
            )
        first += 1
    return Labels(header, margin, first)


def _headings(path: Path, line: Line, rows: list[Line], separator: str) -> list[str]:
    """One for each column if the line is a header, and none if it is a title."""
    names = list(dropwhile(lambda cell: not cell, line.cells))
    if len(names) < SHORTEST_SIDE or not all(names) or any(map(is_value, names)):
        return []
    width = max(len(row.cells) for row in rows)
    may_be_prose = (separator == " " or line.is_comment) and not _is_series(names)
    if len(line.cells) > width and not may_be_prose:
        raise InputError(
            f"{path}: line {line.number} has more headings than the map has columns. Fill the "
            "last columns, or remove that line."
        )
    if len(line.cells) == width - 1 and _has_row_names(line, rows):
        return ["", *line.cells]
    return line.cells if len(line.cells) == width else []


def _has_row_names(header: Line, rows: list[Line]) -> bool:
    """R gives its row names no heading. But a title may be one cell short by chance."""
    names = [row.cell(0) for row in rows]
    if len(set(names)) < len(names):
        return False
    only_names_are_quoted = all(row.has_quoted_label and row.text.count('"') == 2 for row in rows)
    side = side_edge(rows, 0, ".")
    are_row_numbers = not header.is_comment and counts(side[0]) and could_be_labels(side)
    return _is_series(header.cells) or only_names_are_quoted or are_row_numbers


def _has_numbered_axes(path: Path, rows: list[Line], margin: int, mark: str, flags: bool) -> bool:
    """Whether the first row holds a corner, and then the columns' numbers or coordinates."""
    # R writes no corner, and between spaces an empty one cannot be seen.
    lacks_a_corner = len(rows[0].cells) == len(rows[-1].cells) - 1
    if lacks_a_corner:
        rows = [replace(rows[0], cells=["", *rows[0].cells]), *rows[1:]]
    corner = rows[0].cell(margin)
    top, side = top_edge(rows, margin + 1, mark), side_edge(rows[1:], margin, mark)
    below = [row.cell(margin) for row in rows[1:]]
    heads_a_series = _is_series(below) and not _is_series([corner, *below]) and _are_names(below)
    heads_labels = not lacks_a_corner and (heads_a_series or LABEL_HEADING.fullmatch(corner))
    if heads_labels and (counts(top[0]) or (_are_names(below) and steps_evenly(top[0]))):
        return True
    if not (could_be_labels(top) and could_be_labels(side)):
        return False
    if is_number(corner) and not flags:
        raise InputError(
            f"{path}: line {rows[0].number}, column {margin + 1} is {corner}, but the numbers "
            "beside it and those below it step evenly, so they may be coordinates. If so, empty "
            "that cell. If not, put a line of column names above it, such as a, b, c."
        )
    return True


def _refuse_summaries(path: Path, top: Line, rows: list[Line]) -> None:
    places = [(top, len(top.cells) - 1), *((row, _first_filled(row)) for row in rows)]
    for line, column in places:
        if summary_named(line.cells[column]):
            raise InputError(
                f"{path}: line {line.number}, column {column + 1} is {line.cells[column]!r}, which "
                "names a summary of the map. Remove the summary, or rename it."
            )


def _refuse_odd_heading(path: Path, header: Line, headings: list[str]) -> None:
    """In `lat, a, b, c` the first column is not of a kind with the others."""
    if len(headings) <= SHORTEST_SIDE or _is_series(headings):
        return
    if COORDINATE.fullmatch(headings[0]) and not _is_series(headings[1:]):
        raise InputError(
            f"{path}: line {header.number}: the heading {headings[0]!r} names a coordinate, so its "
            "column may label the rows. If so, remove that column. If not, rename it."
        )
    for odd, others in ((headings[0], headings[1:]), (headings[-1], headings[:-1])):
        if _is_series(others):
            raise InputError(
                f"{path}: line {header.number}: the heading {quoted(odd)} is not one of the series "
                f"{_start(others)}, so its column may label the rows. If so, remove that column. "
                "If not, rename it to fit the series."
            )


def _is_series(headings: list[str]) -> bool:
    """Such as `V1, V2, V3`, or `a, b, c` as a spreadsheet letters its columns."""
    if len(headings) < SHORTEST_SIDE:
        return False
    if all(re.fullmatch("[a-zA-Z]{1,3}", heading) for heading in headings):
        places = [_column_number(heading) for heading in headings]
        return all(after == before + 1 for before, after in pairwise(places))
    patterns = {re.sub(r"[-.]?\d[\d.]*", "0", heading) for heading in headings}
    return len(patterns) == 1 and "0" in patterns.pop()


def _column_number(letters: str) -> int:
    digits = [ord(letter) - ord("a") + 1 for letter in letters.lower()]
    return sum(digit * 26**power for power, digit in enumerate(reversed(digits)))


def _are_names(cells: list[str]) -> bool:
    """A column of `NA`, of `5m` or of one word throughout is a damaged part of the map."""
    if any(map(is_number, cells)) or len(set(cells)) == 1:
        return False
    return not all(map(is_value, filter(None, cells)))


def _first_filled(line: Line) -> int:
    return next(column for column, cell in enumerate(line.cells) if cell)


def _start(cells: list[str]) -> str:
    return ", ".join([*cells[:3], "..."])
