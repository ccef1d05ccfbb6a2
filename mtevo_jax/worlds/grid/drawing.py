"""Draw one layout of a scenario."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.patches import PathPatch
from matplotlib.path import Path
from matplotlib.ticker import MaxNLocator

from mtevo_jax.report.style import panels
from mtevo_jax.worlds.grid.scenario import Layout, Scenario

# Pale throughout, and of a hue that no path has, so that danger and paths stand out on it.
GROUND = LinearSegmentedColormap.from_list("ground", ["#ffffff", "#f3efd2", "#cdbf7e"])
DANGER = "#808080"
ARENA_KEY = "Grey squares are dangerous, rings are starts, and a triangle is the peak."
SQUARE = 0.33 * np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])


def draw_arena(axes: Axes, scenario: Scenario, layout: int) -> None:
    heights, own = np.array(scenario.heights), scenario.layouts[layout]
    levels = (heights - heights.min()) / (np.ptp(heights) or 1)
    axes.imshow(levels, cmap=GROUND, vmin=0, vmax=1, interpolation="nearest")
    # Smaller than a cell, so that the height under danger still shows.
    squares = np.argwhere(own.danger)[:, None, ::-1] + SQUARE
    outline = Path.make_compound_path_from_polys(squares)
    axes.add_artist(PathPatch(outline, color=DANGER, linewidth=0, rasterized=len(squares) > 1000))
    axes.set_autoscale_on(False)
    rows, columns = np.transpose(own.starts)
    axes.scatter(
        columns, rows, s=26, facecolors="white", edgecolors="black", linewidths=0.8, zorder=3
    )
    if not scenario.is_flat:
        row, column = peak_of(scenario)
        axes.plot(column, row, "^", color="black", markersize=6, mfc="none", mew=1.1, zorder=6)
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set(visible=True, color=DANGER, linewidth=0.5)


def peak_of(scenario: Scenario) -> tuple[int, int]:
    """The row and column of the first of its highest cells."""
    return divmod(int(np.argmax(scenario.heights)), scenario.shape[1])


def centring_shift(scenario: Scenario) -> np.ndarray:
    """The rows and columns by which to roll the torus so that its peak is in the middle."""
    middle = np.floor_divide(scenario.shape, 2)
    return middle - (middle if scenario.is_flat else peak_of(scenario))


def rolled(scenario: Scenario, shift: np.ndarray) -> Scenario:
    """The same arena, seen from another cell."""

    def roll(cells: Any) -> Any:
        return np.roll(cells, shift, (0, 1)).tolist()

    layouts = [
        Layout(danger=roll(one.danger), starts=((one.starts + shift) % scenario.shape).tolist())
        for one in scenario.layouts
    ]
    return Scenario(heights=roll(scenario.heights), layouts=layouts)


def draw_scenario(figure: Figure, scenario: Scenario, layouts: int) -> None:
    """Its first layouts, with the rows, columns and heights numbered."""
    every = panels(figure, layouts, per_row=3)
    for number, axes in enumerate(every):
        draw_arena(axes, scenario, number)
        axes.set_title(f"Layout {number}")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(5, integer=True))
            axis.set_major_formatter("{x:.0f}")
    ends = np.min(scenario.heights), np.max(scenario.heights)
    scale = figure.colorbar(height_shades(), ax=every, shrink=0.5, aspect=18, label="Height")
    scale.set_ticks([0, 1], labels=[f"{height:.4g}" for height in ends])
    figure.supxlabel(ARENA_KEY, fontsize="medium")


def height_shades() -> ScalarMappable:
    """For a colour bar, from 0 at the lowest cell to 1 at the highest."""
    return ScalarMappable(cmap=GROUND)
