"""Read a CSV file as spreadsheets save it and people type it."""

import csv
import io
import re
from dataclasses import dataclass
from pathlib import Path

from mtevo_jax.inputs.errors import InputError
from mtevo_jax.inputs.files import read_text

SEPARATORS = ",;\t|"
NUMBER = re.compile(r"([-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d+)?) ?(%?)")
GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(?:([,. '])\d{3})(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")
LOOK_ALIKES = str.maketrans("\N{MINUS SIGN}\N{RIGHT SINGLE QUOTATION MARK}", "-'")


@dataclass(frozen=True)
class Line:
    number: int  # in the file, from 1
    cells: list[str]  # up to the last that is not empty
    width: int  # with the empty ones


def readings(path: Path, also: str = "") -> dict[str, list[Line]]:
    """The lines that hold anything, by each separator. The caller knows which makes sense."""
    text = read_text(path, "CSV")
    declared = re.match(r'"?sep=(.)"?\s*\n', text)
    found: dict[str, list[Line]] = {}
    for separator in declared[1] if declared else SEPARATORS + also:
        if separator not in text and found:
            continue
        reader = csv.reader(
            io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True
        )
        try:
            lines = [Line(reader.line_num, _trimmed(cells), len(cells)) for cells in reader]
        except csv.Error as error:
            raise InputError(f"{path}: line {reader.line_num}: not valid CSV: {error}.") from None
        found[separator] = [
            line for line in lines[bool(declared) :] if line.cells and not _is_comment(line)
        ]
    return found


def decimal_mark(cells: list[str], separator: str) -> str | None:
    """The mark that these cells prove, if any. `1,000` and `1.000` prove nothing."""
    marks = set()
    for cell in (cell.translate(LOOK_ALIKES) for cell in cells):
        if grouped := GROUPED.fullmatch(cell):
            marks |= set(cell).intersection(".,") - {grouped[1]}
        elif NUMBER.fullmatch(cell):
            marks |= set(cell).intersection(".,")
    if len(marks) == 1:
        return marks.pop()
    return "." if separator == "," and not any("," in cell for cell in cells) else None


def read_number(cell: str, mark: str | None) -> float | None:
    """None if it is not a number. A ValueError if it could be two."""
    cell = cell.translate(LOOK_ALIKES)
    if grouped := GROUPED.fullmatch(cell):
        if NUMBER.fullmatch(cell) and mark is None:
            whole = cell.replace(grouped[1], "")
            raise ValueError(
                f"{cell!r} could be {whole} or {int(whole) / 1000}; write it with no thousands "
                "separator, or with another number of decimals"
            )
        if grouped[1] != mark:
            cell = cell.replace(grouped[1], "")
    if not (number := NUMBER.fullmatch(cell)):
        return None
    value = float(number[1].replace(",", "."))
    return float(f"{value / 100:.15g}") if number[2] else value


def _is_comment(line: Line) -> bool:
    """`#1` may be a name, and `#DIV/0!` is a spreadsheet's error."""
    return line.cells[0].startswith("# ") or line.cells == ["#"]


def _trimmed(cells: list[str]) -> list[str]:
    tidy = [" ".join(cell.split()) for cell in cells]
    while tidy and not tidy[-1]:
        tidy.pop()
    return tidy
