"""A CSV file of settings: a column for each setting, and a row for each point of a sweep."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from mtevo_jax.inputs.errors import InputError, sentence
from mtevo_jax.inputs.model import plain_key
from mtevo_jax.inputs.tables import Line, decimal_mark, read_number, readings
from mtevo_jax.study.designs import MOST_POINTS, Point
from mtevo_jax.study.keys import full_key

LINES_ABOVE_THE_HEADER = 30
NAME_COLUMNS = ("name", "condition")
NOTE_COLUMNS = ("note", "notes", "comment", "comments", "remark", "remarks", "description")
SUMMARIES = ("total", "totals", "sum", "average", "mean")


def read_points(path: Path, model: type[BaseModel]) -> Iterator[tuple[str, Point]]:
    """Each row's place in the file, and its settings. An empty cell sets nothing."""
    separator, header, rows = _find_header(path, model)
    if not 0 < len(rows) <= MOST_POINTS:
        raise InputError(f"{path}: {len(rows):,} rows of settings; give 1 to {MOST_POINTS:,}.")
    try:
        keys = [_column_key(cell, model) if cell else None for cell in header.cells]
    except ValueError as error:
        mend = "A column that is no setting may be headed notes."
        raise InputError(f"{path}: line {header.number}: {sentence(error)} {mend}") from None
    for key in (key for key in keys if key and key not in NOTE_COLUMNS and keys.count(key) > 1):
        raise InputError(f"{path}: line {header.number}: two columns are {key}. Keep one.")

    settings = [n for n, key in enumerate(keys) if key and key not in ("name", *NOTE_COLUMNS)]
    cells = [row.cells[n] for row in rows for n in settings if n < len(row.cells)]
    mark = decimal_mark(cells, separator)
    for row in (row for row in rows if row.cells != header.cells):
        place = f"{path}: line {row.number}"
        point: Point = {}
        for column, cell in ((n, cell) for n, cell in enumerate(row.cells) if cell):
            if column >= len(keys) or not (key := keys[column] or ""):
                raise InputError(
                    f"{place}: {cell[:40]!r} is in column {column + 1}, which has no heading. Give "
                    "it one, remove it, or check the separators."
                )
            try:
                point[key] = _value(key, cell, mark) if column in settings else cell
            except ValueError as error:
                raise InputError(f"{place}: {key}: {error}.") from None
        point = {key: value for key, value in point.items() if key not in NOTE_COLUMNS}
        # A footnote or a line that was cut short must not pass for a row of defaults.
        if row.width <= settings[-1]:
            raise InputError(
                f"{place} has {row.width} of the header's {len(keys)} cells. Complete it, with "
                "empty cells for defaults, or remove it."
            )
        if row is rows[-1] and point.get("name", "").lower() in SUMMARIES:
            raise InputError(f"{place} looks like a summary of the others. Remove or rename it.")
        if point:
            yield place, point


def _find_header(path: Path, model: type[BaseModel]) -> tuple[str, Line, list[Line]]:
    """Of the first lines, under any separator, the one that names the most settings."""

    def named(line: Line) -> int:
        count = 0
        for cell in line.cells:
            with suppress(ValueError):
                count += _column_key(cell, model) not in ("name", *NOTE_COLUMNS)
        return count

    by_separator = readings(path)
    candidates = [
        (named(line), len(line.cells), -index, separator)
        for separator, lines in by_separator.items()
        for index, line in enumerate(lines[:LINES_ABOVE_THE_HEADER])
    ]
    count, _, index, separator = max(candidates, key=lambda c: c[:3], default=(0, 0, 0, ","))
    if not count:
        widest = max(
            (lines[0].cells for lines in by_separator.values() if lines), key=len, default=[]
        )
        for cell in widest:
            try:
                _column_key(cell, model)
            except ValueError as error:
                raise InputError(f"{path}: no header names a setting: {sentence(error)}") from None
        raise InputError(f"{path}: no header names a setting. Head each column with one.")
    header, *rows = by_separator[separator][-index:]
    return separator, header, rows


def _column_key(heading: str, model: type[BaseModel]) -> str:
    plain = plain_key(heading)
    if plain in (*NAME_COLUMNS, *NOTE_COLUMNS):
        return "name" if plain in NAME_COLUMNS else plain
    return full_key(heading, model)


def _value(key: str, cell: str, mark: str | None) -> Any:
    if key == "stages":
        return cell.translate(str.maketrans(",;+", "   ")).split()
    number = read_number(cell, mark)
    return cell if number is None else int(number) if number.is_integer() else number
