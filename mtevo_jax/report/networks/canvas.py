"""What the drawings of a network share. They lay themselves out in inches, from the top left."""

import warnings
from functools import lru_cache
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from mtevo_jax.report.style import COLOURS

POSITIVE, NEGATIVE = COLOURS[0], COLOURS[3]
FONT_SIZE = 8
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


@lru_cache(maxsize=4096)
def width_of(name: str) -> float:
    """Of its label, in inches, with some to spare for another renderer's fonts."""
    font = FontProperties(family="DejaVu Sans", size=FONT_SIZE)
    with warnings.catch_warnings(action="ignore"):  # of a letter that the font lacks
        points, *_ = text_to_path.get_text_width_height_descent(label(name), font, False)
    return 1.08 * points / 72


def write(axes: Axes, x: float, y: float, name: str, **options: Any) -> None:
    usual: dict[str, Any] = {"ha": "center", "va": "center", "parse_math": False, "usetex": False}
    axes.text(x, y, label(name), family="DejaVu Sans", size=FONT_SIZE, **usual | options)
