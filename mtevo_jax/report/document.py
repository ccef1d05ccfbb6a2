"""What a report is made of. All text is plain; each output format escapes it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from matplotlib.figure import Figure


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
    draw: Callable[[Figure], None]
    height: float = 2.8  # inches


@dataclass(frozen=True)
class Animation:
    name: str
    caption: str
    gif: bytes


@dataclass
class Section:
    title: str
    blocks: list[str | Table | Plot | Animation] = field(default_factory=list)
    findings: list[str] = field(default_factory=list)  # shown at the top of the report
    gaps: list[str] = field(default_factory=list)  # what could not be concluded, and why


@dataclass(frozen=True)
class Report:
    title: str
    summary: str
    verdict: str | None
    sections: Sequence[Section]
