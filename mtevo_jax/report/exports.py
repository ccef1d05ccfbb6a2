"""Tables as CSV and LaTeX, and plots as SVG and PDF."""

import csv
import io
import math
import re
from collections.abc import Sequence

from matplotlib.figure import Figure

from mtevo_jax.report.document import Cell, PValue, Table
from mtevo_jax.report.wording import ABSENT, shown_rows
from mtevo_jax.results.names import cell_text

LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    # After a line break, LaTeX would read [ or * as the break's own option.
    | {"[": "{[}", "]": "{]}", "*": "{*}", ABSENT: "--"}
    | {
        character: f"\\text{name}{{}}"
        for character, name in zip(
            "\\~^<>|",
            ["backslash", "asciitilde", "asciicircum", "less", "greater", "bar"],
            strict=True,
        )
    }
)


def as_csv(table: Table) -> str:
    """Numbers keep their digits, and an absent one is an empty cell."""

    def stored(cell: Cell) -> object:
        value = cell.value if isinstance(cell, PValue) else cell
        if isinstance(value, float):
            return f"{value:.12g}" if math.isfinite(value) else None
        # A published value is text, to keep its digits; with a minus it is still no formula.
        is_text = isinstance(value, str) and not re.fullmatch(r"-\d+\.\d+", value)
        return cell_text(str(value)) if is_text else value

    text, headings = io.StringIO(), table.headings
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(cell_text, headings))
    writer.writerows([stored(row.get(heading)) for heading in headings] for row in table.rows)
    return text.getvalue()


def as_latex(table: Table) -> str:
    def line(cells: Sequence[str]) -> str:
        return " & ".join(cell.translate(LATEX) for cell in cells) + r" \\"

    headings = table.headings
    alignment = "".join("r" if is_numeric(table, heading) else "l" for heading in headings)
    lines = [
        r"% Needs \usepackage{booktabs}",
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{table.caption.translate(LATEX)}}}",
        rf"\label{{tab:{table.name}}}",
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
        line(headings),
        r"\midrule",
        *map(line, shown_rows(table)),
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def is_numeric(table: Table, heading: str) -> bool:
    """A published value is text, to keep its digits, but lines up as a number."""
    cells = [row.get(heading) for row in table.rows]
    return all(not isinstance(c, str) or c.strip("0123456789.<> e-") == "" for c in cells)


def as_images(figure: Figure) -> dict[str, bytes]:
    """By suffix."""
    images = {}
    for suffix, undated in {"svg": {"Date": None}, "pdf": {"CreationDate": None}}.items():
        figure.savefig(file := io.BytesIO(), format=suffix, metadata=undated)
        images[suffix] = file.getvalue()
    return images
