"""A CSV file of settings: a column for each setting, and a row for each point of a sweep."""

import math
import re
import statistics
from collections.abc import Callable
from functools import cache
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from mtevo_jax.core.formatting import counted
from mtevo_jax.inputs.cells import decimal_mark, is_missing, is_number, read_number, summary_named
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.inputs.notices import described, listed, note_reading, quoted
from mtevo_jax.inputs.tables import Line, Table
from mtevo_jax.study import designs
from mtevo_jax.study.designs import MAX_POINTS, Point
from mtevo_jax.study.keys import declared_type
from mtevo_jax.study.settings_header import (
    NAME,
    NOTES,
    NOTHING,
    ROW_NUMBERS,
    Header,
    find_header,
    read_header,
    refuse_second_header,
)

BOOLEANS = {"true": True, "false": False}
# People, R and spreadsheets in other languages write booleans so. To code, any word is true.
BOOLEAN_WORDS = re.compile(
    "yes|no|y|n|on|off|t|f|wahr|falsch|vrai|faux|verdadero|verdadeiro|vero|falso|waar|onwaar",
    re.IGNORECASE,
)
# Two cells that are one number if the comma between them marks decimals or thousands.
CUT_NUMBER = re.compile(r"-?(0,\d+|\d+,0\d+|\d{1,3},\d{3})")
TOTALS = ("total", "sum", "average", "avg", "mean")
STATISTICS: dict[str, Callable[[list[float]], float]] = {
    "total": math.fsum,
    "sum": math.fsum,
    "average": statistics.fmean,
    "avg": statistics.fmean,
    "mean": statistics.fmean,
    "median": statistics.median,
    "min": min,
    "max": max,
    "sd": statistics.stdev,
    "std": statistics.stdev,
    "stdev": statistics.stdev,
    "count": len,
}


def read_points(path: Path, model: type[BaseModel]) -> list[tuple[str, Point]]:
    """Each row's place in the file, and its settings. An empty cell sets nothing."""
    table = Table(path)
    separator, header_number = find_header(table, model)
    # Twice the limit, to leave room for titles and empty rows.
    lines = list(islice(filter(_is_not_blank, table.lines(separator)), 2 * MAX_POINTS))
    index = next((n for n, line in enumerate(lines) if line.number == header_number), None)
    if index is None:
        raise InputError(f"{path}: line {header_number} lies within quotes. Remove them.")
    titles, header_line, below = lines[:index], lines[index], lines[index + 1 :]
    rows: list[Line] = []
    others: list[Line] = []
    for line in below:
        is_row = line.cells and not line.is_comment and line.cells != header_line.cells
        (rows if is_row else others).append(line)
    if not 0 < len(rows) <= MAX_POINTS or len(lines) == 2 * MAX_POINTS:
        count = f"over {MAX_POINTS:,}" if rows else "0"
        raise InputError(f"{path}: {count} rows of settings; give 1 to {MAX_POINTS:,}.")

    refuse_second_header(path, titles, header_line, rows, model)
    header = read_header(path, header_line, rows, separator, model)
    for line in others:
        _refuse_hidden_row(path, header, line)
    for row in rows:
        _check_shape(f"{path}: line {row.number}", header, row, separator)
    points = _read_values(path, header, rows, separator, model)
    _refuse_summaries(path, header, rows, points)
    baseline = _find_baseline(path, rows, points)
    _note_reading(path, header, len(rows), baseline, [*titles, *others])
    return [(f"{path}: line {row.number}", point) for row, point in zip(rows, points, strict=True)]


def _is_not_blank(line: Line) -> bool:
    return bool(line.text.strip())


def _refuse_hidden_row(path: Path, header: Header, line: Line) -> None:
    """A name or a note may begin with `# `, as a comment does."""
    could_be_a_row = header.keys[0] in (NAME, NOTES) and line.width > header.setting_columns[-1]
    if line.is_comment and could_be_a_row and any(map(line.cell, header.setting_columns)):
        raise InputError(
            f"{path}: line {line.number} begins with '# ' as a comment does, but fills the "
            "header's columns as a row does. Remove the '# ', or the whole line."
        )


def _check_shape(place: str, header: Header, row: Line, separator: str) -> None:
    """Refuse a row whose cells do not lie under their headings."""
    keys = [*header.keys, *[NOTHING] * (len(row.cells) - len(header.keys))]
    stray = [column for column, cell in enumerate(row.cells) if cell and keys[column] == NOTHING]
    spilt = stray or [n for n, key in enumerate(keys) if key == NOTES and is_number(row.cell(n))]
    if spilt and separator == ",":
        numbers = row.cells[header.setting_columns[0] : spilt[-1] + 1]
        cut = next(filter(CUT_NUMBER.fullmatch, map(",".join, pairwise(numbers))), None)
        if cut:
            raise InputError(
                f"{place}: {cut} may be one number that its comma cuts in two, for "
                f"{quoted(row.cell(spilt[-1]))} is left over in column {spilt[-1] + 1}. Write "
                "numbers with a decimal point and no thousands separator, and notes with a word."
            )
    if stray:
        raise InputError(
            f"{place}: {quoted(row.cells[stray[0]])} is in column {stray[0] + 1}, which has no "
            "heading. Give it one, such as name or notes, remove it, or check the separators."
        )
    # A footnote or a line that was cut short must not pass for a row of defaults.
    if row.width <= header.setting_columns[-1]:
        raise InputError(
            f"{place} has {row.width} of the header's {len(header.keys)} cells. Complete it, with "
            "empty cells for defaults, or remove it."
        )
    # Two stray quotes, such as ditto marks, make one cell of the rows between them.
    cut_lines = [text.split(separator) for text in row.text.splitlines() if text.strip()]
    if len(cut_lines) > 1 and all(
        len(cells) >= len(header.keys) and is_number(cells[header.setting_columns[-1]].strip())
        for cells in cut_lines[:2]
    ):
        raise InputError(
            f"{place}: a quote is opened, and takes in the next row before it is closed. Remove "
            "the quotes, or close each on its own line."
        )


def _read_values(
    path: Path, header: Header, rows: list[Line], separator: str, model: type[BaseModel]
) -> list[Point]:
    columns = header.setting_columns
    mark = decimal_mark({row.cell(column) for row in rows for column in columns}, separator)
    points: list[Point] = [{} for _ in rows]
    for column, key in enumerate(header.keys):
        if key != NAME and column not in columns:
            continue
        cells = [row.cell(column) for row in rows]
        is_switch = declared_type(key, model) is None and _are_booleans(cells)
        for row, cell, point in zip(rows, cells, points, strict=True):
            try:
                if cell:
                    point[key] = cell if key == NAME else _value(key, cell, mark, is_switch)
            except ValueError as error:
                raise InputError(f"{path}: line {row.number}: {key}: {error}.") from None
    return points


def _are_booleans(cells: list[str]) -> bool:
    """Whether a column is meant as booleans, however they are spelt."""
    written = {cell.lower() for cell in cells if cell}
    return not written.isdisjoint(BOOLEANS) or all(map(BOOLEAN_WORDS.fullmatch, written))


def _value(key: str, cell: str, mark: str | None, is_switch: bool) -> Any:
    if is_missing(cell):
        raise ValueError(
            f"{cell!r} marks a missing value or an error. Give a value, or leave the cell empty to "
            "keep the study's"
        )
    if key == "stages":
        return cell.translate(str.maketrans(",;+", "   ")).split()
    if cell.lower() in BOOLEANS:
        return BOOLEANS[cell.lower()]
    if is_switch:
        raise ValueError(
            f"{quoted(cell)} is in a column of booleans, but your code would not get it as one. "
            "Write true or false, or list the words in the study's [sweep] table"
        )
    number = read_number(cell, mark)
    return cell if number is None else number


def _refuse_summaries(path: Path, header: Header, rows: list[Line], points: list[Point]) -> None:
    """The name `Total` or `Mean` is a summary's. For `max`, or for a note, the numbers decide."""
    label_columns = [column for column, key in enumerate(header.keys) if key in (NAME, NOTES)]
    labels = [next(filter(summary_named, map(row.cell, label_columns)), "") for row in rows]
    others = [point for point, label in zip(points, labels, strict=True) if not label]

    @cache
    def summary(statistic: str, key: str) -> float:
        values = [point[key] for point in others if designs.is_number(point.get(key))]
        is_known = statistic in STATISTICS and len(values) > 1
        return STATISTICS[statistic](values) if is_known else math.nan

    for row, point, label in zip(rows, points, labels, strict=True):
        statistic, keys = summary_named(label), point.keys() - {NAME}
        if statistic is None or not all(designs.is_number(point[key]) for key in keys):
            continue
        agrees = [math.isclose(point[key], summary(statistic, key), rel_tol=0.01) for key in keys]
        if (label == point.get(NAME) and statistic in TOTALS) or (agrees and all(agrees)):
            raise InputError(
                f"{path}: line {row.number} looks like a summary of the others, {label!r}. Remove "
                "or rename it."
            )


def _find_baseline(path: Path, rows: list[Line], points: list[Point]) -> Line | None:
    """The row that sets nothing. Several, or one with no name, are headings or notes."""
    empty = [n for n, point in enumerate(points) if point.keys() <= {NAME}]
    if len(empty) > 1 or {} in points:
        raise InputError(
            f"{path}: nothing is set by {listed(described([rows[n] for n in empty]))}. Only one "
            "row, with a name, may stand for the study's own settings. Remove headings and notes."
        )
    return rows[empty[0]] if empty else None


def _note_reading(
    path: Path, header: Header, rows: int, baseline: Line | None, passed_over: list[Line]
) -> None:
    read = f"{counted(rows, 'row')} of {counted(len(header.setting_columns), 'setting')}"
    if baseline:
        name = quoted(baseline.cell(header.keys.index(NAME)))
        read += f". Line {baseline.number} sets nothing, so {name} runs the study's own settings"
    columns = [
        f"column {column + 1}, {key}"
        for column, key in enumerate(header.keys)
        if key in (NOTES, ROW_NUMBERS)
    ]
    note_reading(path, read, [*columns, *described(passed_over)])
