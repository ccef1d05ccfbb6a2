"""A sweep's CSV file: a column for each setting, and a row for each point."""

import re
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

from mtevo_jax.core.formatting import counted
from mtevo_jax.inputs import tables
from mtevo_jax.inputs.errors import InputError, listed, note_reading, quoted, sentence
from mtevo_jax.inputs.model import plain_key
from mtevo_jax.inputs.tables import Line, Table, is_number
from mtevo_jax.study.keys import Keys

Point = dict[str, Any]
MAX_POINTS = 100_000
# What a column may hold besides a setting.
NAME, NOTES, ROW_NUMBERS, NOTHING = "name", "notes", "row numbers", ""
IGNORED = NOTES, ROW_NUMBERS, NOTHING
HEADINGS = {"": NOTHING, "name": NAME, "condition": NAME}
NOTE_HEADING = re.compile("(note|comment|remark|description)s?")

BOOLEANS = {"true": True, "false": False}
# People, R and spreadsheets in other languages write booleans so. To code, any word is true.
BOOLEAN_WORDS = re.compile(
    "yes|no|y|n|on|off|t|f|wahr|falsch|vrai|faux|verdadero|verdadeiro|vero|falso|waar|onwaar"
)
# Two cells that are one number if the comma between them marks decimals or thousands.
CUT_NUMBER = re.compile(r"-?(0,\d+|\d+,0\d+|\d{1,3},\d{3})")


def read_points(path: Path, keys: Keys) -> list[tuple[str, Point]]:
    """Each row's place in the file, and its settings. An empty cell sets nothing."""
    count_settings = partial(_count_settings, keys)
    table = Table(path, tables.Format(MAX_POINTS, count_names=count_settings, separators=",;\t|"))
    header, rows = table.header, table.rows
    if header is None or not count_settings(header.cells):
        try:
            for heading in next((line.cells for line in table.lines if not line.is_comment), []):
                _column_key(heading, keys)
        except ValueError as error:
            hint = f"In the first line, {sentence(error)}"
            raise InputError(f"{path}: no header names a setting. {hint}") from None
        raise InputError(f"{path}: no header names a setting.")
    _refuse_second_header(table, header, keys)
    if not 0 < len(rows) <= MAX_POINTS:
        raise InputError(f"{path}: {len(rows):,} rows of settings; give 1 to {MAX_POINTS:,}.")

    columns = _read_header(table, header, keys)
    settings = [n for n, key in enumerate(columns) if key not in (NAME, *IGNORED)]
    labels = [n for n, key in enumerate(columns) if key in (NAME, NOTES)]
    for line in table.lines:
        fills_columns = line.width > settings[-1] and any(map(line.cell, settings))
        if line.is_comment and line.number > header.number and fills_columns and 0 in labels:
            cause = "begins with '# ' as a comment does, but fills the columns as a row does"
            raise InputError(f"{table.place(line)} {cause}. Remove the '# ', or the whole line.")
    for row in rows:
        _check_shape(table, row, columns, settings)
    numeric = [row for row in rows if all(is_number(row.cell(n) or "0") for n in settings)]
    # "all" is a natural name for a condition.
    table.refuse_summaries((r, n) for r in numeric for n in labels if r.cell(n).lower() != "all")

    points = _read_values(table, columns, settings, keys)
    read = f"{counted(len(rows), 'row')} of {counted(len(settings), 'setting')}"
    empty = [(row, p) for row, p in zip(rows, points, strict=True) if p.keys() <= {NAME}]
    if len(empty) > 1 or {} in points:
        cause = f"nothing is set by {listed([str(row) for row, _ in empty])}"
        rule = "Only one row, with a name, may stand for the study's own settings"
        raise InputError(f"{path}: {cause}. {rule}. Remove headings and notes.")
    for row, point in empty:
        name = quoted(point[NAME])
        read += f". Line {row.number} sets nothing, so {name} runs the study's own settings"
    unused = [f"column {n + 1}, {k}" for n, k in enumerate(columns) if k in (NOTES, ROW_NUMBERS)]
    note_reading(path, read, unused + table.passed_over([header, *rows]))
    return [(table.place(row), point) for row, point in zip(rows, points, strict=True)]


def _count_settings(keys: Keys, cells: list[str]) -> int:
    words = [cell for cell in cells if cell[:1].isalpha() and plain_key(cell) != NAME]
    return sum(len(keys.matching(word)) == 1 for word in words)


def _column_key(heading: str, keys: Keys) -> str:
    if (word := plain_key(heading)) in HEADINGS:
        return HEADINGS[word]
    return NOTES if NOTE_HEADING.fullmatch(word) else keys.full(heading)


def _read_header(table: Table, header: Line, keys: Keys) -> list[str]:
    """What each column holds."""
    columns: list[str] = []
    for column, heading in enumerate(header.cells):
        is_first = set(columns) <= {ROW_NUMBERS, NOTHING}
        is_label = is_first and tables.LABEL_HEADING.fullmatch(heading.lower())
        is_numbered = is_label and all(map(str.isdecimal, table.column(column)))
        try:
            key = ROW_NUMBERS if is_numbered else _column_key(heading, keys)
        except ValueError as error:
            remedy = "A column that is not a setting may be headed notes."
            raise InputError(f"{table.place(header)}: {sentence(error)} {remedy}") from None
        if key in columns and key not in IGNORED:
            raise InputError(f"{table.place(header)}: two columns are {key}. Keep one.")
        columns.append(key)
    return columns


def _refuse_second_header(table: Table, header: Line, keys: Keys) -> None:
    """Another table's lines would pass for titles, or for rows."""
    above = [line for line in table.lines if line.number < header.number and not line.is_comment]
    # The last title has no rows under it, so it may name one setting if it gives it no number.
    if above and _count_settings(keys, above[-1].cells) == 1:
        above = above if any(map(is_number, above[-1].cells)) else above[:-1]
    others = [line for line in above if line.is_data or _count_settings(keys, line.cells)]
    for row in table.rows:
        words = (cell for cell in row.filled if plain_key(cell) not in HEADINGS)
        if set(header.filled).intersection(row.cells) and all(map(keys.matching, words)):
            others.append(row)
    if others:
        first, second = sorted([header, others[0]], key=lambda line: line.number)
        cause = f"{table.place(second)} is a second header, for line {first.number} is one too"
        raise InputError(f"{cause}. Keep one table in the file, and begin any title with '# '.")


def _check_shape(table: Table, row: Line, columns: list[str], settings: list[int]) -> None:
    """Refuse a row whose cells do not lie under their headings."""
    place, keys = table.place(row), [*columns, *[NOTHING] * (len(row.cells) - len(columns))]
    stray = [column for column, cell in enumerate(row.cells) if cell and keys[column] == NOTHING]
    spilt = stray or [n for n, key in enumerate(keys) if key == NOTES and is_number(row.cell(n))]
    numbers = row.cells[settings[0] : spilt[-1] + 1] if spilt and table.separator == "," else []
    if cut := next(filter(CUT_NUMBER.fullmatch, map(",".join, pairwise(numbers))), None):
        cause = f"{cut} may be one number that its comma cuts in two, as a cell is left over"
        remedy = "Write numbers with a point and no thousands separator, and notes with a word."
        raise InputError(f"{place}: {cause} in column {spilt[-1] + 1}. {remedy}")
    if stray:
        cause = f"{quoted(row.cells[stray[0]])} is in column {stray[0] + 1}, which has no heading"
        raise InputError(f"{place}: {cause}. Head it name or notes, or check the separators.")
    # A footnote or a line that was cut short must not pass for a row of defaults.
    if row.width <= settings[-1]:
        remedy = "Complete it, with empty cells for defaults, or remove it."
        raise InputError(f"{place} has {row.width} of the header's {len(columns)} cells. {remedy}")
    # Two stray quotes, such as ditto marks, make one cell of the rows between them.
    lines = [text.split(table.separator) for text in row.text.splitlines() if text.strip()][:2]
    if sum(len(c) >= len(columns) and is_number(c[settings[-1]].strip()) for c in lines) == 2:
        remedy = "Remove the quotes, or close each on its own line."
        raise InputError(f"{place}: a quote is opened, and takes in the next row. {remedy}")


def _read_values(table: Table, columns: list[str], settings: list[int], keys: Keys) -> list[Point]:
    written = {cell for column in settings for cell in table.column(column)}
    mark = tables.decimal_mark(written, table.separator)
    points: list[Point] = [{} for _ in table.rows]
    for column in (n for n, key in enumerate(columns) if key not in IGNORED):
        key, cells = columns[column], table.column(column)
        words = {cell.lower() for cell in cells if cell}
        are_booleans = bool(words & BOOLEANS.keys()) or all(map(BOOLEAN_WORDS.fullmatch, words))
        is_switch = are_booleans and keys.declared_type(key) is None
        for row, cell, point in zip(table.rows, cells, points, strict=True):
            try:
                if cell:
                    point[key] = cell if key == NAME else _value(key, cell, mark, is_switch)
            except ValueError as error:
                raise InputError(f"{table.place(row)}: {key}: {error}.") from None
    return points


def _value(key: str, cell: str, mark: str | None, is_switch: bool) -> Any:
    if tables.is_missing(cell):
        remedy = "Give a value, or leave the cell empty to keep the study's"
        raise ValueError(f"{cell!r} marks a missing value or an error. {remedy}")
    if key == "stages":
        return cell.translate(str.maketrans(",;+", "   ")).split()
    if cell.lower() in BOOLEANS:
        return BOOLEANS[cell.lower()]
    if is_switch:
        remedy = "Write true or false, or list the words in the study's [sweep] table"
        raise ValueError(f"{quoted(cell)} is in a column of booleans, but is not one. {remedy}")
    return cell if (number := tables.read_number(cell, mark)) is None else number
