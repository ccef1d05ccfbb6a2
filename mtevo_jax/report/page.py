"""Write a report as one HTML file, and each of its figures and tables as files of their own."""

import base64
from pathlib import Path
from typing import Any

import jinja2

from mtevo_jax.report.document import Animation, Plot, Report, Table
from mtevo_jax.report.exports import as_csv, as_images, as_latex, is_numeric
from mtevo_jax.report.wording import shown_rows
from mtevo_jax.results.writing import write_whole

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
            headings, on_page = block.headings, shown_rows(block)[:MAX_ROWS]
            view: dict[str, Any] = {
                "columns": [(heading, is_numeric(block, heading)) for heading in headings],
                "rows": on_page,
                "more": len(block.rows) - len(on_page),
            }
        elif isinstance(block, Plot):
            made = as_images(block.figure(report.width, report.font_size))
            view = {"image": _embedded("image/svg+xml", made["svg"])}
        else:
            made = {"gif": block.gif()}
            view = {"animation": _embedded("image/gif", made["gif"])}
        stem = f"{'tables' if isinstance(block, Table) else 'figures'}/{block.name}"
        files.update({f"{stem}.{suffix}": content for suffix, content in made.items()})
        return view | {"caption": block.caption, "files": f"{stem}.{' and .'.join(made)}"}

    sections = [(s.title, [prepare(block) for block in s.blocks]) for s in report.sections]
    template = jinja2.Template(
        TEMPLATE.read_text("utf-8"), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    html = template.render(
        report=report,
        image_width=round(REM_PER_EM * report.width * 72 / report.font_size, 1),
        sections=[(title, blocks) for title, blocks in sections if blocks],
        findings=[finding for section in report.sections for finding in section.findings],
        gaps=list(dict.fromkeys(gap for section in report.sections for gap in section.gaps)),
    )
    for name, content in files.items():
        write_whole(page.parent / name, content)
    write_whole(page, html)


def _embedded(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"
