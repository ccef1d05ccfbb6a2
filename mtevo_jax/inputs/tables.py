"""Cut a CSV file into lines and cells, as spreadsheets save it and people type it."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from mtevo_jax.inputs.errors import InputError
from mtevo_jax.inputs.files import read_text

LINES_SAMPLED = 200
CHARACTERS_SAMPLED = 2000  # of each line


@dataclass(frozen=True)
class Line:
    """One record of the file. A quoted cell may make it run over several lines."""

    number: int  # in the file, from 1
    text: str  # as written
    cells: list[str]  # up to the last that is not empty, and without a comment's `# `
    width: int  # with the empty ones
    is_comment: bool

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""

    @property
    def has_quoted_label(self) -> bool:
        """Whether it starts as R starts a row, with the row's name in quotes."""
        return self.text.startswith('"')


class Table:
    """A file's text. The caller knows which separator makes sense of it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._text = read_text(path, "CSV")
        self._declared = re.match(r'"?sep=(.)"?\s*\n', self._text)

    def samples(self, separators: str) -> dict[str, list[Line]]:
        """The first lines that hold anything, as each separator cuts them."""
        filled = ((number, text) for number, text in self._numbered_texts() if text.strip())
        texts = [(n, text[:CHARACTERS_SAMPLED]) for n, text in islice(filled, LINES_SAMPLED)]
        return {
            separator: [
                _line(number, text, next(_reader(iter([text]), separator)), separator)
                for number, text in texts
            ]
            for separator in (self._declared[1] if self._declared else separators)
        }

    def lines(self, separator: str) -> Iterator[Line]:
        """Every line, empty ones too."""
        record: list[tuple[int, str]] = []

        def texts() -> Iterator[str]:
            for number, text in self._numbered_texts():
                record.append((number, text))
                yield text

        try:
            for cells in _reader(texts(), separator):
                written = [text for _, text in record]
                if len(written) > 1:
                    # A quote that is never closed would swallow the lines below it.
                    next(_reader(iter(written), separator, strict=True))
                yield _line(record[0][0], "".join(written), cells, separator)
                record.clear()
        except csv.Error as error:
            cause = "a quote is opened and never closed" if len(record) > 1 else error
            raise InputError(
                f"{self.path}: line {record[0][0]}: {cause}. Check its quotes and separators."
            ) from None

    def _numbered_texts(self) -> Iterator[tuple[int, str]]:
        numbered = enumerate(io.StringIO(self._text, newline=""), 1)
        return islice(numbered, 1 if self._declared else 0, None)


def _reader(texts: Iterator[str], separator: str, strict: bool = False) -> Iterator[list[str]]:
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
