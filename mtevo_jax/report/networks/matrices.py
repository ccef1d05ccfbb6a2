"""Labelled matrices of weights, set out like words in lines."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Float
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure, SubFigure
from matplotlib.patches import Rectangle

from mtevo_jax.report.networks.canvas import MARGIN, NEGATIVE, POSITIVE, canvas, width_of, write
from mtevo_jax.report.style import GREY

CELL = 0.16  # which is room for a label
LONGEST_SIDE = 40 * CELL  # beyond which cells shrink, and only some are labelled
LINE_WIDTH = 9.5
TITLE, GAP, BAR_WIDTH, BAR_HEIGHT = 0.28, 0.06, 0.1, 0.6
RAMP = LinearSegmentedColormap.from_list("sign", [NEGATIVE, "white", POSITIVE], 255)
SHADES = RAMP.with_extremes(bad=GREY)


@dataclass(frozen=True)
class Matrix:
    title: str
    values: Float[np.ndarray, "rows columns"]
    rows: Sequence[str]
    columns: Sequence[str]
    limit: float | None = None  # the size that has the full colour, if not its own largest

    @cached_property
    def size(self) -> tuple[float, float]:
        """Height and width, with its labels and its scale."""
        height = max(_side(self.rows) + GAP + _widest(self.columns), BAR_HEIGHT + GAP)
        scale = 3 * GAP + BAR_WIDTH + _widest(self._scale)
        width = max(_side(self.columns) + scale, width_of(self.title))
        return TITLE + height, _widest(self.rows) + GAP + width

    def draw(self, axes: Axes, x: float, y: float) -> None:
        left, top = x + _widest(self.rows) + GAP, y + TITLE
        right, bottom = left + _side(self.columns), top + _side(self.rows)
        write(axes, left, y + TITLE / 2, self.title, ha="left")
        _shade(axes, self.values / self._limit, left, top, right, bottom)
        for offset, name in _ticks(self.rows):
            write(axes, left - GAP, top + offset, name, ha="right")
        for offset, name in _ticks(self.columns):
            write(axes, left + offset, bottom + GAP, name, va="top", rotation=90)

        bar, ramp = right + 2 * GAP, np.linspace(1, -1, 41)[:, None]
        _shade(axes, ramp, bar, top, bar + BAR_WIDTH, top + BAR_HEIGHT)
        for share, text in zip((0.05, 0.5, 0.95), self._scale, strict=True):
            write(axes, bar + BAR_WIDTH + GAP, top + share * BAR_HEIGHT, text, ha="left")

    @cached_property
    def _limit(self) -> float:
        return self.limit or np.abs(self.values[np.isfinite(self.values)]).max(initial=0) or 1.0

    @property
    def _scale(self) -> list[str]:
        return [f"+{self._limit:.3g}", "0", f"\N{MINUS SIGN}{self._limit:.3g}"]


@dataclass(frozen=True)
class Matrices:
    matrices: Sequence[Matrix]

    @property
    def size(self) -> tuple[float, float]:
        ends = np.reshape([np.add(corner, one.size) for corner, one in self._placed], (-1, 2))
        height, width = np.max(ends, axis=0, initial=1) + MARGIN
        return float(height), float(width)

    def draw(self, figure: Figure | SubFigure) -> None:
        axes = canvas(figure, self.size)
        for (y, x), matrix in self._placed:
            matrix.draw(axes, x, y)

    @cached_property
    def _placed(self) -> list[tuple[tuple[float, float], Matrix]]:
        """Each with its top and its left."""
        placed, x, y, bottom = [], MARGIN, MARGIN, MARGIN
        for matrix in self.matrices:
            height, width = matrix.size
            if x > MARGIN and x + width > LINE_WIDTH:
                x, y = MARGIN, bottom + MARGIN
            placed.append(((y, x), matrix))
            x, bottom = x + width + 2 * MARGIN, max(bottom, y + height)
        return placed


def _shade(
    axes: Axes, shares: np.ndarray, left: float, top: float, right: float, bottom: float
) -> None:
    extent = left, right, bottom, top
    axes.imshow(shares, SHADES, vmin=-1, vmax=1, extent=extent, aspect="auto", interpolation="none")
    frame = Rectangle((left, top), right - left, bottom - top, fill=False, color=GREY, lw=0.5)
    axes.add_patch(frame)


def _side(names: Sequence[str]) -> float:
    return min(CELL * len(names), LONGEST_SIDE)


def _ticks(names: Sequence[str]) -> list[tuple[float, str]]:
    """As many as there is room for, each with the middle of its cell."""
    cell, every = _side(names) / len(names), math.ceil(len(names) / round(LONGEST_SIDE / CELL))
    return [((n + 0.5) * cell, names[n]) for n in range(0, len(names), every)]


def _widest(names: Sequence[str]) -> float:
    return max(width_of(name) for _, name in _ticks(names))
