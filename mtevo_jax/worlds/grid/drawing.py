"""Draw one layout of a scenario."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.patches import PathPatch
from matplotlib.path import Path
from matplotlib.ticker import MaxNLocator

from mtevo_jax.report.style import panels
from mtevo_jax.worlds.grid.scenario import Scenario

# Pale throughout, so that danger and paths stand out on it.
GROUND = LinearSegmentedColormap.from_list("ground", ["#dbe9f6", "#fdfbe4", "#f6b26b"])
DANGER = "#5a5a5a"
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
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set_visible(False)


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
    draw_height_scale(figure, every, [f"{height:.4g}" for height in ends])
    figure.supxlabel("Dark squares are dangerous, and rings are starts.", fontsize="medium")


def draw_height_scale(
    figure: Figure, beside: list[Axes], ends: Sequence[str] = ("lowest", "highest")
) -> None:
    scale = figure.colorbar(ScalarMappable(cmap=GROUND), ax=beside, shrink=0.5, aspect=18)
    scale.set_ticks([0, 1], labels=ends)
