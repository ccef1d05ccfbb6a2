"""One look for every figure."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.legend import Legend

from mtevo_jax.report.labels import text_width, wrapped
from mtevo_jax.study.report_settings import FONT_SIZE, WIDTH

DPI = 150
# Okabe and Ito's colours, which readers with colour blindness can tell apart.
COLOURS = ["#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#000000"]
COLOURS += ["#882255", "#999933", "#332288", "#999999", "#663300"]  # for a sweep
GREY = "#777777"
DASHES = ["-", "--", ":", "-."]
LEGEND_EXTRA = 4  # times the font's size: an entry's mark, and the gaps round it

SETTINGS = {
    "axes.titlesize": "medium",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "legend.frameon": False,
    "legend.columnspacing": 1.2,
    "text.parse_math": False,  # a condition's name is text, dollar signs and all
    "svg.fonttype": "none",
    "svg.hashsalt": "mtevo",  # the same data give the same file
    "pdf.fonttype": 42,
}


@contextmanager
def house_style(font_size: float = FONT_SIZE) -> Iterator[None]:
    """Inside the block, the user's own matplotlib settings play no part."""
    settings = SETTINGS | {"font.size": font_size}
    with matplotlib.style.context(["default", settings]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # an SVG uses the viewer's fonts
        yield


@contextmanager
def new_figure(
    height: float, width: float = WIDTH, font_size: float = FONT_SIZE
) -> Iterator[Figure]:
    """A figure of a fixed size. Draw and save it inside the block."""
    with house_style(font_size):
        yield Figure((width, height), dpi=DPI, layout="constrained")


def colour(number: int) -> str:
    return COLOURS[number % len(COLOURS)]


def dashes(number: int) -> str:
    return DASHES[number % len(DASHES)]


def panels(figure: Figure | SubFigure, count: int, per_row: int = 4, **options: Any) -> list[Axes]:
    grid = figure.subplots(-(-count // per_row), min(count, per_row), squeeze=False, **options)
    for spare in grid.flat[count:]:
        spare.remove()
    return list(grid.flat[:count])


def legend_below(figure: Figure, entries: Sequence[tuple[Any, str]]) -> Legend:
    """In as many columns as there is room for."""
    size, room = matplotlib.rcParams["font.size"], figure.get_figwidth()
    extra = LEGEND_EXTRA * size / 72
    labels = [wrapped(label, room - extra, size) for _, label in entries]
    widths = [text_width(label, size) + extra for label in labels]
    across = len(labels) if sum(widths) <= room else max(int(room / max(widths)), 1)
    handles = [handle for handle, _ in entries]
    return figure.legend(handles, labels, loc="outside lower center", ncols=across)
