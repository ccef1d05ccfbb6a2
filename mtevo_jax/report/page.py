"""Write a report as one HTML file, and its tables and figures as files of their own."""

import base64
import csv
import io
import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2

from mtevo_jax.report.document import ABSENT, Animation, Cell, Plot, PValue, Report, Table
from mtevo_jax.report.figures import picture
from mtevo_jax.results.files import cell_text, write_whole

TEMPLATE = Path(__file__).with_name("page.html.jinja")
MAX_ROWS = 300  # of a table on the page; its files have them all
REM_PER_EM = 0.88  # the size of a figure's text on the page, beside that of the page's own


def write_page(report: Report, page: Path) -> None:
    files: dict[str, str | bytes] = {}

    def prepare(block: str | Table | Plot | Animation) -> dict[str, Any]:
        if isinstance(block, str):
            return {"text": block}
        if isinstance(block, Table):
            made: dict[str, Any] = {"csv": as_csv(block), "tex": as_latex(block)}
            columns = [(heading, is_numeric(block, heading)) for heading in block.headings]
            view: dict[str, Any] = {"columns": columns, "rows": block.texts[:MAX_ROWS]}
            view["more"] = max(len(block.rows) - MAX_ROWS, 0)
        elif isinstance(block, Plot):
            if not (made := dict(block.files)):
                figure = block.figure(report.width, report.font_size)
                made = {suffix: picture(figure, suffix) for suffix in ("svg", "pdf")}
            view = {
                "image": _embedded("image/svg+xml", made["svg"]),
                "is_narrow": bool(block.files),
            }
        else:
            made = {"gif": block.gif()}
            view = {"animation": _embedded("image/gif", made["gif"])}
        stem = f"{'tables' if isinstance(block, Table) else 'figures'}/{block.name}"
        files.update({f"{stem}.{suffix}": content for suffix, content in made.items()})
        return view | {"caption": block.caption, "files": f"{stem}.{' and .'.join(made)}"}

    sections = [(section, [*map(prepare, section.blocks)]) for section in report.sections]
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    template = environment.from_string(TEMPLATE.read_text("utf-8"))
    image_width = round(REM_PER_EM * report.width * 72 / report.font_size, 1)
    html = template.render(report=report, image_width=image_width, sections=sections)
    for name, content in files.items():
        write_whole(page.parent / name, content)
    write_whole(page, html)


def _embedded(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    # After a line break, LaTeX would read [ or * as the break's own option.
    | {"[": "{[}", "]": "{]}", "*": "{*}", ABSENT: "--"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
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
    rows = [r"\toprule", line(headings), r"\midrule", *map(line, table.texts), r"\bottomrule"]
    tabular = [rf"\begin{{tabular}}{{{alignment}}}", *rows, r"\end{tabular}"]
    titles = [rf"\caption{{{table.caption.translate(LATEX)}}}", rf"\label{{tab:{table.name}}}"]
    whole = [r"\begin{table}", r"\centering", *titles, *tabular, r"\end{table}"]
    return "\n".join([r"% Needs \usepackage{booktabs}", *whole]) + "\n"


def is_numeric(table: Table, heading: str) -> bool:
    """A published value is text, to keep its digits, but lines up as a number."""
    cells = [row.get(heading) for row in table.rows]
    return all(not isinstance(c, str) or c.strip("0123456789.<> e-") == "" for c in cells)
