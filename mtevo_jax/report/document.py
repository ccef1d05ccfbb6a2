"""What a report is made of. All text is plain; each output format escapes it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from mtevo_jax.report.figure import ReportFigure
from mtevo_jax.study.report_settings import FONT_SIZE, WIDTH


@dataclass(frozen=True)
class PValue:
    value: float


Cell = str | int | float | PValue | None


@dataclass(frozen=True)
class Table:
    name: str  # of its files
    caption: str
    rows: Sequence[dict[str, Cell]]  # by heading

    @property
    def headings(self) -> list[str]:
        """A column with nothing in it is left out."""
        every = dict.fromkeys(heading for row in self.rows for heading in row)
        return [h for h in every if any(row.get(h) not in (None, "") for row in self.rows)]


@dataclass(frozen=True)
class Plot:
    name: str
    caption: str
    draw: Callable[[ReportFigure], object]

    def figure(self, width: float = WIDTH, font_size: float = FONT_SIZE) -> ReportFigure:
        return ReportFigure.of(self.draw, width, font_size)


@dataclass(frozen=True)
class Animation:
    name: str
    caption: str
    gif: Callable[[], bytes]  # it is slow to record, and only the page needs it


@dataclass
class Section:
    title: str
    blocks: list[str | Table | Plot | Animation] = field(default_factory=list)
    findings: list[str] = field(default_factory=list)  # shown at the top of the report
    gaps: list[str] = field(default_factory=list)  # what could not be concluded, and why
    method: str = ""  # what it did, for the paragraph of methods
    leads: bool = False  # whether it comes before the sections that do not


@dataclass(frozen=True)
class Report:
    title: str
    summary: str
    verdict: str | None
    sections: Sequence[Section]
    width: float = WIDTH  # of its figures, in inches
    font_size: float = FONT_SIZE

    @property
    def plots(self) -> dict[str, Plot]:
        blocks = (block for section in self.sections for block in section.blocks)
        return {block.name: block for block in blocks if isinstance(block, Plot)}
