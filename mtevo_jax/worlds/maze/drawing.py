"""A maze's walls, start and goal, on matplotlib's axes."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from mtevo_jax.report.style import colour
from mtevo_jax.worlds.maze.mazes import Maze

MARGIN = 0.03  # of the longer side
KEY = "The ring is the start, and the star the goal."


def draw_maze(axes: Axes, maze: Maze) -> list[tuple[Artist, str]]:
    """Over whatever else the axes hold. Gives the entries of a legend."""
    walls = np.reshape(maze.walls, (-1, 2, 2))
    width = 1.4 if len(walls) < 200 else 0.6
    axes.add_collection(
        LineCollection(list(walls), colors="black", linewidths=width, capstyle="round", zorder=3)
    )
    look: dict[str, Any] = {"linestyle": "", "markeredgecolor": "black", "zorder": 5}
    (start,) = axes.plot(*maze.start, "o", markerfacecolor="white", markersize=6, **look)
    entries: list[tuple[Artist, str]] = [(start, "start")]
    if maze.goal:
        (goal,) = axes.plot(*maze.goal, "*", markerfacecolor=colour(1), markersize=10, **look)
        entries.append((goal, "goal"))
    (left, right), (bottom, top) = maze.extent
    spare = MARGIN * max(right - left, top - bottom)
    axes.set(xlim=(left - spare, right + spare), ylim=(bottom - spare, top + spare), aspect="equal")
    if maze.is_standard and maze.goal:  # Lehman and Stanley draw theirs with y downwards
        axes.invert_yaxis()
    return entries
