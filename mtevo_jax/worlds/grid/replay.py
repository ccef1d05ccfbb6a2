"""A network's paths on a scenario, drawn and animated."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Int
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure, SubFigure

from mtevo_jax.report.animation import Show, record_gif
from mtevo_jax.report.style import panels
from mtevo_jax.study.report_settings import WIDTH
from mtevo_jax.worlds.grid.drawing import draw_arena
from mtevo_jax.worlds.grid.scenario import Scenario

PER_ROW = 3
PATH_COLOURS = ["#0072B2", "#D55E00", "#009E73", "#AA3377", "#000000", "#7E57C2"]
ANIMATION_SECONDS = 5


@dataclass(frozen=True)
class GridReplay:
    scenario: Scenario
    paths: Int[np.ndarray, "episodes visits 2"]
    most_layouts: int = 12

    @property
    def layouts(self) -> int:
        return min(len(self.scenario.layouts), self.most_layouts)

    @property
    def size(self) -> tuple[float, float]:
        """Height and width, in inches."""
        rows, columns = self.scenario.shape
        across = min(self.layouts, PER_ROW)
        width = min(WIDTH, 4.0 * across)
        panel = width / across * float(np.clip(rows / columns, 0.3, 2))
        return 0.3 + (panel + 0.2) * -(-self.layouts // PER_ROW), width

    def draw(self, figure: Figure | SubFigure) -> Show:
        """A panel for each layout, with the whole paths."""
        return self.draw_on(panels(figure, self.layouts, PER_ROW))

    def draw_on(self, every: Sequence[Axes]) -> Show:
        ends = np.cumsum([len(layout.starts) for layout in self.scenario.layouts])
        by_layout = np.split(self.paths, ends[:-1])
        shows = [
            _draw_layout(every[n], self.scenario, n, by_layout[n]) for n in range(self.layouts)
        ]

        def show(step: int) -> list[Artist]:
            return [artist for one in shows for artist in one(step)]

        show(self.paths.shape[1] - 1)
        return show

    def gif(self) -> bytes:
        return record_gif(self.draw, self.size, range(self.paths.shape[1]), ANIMATION_SECONDS)


def strokes(paths: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Two half-lines for each step, as (episode, step, half, end, row and column).

    One leaves a cell and the other enters the next, so a step over the edge of the torus goes out
    on one side and comes in on the other.
    """
    here, there = paths[:, :-1], paths[:, 1:]
    half = ((there - here + 1) % shape - 1) / 2
    return np.stack([np.stack([here, here + half], 2), np.stack([there - half, there], 2)], 2)


def _draw_layout(axes: Axes, scenario: Scenario, layout: int, paths: np.ndarray) -> Show:
    draw_arena(axes, scenario, layout)
    axes.set_title(f"Layout {layout}")
    shades = np.resize(PATH_COLOURS, len(paths))
    # Robots often share a route; a small shift each keeps them all in sight.
    shift = (np.arange(len(paths)) + 0.5) / len(paths) * 0.4 - 0.2
    shift = np.column_stack([shift, np.roll(shift, len(paths) // 2)])
    halves = (strokes(paths, scenario.shape) + shift[:, None, None, None])[..., ::-1]
    places = (paths + shift[:, None])[..., ::-1]
    hurt = np.array(scenario.layouts[layout].danger, bool)[paths[..., 0], paths[..., 1]]
    hurt[:, 0] = False

    lines = LineCollection([], colors=shades.tolist(), linewidths=1.3, capstyle="round")
    axes.add_collection(lines, autolim=False)
    robots = axes.scatter(
        places[:, -1, 0],
        places[:, -1, 1],
        s=42,
        marker="s",
        facecolors="none",  # so that a cross in the same cell still shows
        edgecolors=shades.tolist(),
        linewidths=1.2,
        zorder=5,
    )
    crosses = axes.scatter([], [], s=13, marker="x", color="#e00000", linewidths=1.1, zorder=4)

    def show(step: int) -> list[Artist]:
        # One line for each robot, with a gap after every half-step.
        gapped = np.pad(halves[:, :step], [(0, 0)] * 3 + [(0, 1), (0, 0)], constant_values=np.nan)
        lines.set_segments(list(gapped.reshape(len(paths), -1, 2)))
        robots.set_offsets(places[:, step])
        crosses.set_offsets(places[:, : step + 1][hurt[:, : step + 1]])
        return [lines, crosses, robots]

    return show
