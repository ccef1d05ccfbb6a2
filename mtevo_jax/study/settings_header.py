"""Find the header of a CSV file of settings, and say what each column holds."""

import re
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from mtevo_jax.inputs.cells import is_number
from mtevo_jax.inputs.errors import InputError, sentence
from mtevo_jax.inputs.model import plain_key
from mtevo_jax.inputs.tables import Line, Table
from mtevo_jax.study.keys import full_key, matching_keys

SEPARATORS = ",;\t|"

# What a column may hold besides a setting.
NAME, NOTES, ROW_NUMBERS, NOTHING = "name", "notes", "row numbers", ""

NAME_HEADINGS = ("name", "condition")
NOTE_HEADINGS = ("note", "notes", "comment", "comments", "remark", "remarks", "description")
# pandas and R write none. pandas and R's readr give the others to it when they read it back.
ROW_NUMBER_HEADING = re.compile(r"|unnamed:_0(\.\d+)?|index|\.\.\.\d+")


@dataclass(frozen=True)
class Header:
    line: Line
    keys: list[str]  # of each column: a setting's full key, or one of the four above

    @property
    def setting_columns(self) -> list[int]:
        others = (NAME, NOTES, ROW_NUMBERS, NOTHING)
        return [column for column, key in enumerate(self.keys) if key not in others]


def find_header(table: Table, model: type[BaseModel]) -> tuple[str, int]:
    """The separator and the number of the line that names the most settings.

    A comment serves only if no other line does, since `numpy.savetxt` writes its header as one.
    """
    samples = table.samples(SEPARATORS)
    candidates = {
        (separator, line.number): (not line.is_comment, count, len(line.cells), -line.number)
        for separator, lines in samples.items()
        for line in lines
        if (count := _settings_named(line, model))
    }
    if candidates:
        return max(candidates, key=candidates.__getitem__)
    plain = [[line for line in lines if not line.is_comment] for lines in samples.values()]
    for cell in max((lines[0].cells for lines in plain if lines), key=len, default=[]):
        try:
            _column_key(cell, model)
        except ValueError as error:
            raise InputError(
                f"{table.path}: no header names a setting: {sentence(error)}"
            ) from None
    raise InputError(f"{table.path}: no header names a setting. Head each column with one.")


def read_header(
    path: Path, line: Line, rows: list[Line], separator: str, model: type[BaseModel]
) -> Header:
    headings = line.cells
    if _lacks_a_heading(line, rows, separator):
        headings = ["", *headings]
    keys: list[str] = []
    for column, heading in enumerate(headings):
        is_leading = set(keys) <= {ROW_NUMBERS, NOTHING}
        if is_leading and _are_row_numbers(heading, [row.cell(column) for row in rows]):
            keys.append(ROW_NUMBERS)
            continue
        try:
            key = _column_key(heading, model)
        except ValueError as error:
            mend = "A column that is no setting may be headed notes."
            raise InputError(f"{path}: line {line.number}: {sentence(error)} {mend}") from None
        if key in keys and key not in (NOTES, NOTHING):
            raise InputError(f"{path}: line {line.number}: two columns are {key}. Keep one.")
        keys.append(key)
    return Header(line, keys)


def refuse_second_header(
    path: Path, titles: list[Line], header: Line, rows: list[Line], model: type[BaseModel]
) -> None:
    """Another table would pass for titles, or for rows."""
    plain = [line for line in titles if line.cells and not line.is_comment]
    # The last title has no rows under it, so it may name one setting if it gives it no number.
    if (
        plain
        and _settings_named(plain[-1], model) == 1
        and not any(map(is_number, plain[-1].cells))
    ):
        plain.pop()
    above = [line for line in plain if _settings_named(line, model)]
    headings = set(header.cells) - {""}
    below = [
        row
        for row in rows
        if not headings.isdisjoint(row.cells) and all(_is_heading(c, model) for c in row.cells)
    ]
    if above or below:
        first, second = sorted([header.number, (above or below)[0].number])
        raise InputError(
            f"{path}: line {second} is a second header, for line {first} names settings too. Keep "
            "one table in the file, with every setting in its header."
        )


def _lacks_a_heading(line: Line, rows: list[Line], separator: str) -> bool:
    """R's `write.table` gives its row numbers no cell in the header, and usually quotes them."""
    if any(row.width != line.width + 1 or not row.cell(0).isdecimal() for row in rows):
        return False
    counts = all(row.cell(0) == str(number) for number, row in enumerate(rows, 1))
    # Among commas, `1,5` and `2,5` may be numbers with a decimal comma.
    return all(row.has_quoted_label for row in rows) or (counts and separator != ",")


def _are_row_numbers(heading: str, cells: list[str]) -> bool:
    return bool(ROW_NUMBER_HEADING.fullmatch(plain_key(heading))) and all(map(str.isdecimal, cells))


def _settings_named(line: Line, model: type[BaseModel]) -> int:
    words = [cell for cell in line.cells if cell[:1].isalpha() and plain_key(cell) != NAME]
    return sum(len(matching_keys(word, model)) == 1 for word in words)


def _is_heading(cell: str, model: type[BaseModel]) -> bool:
    is_other = plain_key(cell) in ("", *NAME_HEADINGS, *NOTE_HEADINGS)
    return is_other or bool(matching_keys(cell, model))


def _column_key(heading: str, model: type[BaseModel]) -> str:
    if plain_key(heading) in NAME_HEADINGS:
        return NAME
    if plain_key(heading) in NOTE_HEADINGS:
        return NOTES
    return full_key(heading, model) if heading else NOTHING
