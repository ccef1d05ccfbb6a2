"""A robot's path through a maze, drawn and animated."""

from dataclasses import dataclass

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from mtevo_jax.report.animation import Show, record_gif
from mtevo_jax.report.style import colour
from mtevo_jax.worlds.maze.drawing import draw_maze
from mtevo_jax.worlds.maze.settings import RADIUS, MazeRules

FRAMES = 80
ANIMATION_SECONDS = 8


@dataclass(frozen=True)
class MazeReplay:
    rules: MazeRules
    path: list[list[float]]  # x, y and heading, at each moment

    @property
    def size(self) -> tuple[float, float]:
        return self.rules.maze.figure_size

    def draw(self, figure: Figure) -> Show:
        return self.draw_on(figure.subplots())

    def draw_on(self, axes: Axes, shade: str = colour(0)) -> Show:
        draw_maze(axes, self.rules.maze)
        path, radius = np.array(self.path, float), RADIUS[self.rules.rules]
        (trail,) = axes.plot([], [], color=shade, linewidth=1.2)
        (nose,) = axes.plot([], [], color="black", linewidth=1, zorder=4)
        body = Circle((0, 0), radius, facecolor="none", edgecolor=shade, zorder=4)
        axes.add_patch(body)

        def show(step: int) -> list[Artist]:
            x, y, heading = path[step]
            trail.set_data(*path[: step + 1, :2].T)
            ahead = np.array([0, 1.5 * radius])
            nose.set_data(x + ahead * np.cos(heading), y + ahead * np.sin(heading))
            body.set_center((x, y))
            return [trail, nose, body]

        show(len(path) - 1)
        return show

    def gif(self) -> bytes:
        """It ends when the robot stops for good."""
        moves = np.flatnonzero(np.diff(self.path, axis=0).any(axis=1))
        last = moves[-1] + 1 if len(moves) else 1
        steps = np.unique(np.linspace(0, last, FRAMES + 1).round().astype(int))
        return record_gif(self.draw, self.size, steps.tolist(), ANIMATION_SECONDS)
