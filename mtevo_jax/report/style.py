"""One look for every figure."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure

WIDTH = 7.0  # inches: the text width of a two-column paper
# Okabe and Ito's colours, which readers with colour blindness can tell apart.
COLOURS = ["#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#000000"]
COLOURS += ["#882255", "#999933", "#332288", "#999999", "#663300"]  # for a sweep
GREY = "#777777"

SETTINGS = {
    "font.size": 8.5,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "text.parse_math": False,  # a condition's name is text, dollar signs and all
    "svg.fonttype": "none",
    "svg.hashsalt": "mtevo",  # the same data give the same file
    "pdf.fonttype": 42,
}


@contextmanager
def new_figure(height: float, width: float = WIDTH) -> Iterator[Figure]:
    """Draw and save inside the block. The user's own matplotlib settings play no part."""
    with matplotlib.style.context(["default", SETTINGS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # an SVG uses the viewer's fonts
        yield Figure((width, height), dpi=150, layout="constrained")


def colour(number: int) -> str:
    return COLOURS[number % len(COLOURS)]


def short(name: str, most: int = 28) -> str:
    """For a tick or a legend. Similar names differ in a sweep's values, or at their ends."""
    for letters in range(12, 0, -1):
        brief = re.sub(rf"\b(\w{{{letters}}})\w\w+=", r"\1.=", name) if len(name) > most else name
        if len(brief) <= most:
            return brief
    brief = re.sub(r"[\w.]+=(?=\S)", "", name)
    if len(brief) <= most:
        return brief
    return f"{brief[: most // 2]}\N{HORIZONTAL ELLIPSIS}{brief[-most // 2 + 1 :]}"


def panels(figure: Figure | SubFigure, count: int, per_row: int = 4, **options: Any) -> list[Axes]:
    grid = figure.subplots(-(-count // per_row), min(count, per_row), squeeze=False, **options)
    for spare in grid.flat[count:]:
        spare.remove()
    return list(grid.flat[:count])


def legend_below(figure: Figure, entries: Sequence[tuple[Any, str]]) -> None:
    handles, labels = zip(*entries, strict=True)
    across = max(100 // (8 + max(map(len, labels))), 1)  # about 100 characters fit in a line
    figure.legend(handles, labels, loc="outside lower center", ncols=min(len(entries), across))
