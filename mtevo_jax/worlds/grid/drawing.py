"""Draw a scenario's layouts, and a network's paths on them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Int
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure, SubFigure
from matplotlib.patches import PathPatch
from matplotlib.path import Path as Outline
from matplotlib.ticker import MaxNLocator

from mtevo_jax.core.formatting import counted
from mtevo_jax.inputs.maps import SUFFIXES
from mtevo_jax.inputs.model import validate
from mtevo_jax.report.animation import Replay, Show
from mtevo_jax.report.figures import panels
from mtevo_jax.study.condition import Sketch, Subject
from mtevo_jax.study.study import WIDTH
from mtevo_jax.worlds.grid.scenario import Layout, Scenario
from mtevo_jax.worlds.grid.suite import ArenaSettings, draw_suite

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
    outline = Outline.make_compound_path_from_polys(squares)
    axes.add_artist(PathPatch(outline, color=DANGER, linewidth=0, rasterized=len(squares) > 1000))
    axes.set_autoscale_on(False)
    y, x = np.transpose(own.starts)
    axes.scatter(x, y, s=26, facecolors="white", edgecolors="black", linewidths=0.8, zorder=3)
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
        Layout(danger=roll(old.danger), starts=((old.starts + shift) % scenario.shape).tolist())
        for old in scenario.layouts
    ]
    return Scenario(heights=roll(scenario.heights), layouts=layouts)


def height_shades() -> ScalarMappable:
    """The colours of a colour bar, from 0 at the lowest cell to 1 at the highest."""
    return ScalarMappable(cmap=GROUND)


PER_ROW, MAX_DRAWN = 3, 12  # layouts
PATH_COLOURS = ["#20094F", "#B04BE0", "#000000", "#7B3FB8", "#4A4AE8"]  # none is a condition's


@dataclass(frozen=True)
class GridReplay:
    scenario: Scenario
    paths: Int[np.ndarray, "episodes visits 2"]
    most_layouts: int = MAX_DRAWN

    @property
    def layouts(self) -> int:
        return min(len(self.scenario.layouts), self.most_layouts)

    def draw_on(self, every: Sequence[Axes]) -> Show:
        """Draw each layout, with the whole paths, on a panel of its own."""
        ends = np.cumsum([len(layout.starts) for layout in self.scenario.layouts])
        paths = np.split(self.paths, ends[:-1])
        shows = [_draw_layout(every[n], self.scenario, n, paths[n]) for n in range(self.layouts)]

        def show(step: int) -> list[Artist]:
            return [artist for layout in shows for artist in layout(step)]

        show(self.paths.shape[1] - 1)
        return show

    def replay(self, title: str = "") -> Replay:
        if self.layouts < (count := len(self.scenario.layouts)):
            title += f" (the first {self.layouts} of {count} layouts are drawn)"
        (rows, columns), steps = self.scenario.shape, self.paths.shape[1] - 1
        across = min(self.layouts, PER_ROW)
        width = min(WIDTH, 4.0 * across)
        panel = width / across * float(np.clip(rows / columns, 0.3, 2))
        height = 0.3 + (panel + 0.2) * -(-self.layouts // PER_ROW)

        def draw(figure: Figure | SubFigure) -> Show:
            return self.draw_on(panels(figure, self.layouts, PER_ROW))

        return Replay(title, draw, steps, (height, width), frames=steps)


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
    shades = np.resize(PATH_COLOURS, len(paths)).tolist()
    # Robots often share a route; a small shift each keeps them all in sight.
    shift = (np.arange(len(paths)) + 0.5) / len(paths) * 0.4 - 0.2
    shift = np.column_stack([shift, np.roll(shift, len(paths) // 2)])
    halves = (strokes(paths, scenario.shape) + shift[:, None, None, None])[..., ::-1]
    places = (paths + shift[:, None])[..., ::-1]
    hurt = np.array(scenario.layouts[layout].danger, bool)[paths[..., 0], paths[..., 1]]
    hurt[:, 0] = False

    lines = LineCollection([], colors=shades, linewidths=1.3, capstyle="round")
    axes.add_collection(lines, autolim=False)
    # A robot is hollow, so that a cross in the same cell still shows.
    x, y = places[:, -1].T
    robots = axes.scatter(x, y, s=42, marker="s", fc="none", ec=shades, linewidths=1.2, zorder=5)
    crosses = axes.scatter([], [], s=13, marker="x", color="#e00000", linewidths=1.1, zorder=4)

    def show(step: int) -> list[Artist]:
        # One line for each robot, with a gap after every half-step.
        gapped = np.pad(halves[:, :step], [(0, 0)] * 3 + [(0, 1), (0, 0)], constant_values=np.nan)
        lines.set_segments(list(gapped.reshape(len(paths), -1, 2)))
        robots.set_offsets(places[:, step])
        crosses.set_offsets(places[:, : step + 1][hurt[:, : step + 1]])
        return [lines, crosses, robots]

    return show


def sketch(subject: Subject) -> Sketch | None:
    if (scenario := _scenario(subject)) is None:
        return None
    (rows, columns), (row, column) = scenario.shape, peak_of(scenario)
    low, high = np.min(scenario.heights), np.max(scenario.heights)
    lines = [
        f"{rows} rows and {columns} columns, counted from 0 in the north-west.",
        f"Heights from {low:g} to {high:g}, at row {row}, column {column}.",
    ]
    for number, layout in enumerate(scenario.layouts[:MAX_DRAWN]):
        cells, starts = counted(int(np.sum(layout.danger)), "dangerous cell"), len(layout.starts)
        lines.append(f"Layout {number}: {cells}, {counted(starts, 'start')}.")
    if len(scenario.layouts) > MAX_DRAWN:
        lines.append(f"And {len(scenario.layouts) - MAX_DRAWN} more layouts, which are not drawn.")
    count = min(len(scenario.layouts), MAX_DRAWN)

    def draw(figure: Figure) -> None:
        """Draw the first layouts, with the rows, columns and heights numbered."""
        every = panels(figure, count, PER_ROW)
        for number, axes in enumerate(every):
            draw_arena(axes, scenario, number)
            axes.set_title(f"Layout {number}")
            for axis in (axes.xaxis, axes.yaxis):
                axis.set(major_locator=MaxNLocator(5, integer=True), major_formatter="{x:.0f}")
        scale = figure.colorbar(height_shades(), ax=every, shrink=0.5, aspect=18, label="Height")
        scale.set_ticks([0, 1], labels=[f"{low:.4g}", f"{high:.4g}"])
        figure.supxlabel(ARENA_KEY, fontsize="medium")

    size = 4.5 if count == 1 else 0.6 + 2.1 * -(-count // 3), 5.5 if count == 1 else 7.5
    return Sketch(lines, size, draw, {".json": scenario.to_json})


def _scenario(subject: Subject) -> Scenario | None:
    """Maps get the starts that a study with seed 0 gives its first replicate."""
    if subject.world is not None:
        return draw_suite(subject.world.arena, subject.seed, 0).training("both")
    source, maps = subject.source, list(subject.danger)
    suffix = Path(source or "").suffix.lower()
    if suffix in SUFFIXES or (source is None and maps):
        layouts: dict[str, Any] = {"danger": maps} if maps else {"danger_share": 0, "layouts": 1}
        arena = validate(ArenaSettings, {"heights": source} | layouts, "mtevo draw")
        return draw_suite(arena, 0, 0).training("both")
    return Scenario.load(source) if source and suffix == ".json" and not maps else None
