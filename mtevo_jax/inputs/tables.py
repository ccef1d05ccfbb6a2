"""The one reader of CSV tables: maps, sweep files and mazes.

It finds the separator, the header and the rows, and passes over titles, comments and blank lines.
Headers and labels are recognised by their words. Whatever could be read in two ways is refused
with its place and a remedy. Each format adds only its own column names and checks.
"""

import csv
import io
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

from mtevo_jax.inputs.errors import InputError, quoted
from mtevo_jax.inputs.files import read_text

NUMBER = re.compile(r"([-+]?(?:\d+(?:\.\d*|,\d+)?|[.,]\d+)(?:[eE][-+]?\d+)?) ?(%?)")
GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(?:([,. '])\d{3})(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")
# An int would lose the sign of -0, and a longer one could not become a float.
WHOLE = re.compile(r"(?!-0$)[-+]?\d{1,300}")
LOOK_ALIKES = str.maketrans("\N{MINUS SIGN}\N{RIGHT SINGLE QUOTATION MARK}", "-'")
# As R, NumPy, databases and people write it, and a spreadsheet's errors, such as #DIV/0!
MISSING = re.compile(
    r"(?i)<?na>?|#?n/a|n\.a\.|[-+]?nan|[-+]?inf|null|[-?.*\N{EN DASH}\N{EM DASH}]|#[a-z/0]+[!?]"
)

TRUTH = {"true": 1, "false": 0, "yes": 1, "no": 0}
# Cells that were meant as values, though they cannot be read, such as `5m`, `12 ft` or `<3`.
UNREADABLE = re.compile(r"[-+<>~]? ?[\d.,]*\d ?[^\d\s,;|]{0,2}|none|missing|nodata")
SUMMARY = re.compile(
    r"((grand|sub|row|col|column)[-_ ]?)?"
    r"(total|sum|average|avg|mean|median|min|max|sd|std|stdev|count|all)(s|imum)?:?"
)
# pandas and R give row labels no heading, and invent one when they read the file back.
LABEL_HEADING = re.compile(r"|#|no\.?|index|id|row|number|unnamed: 0(\.\d+)?|\.\.\.\d+")
LINES_SAMPLED = 200
CHARACTERS_SAMPLED = 2000  # of each line
MAX_OTHER_LINES = 10_000  # titles, notes and comments


def is_missing(cell: str) -> bool:
    return bool(MISSING.fullmatch(cell))


def is_number(cell: str) -> bool:
    return read_number(cell, ".") is not None


def is_value(cell: str) -> bool:
    """Whether a cell was meant as a number, even if it cannot be read as one."""
    word = cell.lower()
    return is_number(cell) or is_missing(cell) or word in TRUTH or bool(UNREADABLE.fullmatch(word))


def is_series(headings: Sequence[str]) -> bool:
    """Whether headings run like `V1, V2, V3`, or `a, b, c` as a spreadsheet letters its columns."""
    if len(headings) < 3:
        return False
    if all(re.fullmatch("[a-zA-Z]{1,3}", heading) for heading in headings):
        last_letters = [ord(heading[-1].lower()) for heading in headings]
        return all((after - before) % 26 == 1 for before, after in pairwise(last_letters))
    patterns = {re.sub(r"[-.]?\d[\d.]*", "0", heading) for heading in headings}
    return len(patterns) == 1 and "0" in patterns.pop()


def decimal_mark(cells: Collection[str], separator: str) -> str | None:
    """The decimal mark that these cells prove, if any. `1,000` and `1.000` prove nothing."""
    marks = set()
    for cell in (cell.translate(LOOK_ALIKES) for cell in cells):
        if (grouped := GROUPED.fullmatch(cell)) or NUMBER.fullmatch(cell):
            marks |= set(cell).intersection(".,").difference(grouped[1] if grouped else "")
    if len(marks) == 1:
        return marks.pop()
    return "." if separator == "," and not any("," in cell for cell in cells) else None


def doubtful_mark(cell: str) -> str | None:
    """The mark in a number such as `1.000`, which could group thousands or begin the decimals."""
    cell = cell.translate(LOOK_ALIKES)
    grouped = GROUPED.fullmatch(cell)
    return grouped[1] if grouped and NUMBER.fullmatch(cell) else None


def read_number(cell: str, mark: str | None) -> int | float | None:
    """Read a cell as an int or a float, or give None if it is not a number.

    `mark` is the table's decimal mark, if that is known. A cell that could be two numbers raises a
    `ValueError`.
    """
    cell = cell.translate(LOOK_ALIKES)
    if grouped := GROUPED.fullmatch(cell):
        if mark is None and doubtful_mark(cell):
            whole = cell.replace(grouped[1], "")
            remedy = "write it with no thousands separator, or with another number of decimals"
            raise ValueError(f"{cell!r} could be {whole} or {int(whole) / 1000}; {remedy}")
        if grouped[1] != mark:
            cell = cell.replace(grouped[1], "")
    if not (number := NUMBER.fullmatch(cell)):
        return None
    if WHOLE.fullmatch(cell):
        return int(cell)
    value = float(number[1].replace(",", "."))
    return float(f"{value / 100:.15g}") if number[2] else value


@dataclass(frozen=True)
class Line:
    """One record of a file. A quoted cell may make it span several lines."""

    number: int  # in the file, from 1
    text: str  # as written
    cells: list[str]  # up to the last that is not empty, and without a comment's `# `
    width: int  # the number of cells, with the empty ones
    is_comment: bool

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]

    @property
    def is_data(self) -> bool:
        """Whether most of it is values, even if it has another separator than the other lines."""
        cuts = () if self.is_comment else (self.filled, re.findall(r"[^\s,;|]+", self.text))
        return any(2 * sum(map(is_value, cells)) > len(cells) > 1 for cells in cuts)

    def __str__(self) -> str:
        return f"line {self.number}, {quoted(self.text.strip())}"


@dataclass(frozen=True)
class Format:
    """What a kind of table tells the reader."""

    max_rows: int
    max_columns: int = 10_000
    # How many of the format's column names a line has. Without one, a header may have any words.
    count_names: Callable[[list[str]], int] = lambda cells: 0
    separators: str = "\t;|, "  # a tie goes to the first, since a number may hold a comma or space
    has_notes: bool = False  # whether text may follow the rows


class Table:
    """A file, cut into a header, rows, and the lines that are passed over."""

    def __init__(self, path: Path, form: Format) -> None:
        self.path, text = path, read_text(path, "CSV")
        declared = re.match(r'"?sep=(.)"?\s*\n', text)  # as Excel reads it
        texts = list(enumerate(io.StringIO(text, newline=""), 1))[1 if declared else 0 :]
        self.separator = declared[1] if declared else self._find_separator(texts, form)
        self.lines = self._read_lines(texts, form)  # all that are not blank

        def rank(line: Line) -> tuple[bool, int, int]:
            """A comment ranks last, but may be the header, since `numpy.savetxt` writes it so."""
            return not line.is_comment, form.count_names(line.cells), len(line.cells)

        lines = [line for line in self.lines if line.cells]
        headers = (line for line in lines[:LINES_SAMPLED] if form.count_names(line.cells))
        self.header = max(headers, key=rank, default=None)
        self.rows = self._find_rows(lines, form)
        self.header = self.header or self._header_above(lines)
        if (header := self.header) and self._lacks_a_heading(header):
            self.header = replace(header, cells=["", *header.cells], width=header.width + 1)

    def place(self, line: Line, column: int | None = None) -> str:
        """Where an error lies, as its message begins."""
        at = f"{self.path}: line {line.number}"
        return at if column is None else f"{at}, column {column + 1}"

    def column(self, column: int) -> list[str]:
        return [row.cell(column) for row in self.rows]

    def passed_over(self, used: Iterable[Line]) -> list[str]:
        """Describe all other lines. One of separators alone may be an empty row, so it counts."""
        numbers = {line.number for line in used}
        return [str(line) for line in self.lines if line.number not in numbers]

    def refuse_summaries(self, places: Iterable[tuple[Line, int]]) -> None:
        """Refuse a label such as `Total` or `Mean` in any of those cells."""
        for line, column in places:
            if SUMMARY.fullmatch((label := line.cell(column)).lower()):
                cause = f"{self.place(line, column)} is {label!r}, which names a summary"
                raise InputError(f"{cause}. Remove it, or if it is none, give it another label.")

    def _find_separator(self, texts: list[tuple[int, str]], form: Format) -> str:
        """The one that gives the most column names, or else the most digits in rows of values."""
        filled = islice((text for _, text in texts if text.strip()), LINES_SAMPLED)
        sample = [text[:CHARACTERS_SAMPLED] for text in filled]

        def lines_at(separator: str) -> list[Line]:
            return [_line(0, text, next(_cut([text], separator)), separator) for text in sample]

        def fit(lines: list[Line]) -> tuple[int, int]:
            names = max((form.count_names(line.cells) for line in lines), default=0)
            rows = [list(filter(is_value, line.cells)) for line in lines if not line.is_comment]
            values = "".join(cell for row in rows if len(row) > 1 for cell in row)
            return names, sum(map(str.isalnum, values))

        fits = {separator: fit(lines_at(separator)) for separator in form.separators}
        best = max(fits, key=fits.__getitem__)
        # Spaces need fit only nearly as well, since a long line is cut short for the sample.
        if best != "," or " " not in fits or fits[" "][1] <= 0.99 * fits[","][1]:
            return best
        for line in lines_at(","):
            if any(" " in cell and is_number(cell) for cell in line.cells):
                cause = f"{quoted(line.text.strip())} gives numbers whether it is cut at commas"
                raise InputError(f"{self.path}: {cause} or at spaces. Use semicolons instead.")
        return best

    def _read_lines(self, texts: list[tuple[int, str]], form: Format) -> list[Line]:
        lines: list[Line] = []
        reader, start = _cut((text for _, text in texts), self.separator), 0
        try:
            for cells in reader:
                record = [text for _, text in texts[start : reader.line_num]]
                if len(record) > 1:  # a quote that is never closed would swallow the lines below
                    next(_cut(record, self.separator, strict=True))
                if (text := "".join(record)).strip():
                    lines.append(_line(texts[start][0], text, cells, self.separator))
                start = reader.line_num
                if len(lines) > 2 * form.max_rows + MAX_OTHER_LINES:
                    raise InputError(f"{self.path}: it has over {form.max_rows:,} rows, the limit.")
                if lines and len(lines[-1].cells) > 2 * form.max_columns:
                    limit = f"over {form.max_columns:,} columns, the limit"
                    raise InputError(f"{self.place(lines[-1])} has {limit}. Give each row a line.")
        except csv.Error as error:
            cause = "a quote is opened and never closed" if reader.line_num > start + 1 else error
            place = f"{self.path}: line {texts[start][0]}"
            raise InputError(f"{place}: {cause}. Check its quotes and separators.") from None
        return lines

    def _find_rows(self, lines: list[Line], form: Format) -> list[Line]:
        """The lines from the header or the first data onwards, with damaged rows next to them.

        A damaged row is kept so that its fault is named. Taken for a title, it would be lost.
        """
        starts = (n for n, line in enumerate(lines) if line.is_data or line is self.header)
        if (first := next(starts, None)) is None:
            return []
        last = next((n for n in reversed(range(len(lines))) if lines[n].is_data), first)
        model, end = lines[last], last if form.has_notes else len(lines) - 1
        while first and lines[first] is not self.header:
            if not self._is_damaged(lines[first - 1], lines[first], model):
                break
            first -= 1
        while end + 1 < len(lines) and self._is_damaged(lines[end + 1], lines[end], model):
            end += 1
        headings = self.header and self.header.cells
        block = lines[first : end + 1]
        return [line for line in block if not line.is_comment and line.cells != headings]

    def _is_damaged(self, line: Line, neighbour: Line, model: Line) -> bool:
        """Whether a line beside the rows may be one of them. `model` is a whole row."""
        if line.is_comment or line is self.header or abs(line.number - neighbour.number) > 1:
            return False
        filled, width = line.filled, len(model.cells)
        values = sum(map(is_value, filled))
        if is_value(filled[0]):
            return True
        if not is_value(model.filled[0]) and values == len(filled) - 1:  # a label, and some values
            return values > 0 or line.width >= width
        if len(filled) < width:
            return False
        # One word throughout may mark missing cells, and `5 metres, 7 metres` are no headings.
        if len(set(filled)) == 1 or all(re.match(r"\W?\d", cell) for cell in filled):
            return True
        # Between spaces, a sentence may have a word for each column by chance.
        return self.separator != " " and (line.number > neighbour.number or values > 0)

    def _header_above(self, lines: list[Line]) -> Line | None:
        """The line above the rows, if it has a word for each column. Otherwise it is a title."""
        above = [line for line in lines if self.rows and line.number < self.rows[0].number]
        if not above:
            return None
        line, width = above[-1], max(len(row.cells) for row in self.rows)
        words = line.cells[len(line.cells) - len(line.filled) :]
        if len(words) < 3 or not all(words) or any(map(is_value, words)):
            return None
        may_be_prose = (self.separator == " " or line.is_comment) and not is_series(words)
        if len(line.cells) > width and not may_be_prose:
            remedy = "Fill the last columns, or remove that line."
            raise InputError(f"{self.place(line)} has more headings than columns. {remedy}")
        return line if len(line.cells) == width or self._lacks_a_heading(line) else None

    def _lacks_a_heading(self, header: Line) -> bool:
        """Whether the header has no cell for a column of row labels, as R writes it."""
        labels = self.column(0)
        if len(set(labels)) < len(labels) or {r.width for r in self.rows} != {header.width + 1}:
            return False
        # Among commas, `1,5` and `2,5` may be numbers with a decimal comma.
        counts = self.separator != "," and labels == [str(n + 1) for n in range(len(labels))]
        are_quoted = all(re.match(r'"(\d+"|[^"]*"[^"]*$)', row.text) for row in self.rows)
        return are_quoted or is_series(header.cells) or (counts and not header.is_comment)


def _cut(texts: Iterable[str], separator: str, strict: bool = False) -> Any:
    return csv.reader(texts, delimiter=separator, skipinitialspace=True, strict=strict)


def _line(number: int, text: str, written: list[str], separator: str) -> Line:
    cells = [" ".join(cell.split()) for cell in written]
    while cells and not cells[-1]:
        cells.pop()
    # The space matters: `#1` may be a name, and `#DIV/0!` is a spreadsheet's error.
    if cells[:1] == ["#"] and (separator == " " or len(cells) == 1):
        return Line(number, text, cells[1:], len(written) - 1, is_comment=True)
    if cells and cells[0].startswith("# "):
        return Line(number, text, [cells[0][2:], *cells[1:]], len(written), is_comment=True)
    return Line(number, text, cells, len(written), is_comment=False)
