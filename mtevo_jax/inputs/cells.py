"""What one cell of a table holds: a number, a missing-value marker, a summary's name, or words."""

import re
from collections.abc import Collection

NUMBER = re.compile(r"([-+]?(?:\d+(?:\.\d*|,\d+)?|[.,]\d+)(?:[eE][-+]?\d+)?) ?(%?)")
GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(?:([,. '])\d{3})(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")
# An int would lose the sign of -0, and a longer one could not become a float.
WHOLE = re.compile(r"(?!-0$)[-+]?\d{1,300}")
LOOK_ALIKES = str.maketrans("\N{MINUS SIGN}\N{RIGHT SINGLE QUOTATION MARK}", "-'")
# As R, NumPy, databases and people write it, and a spreadsheet's errors, such as #DIV/0!
MISSING = re.compile(
    r"<?na>?|#?n/a|n\.a\.|[-+]?nan|[-+]?inf|null|[-?.*\N{EN DASH}\N{EM DASH}]|#[a-z/0]+[!?]",
    re.IGNORECASE,
)
SUMMARY = re.compile(
    r"(?:(?:grand|sub|row|col|column)[-_ ]?)?"
    r"(total|sum|average|avg|mean|median|min|max|sd|std|stdev|count|all)(?:s|imum)?:?",
    re.IGNORECASE,
)


def is_missing(cell: str) -> bool:
    return bool(MISSING.fullmatch(cell))


def summary_named(cell: str) -> str | None:
    """The statistic that a label such as `Grand Total:` or `Maximum` names, if any."""
    found = SUMMARY.fullmatch(cell)
    return found[1].lower() if found else None


def is_number(cell: str) -> bool:
    return read_number(cell, ".") is not None


def decimal_mark(cells: Collection[str], separator: str) -> str | None:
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


def doubtful_mark(cell: str) -> str | None:
    """The mark in a number such as `1.000`, which could group thousands or begin the decimals."""
    cell = cell.translate(LOOK_ALIKES)
    grouped = GROUPED.fullmatch(cell)
    return grouped[1] if grouped and NUMBER.fullmatch(cell) else None


def read_number(cell: str, mark: str | None) -> int | float | None:
    """An int if it is written as one, and None if it is no number. A ValueError if it could be two.

    `mark` is the table's decimal mark, where that is known.
    """
    cell = cell.translate(LOOK_ALIKES)
    if grouped := GROUPED.fullmatch(cell):
        if mark is None and doubtful_mark(cell):
            whole = cell.replace(grouped[1], "")
            raise ValueError(
                f"{cell!r} could be {whole} or {int(whole) / 1000}; write it with no thousands "
                "separator, or with another number of decimals"
            )
        if grouped[1] != mark:
            cell = cell.replace(grouped[1], "")
    if not (number := NUMBER.fullmatch(cell)):
        return None
    if WHOLE.fullmatch(cell):
        return int(cell)
    value = float(number[1].replace(",", "."))
    return float(f"{value / 100:.15g}") if number[2] else value
