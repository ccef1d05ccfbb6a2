"""What a report is made of, and how its numbers read. All text is plain until it is written."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from mtevo_jax.core.formatting import formatted
from mtevo_jax.report.figures import ReportFigure
from mtevo_jax.report.statistics import Estimate
from mtevo_jax.study.study import FONT_SIZE, WIDTH

ABSENT = "\N{EN DASH}"
MAX_LISTED = 6


@dataclass(frozen=True)
class PValue:
    value: float


Cell = str | int | float | PValue | None
Row = dict[str, Cell]  # by heading


@dataclass(frozen=True)
class Table:
    name: str  # of its files
    caption: str
    rows: Sequence[Row]

    @property
    def headings(self) -> list[str]:
        """A column with nothing in it is left out."""
        every = dict.fromkeys(heading for row in self.rows for heading in row)
        return [h for h in every if any(row.get(h) not in (None, "") for row in self.rows)]

    @property
    def texts(self) -> list[tuple[str, ...]]:
        """Its rows as text, under `headings`."""
        columns = ([row.get(heading) for row in self.rows] for heading in self.headings)
        return list(zip(*map(_shown_column, columns), strict=True))


@dataclass(frozen=True)
class Plot:
    name: str
    caption: str
    draw: Callable[[ReportFigure], object]
    files: Mapping[str, bytes] = field(default_factory=dict)  # by suffix, any drawn beforehand

    def figure(self, width: float = WIDTH, font_size: float = FONT_SIZE) -> ReportFigure:
        return ReportFigure.of(self.draw, width, font_size)


@dataclass(frozen=True)
class Animation:
    name: str
    caption: str
    gif: Callable[[], bytes]  # it is slow to record, and only the page needs it


@dataclass
class Section:
    """A part of a report. The page shows its findings, then its blocks, and then its gaps."""

    title: str
    blocks: list[str | Table | Plot | Animation] = field(default_factory=list)
    findings: list[str] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)  # what could not be concluded, and why
    # What it gives to other parts of the report:
    answer: list[str] = field(default_factory=list)  # plain sentences, for the opening
    verdicts: list[Row] = field(default_factory=list)  # to the table of comparisons
    method: str = ""  # to the paragraph of methods
    leads: bool = False  # whether it comes first, and so gives the main figure

    def say(self, *paragraphs: str) -> None:
        self.blocks += filter(None, paragraphs)

    def gap(self, question: str, why: str) -> None:
        """Note a question that these results cannot answer."""
        self.gaps.append(f"{question}: {why}.")

    def table(self, name: str, caption: str, rows: Sequence[dict[str, Any]]) -> None:
        """Add a table, unless it has no rows."""
        if rows:
            self.blocks.append(Table(name, caption, rows))

    def plot(self, name: str, caption: str, draw: Callable[..., object], *given: Any) -> None:
        """Add a figure, which `draw(*given, figure)` draws once it is wanted."""
        self.blocks.append(Plot(name, caption, partial(draw, *given)))

    def animate(self, name: str, caption: str, gif: Callable[[], bytes]) -> None:
        self.blocks.append(Animation(name, caption, gif))


@dataclass(frozen=True)
class Report:
    title: str
    summary: str
    sections: Sequence[Section]
    width: float = WIDTH  # of its figures, in inches
    font_size: float = FONT_SIZE

    @property
    def plots(self) -> dict[str, Plot]:
        blocks = (block for section in self.sections for block in section.blocks)
        return {block.name: block for block in blocks if isinstance(block, Plot)}


def shown(cell: Cell) -> str:
    match cell:
        case PValue(value):
            return f"{value:.4f}" if value >= 1e-4 else f"{value:.1e}"
        case float() if math.isfinite(cell):
            has_four_decimals = cell == 0 or 1e-3 <= abs(cell) < 100
            return f"{cell:z.4f}" if has_four_decimals else formatted([cell], abs(cell) / 1e3)[0]
        case int():
            return f"{cell:,}"
        case str():
            return cell
    return ABSENT


def _shown_column(cells: Sequence[Cell]) -> list[str]:
    """Numbers that lie close together get the digits that tell them apart."""
    numbers = sorted({cell for cell in cells if isinstance(cell, float) and math.isfinite(cell)})
    closer: dict[Cell, str] = {}
    if numbers and 0 < (spread := numbers[-1] - numbers[0]) < abs(numbers[0]) / 100:
        closer = dict(zip(numbers, formatted(numbers, spread / 10), strict=True))
    return [closer.get(cell) or shown(cell) for cell in cells]


def p_cell(p: float | None) -> PValue | None:
    return None if p is None else PValue(p)


def with_interval(estimate: Estimate, sign: str = "") -> str:
    if estimate.low is None or estimate.high is None:
        return formatted([estimate.value], sign=sign)[0]
    numbers = [estimate.value, estimate.low, estimate.high]
    value, low, high = formatted(numbers, estimate.high / 10 - estimate.low / 10, sign)
    return f"{value} ({round(100 * (1 - estimate.level), 2):g}% interval {low} to {high})"


def listed(items: Sequence[str]) -> str:
    """Join items as in "a, b and c". A long list is cut short."""
    if len(items) > MAX_LISTED + 1:
        items = [*items[:MAX_LISTED], f"{len(items) - MAX_LISTED:,} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def setting_text(value: object) -> str:
    """A setting's value, as a study file spells it."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "none"
    return str(value).lower() if isinstance(value, bool) else str(value)


def capitalised(text: str) -> str:
    """Capitalise the first letter. Unlike `str.capitalize`, it leaves the others alone."""
    return text[:1].upper() + text[1:]
