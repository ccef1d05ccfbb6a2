"""Draw one layout of a scenario."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.patches import PathPatch
from matplotlib.path import Path

from mtevo_jax.grid.scenario import Scenario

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


def draw_height_scale(figure: Figure, beside: list[Axes]) -> None:
    scale = figure.colorbar(ScalarMappable(cmap=GROUND), ax=beside, shrink=0.5, aspect=18)
    scale.set_ticks([0, 1], labels=["lowest", "highest"])
