"""What the drawings of a network share. They lay themselves out in inches, from the top left."""

from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure

from mtevo_jax.report.labels import text_width
from mtevo_jax.report.style import COLOURS
from mtevo_jax.study.report_settings import FONT_SIZE

POSITIVE, NEGATIVE = COLOURS[0], COLOURS[3]
TEXT_SHARE = 0.94  # of the figure's font size
MARGIN = 0.15
MAX_LETTERS = 40


def canvas(figure: Figure | SubFigure, size: tuple[float, float]) -> Axes:
    """Axes that fill the figure. On one of that height and width, their unit is an inch."""
    if isinstance(figure, Figure):
        figure.set_layout_engine("none")
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, size[1]), ylim=(size[0], 0))
    axes.set_axis_off()
    axes.set_autoscale_on(False)
    return axes


def label(name: str) -> str:
    """A user's name on one short line. What cannot be printed is spelt as Python escapes it."""
    text = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in name)
    half = MAX_LETTERS // 2
    return text if len(text) <= MAX_LETTERS else f"{text[:half]}…{text[1 - half :]}"


def width_of(name: str) -> float:
    """Of its label at the usual font size, in inches."""
    return text_width(label(name), TEXT_SHARE * FONT_SIZE)


def write(axes: Axes, x: float, y: float, name: str, **options: Any) -> None:
    usual: dict[str, Any] = {"ha": "center", "va": "center", "parse_math": False, "usetex": False}
    size = TEXT_SHARE * matplotlib.rcParams["font.size"]
    axes.text(x, y, label(name), family="DejaVu Sans", size=size, **usual | options)
