"""Draw a network as nodes and arrows, or as matrices if it has too many links for that.

A diagram is laid out in inches, from the top left. A link keeps to the gaps between the columns of
nodes, and crosses a column only by a lane that holds no node.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.patches import FancyArrowPatch, Rectangle
from matplotlib.path import Path

from mtevo_jax.core.formatting import counted
from mtevo_jax.networks.ports import Block, Layer, Wiring
from mtevo_jax.report.document import Plot
from mtevo_jax.report.figures import GREY, INK, RED, ReportFigure, short, text_width
from mtevo_jax.study.study import FONT_SIZE

MAX_LINKS = 50  # of a diagram
MAX_RECURRENT = 12  # links within a layer or back to an earlier one, which soon tangle
MAX_ROWS, MAX_COLUMNS = 40, 6
POSITIVE, NEGATIVE = INK, RED
SHADES = LinearSegmentedColormap.from_list("sign", [NEGATIVE, "white", POSITIVE], 255)
TEXT_SHARE = 0.94  # of the figure's font size
MARGIN, CELL, MATRICES_WIDTH = 0.15, 0.16, 9.5

BOX_HEIGHT, BETWEEN_BOXES, END_ROOM, LANE_ROOM = 0.26, 0.1, 0.09, 0.12
GAP, LOOP_REACH, HEADING, KEY_HEIGHT, KEY_WIDTH = 1.7, 0.7, 0.3, 0.4, 4.4
LEFT, RIGHT = -1, 1

Node = tuple[int, int]  # its layer, and its place in it
Point = tuple[float, float]


def draw_network(wiring: Wiring, figure: ReportFigure) -> None:
    diagram = _diagram(wiring)
    if diagram and diagram.size[1] <= figure.room:
        figure.set_figheight(diagram.size[0] * figure.font_scale)
        diagram.draw(figure)
    elif wiring.blocks:
        _draw_matrices(wiring.blocks, figure)


def network_plot(subject: str, wiring: Wiring, note: str = "") -> Plot:
    links = counted(sum(int(np.count_nonzero(block.values)) for block in wiring.blocks), "link")
    caption = f"{subject}, with its {links}. Black links excite, and red ones inhibit.{note}"
    return Plot("network", caption, partial(draw_network, wiring))


def network_figure(wiring: Wiring) -> ReportFigure:
    """A figure of the width that the drawing needs."""
    width = diagram.size[1] if (diagram := _diagram(wiring)) else MATRICES_WIDTH
    return ReportFigure.of(partial(draw_network, wiring), width, FONT_SIZE)


def _draw_matrices(blocks: Sequence[Block], figure: ReportFigure) -> None:
    height = CELL * np.clip(max(len(block.rows) for block in blocks), 6, MAX_ROWS)
    every = figure.panels(len(blocks), height=height, min_width=4, beside=0)
    for axes, block in zip(every, blocks, strict=True):
        limit = np.abs(block.values[np.isfinite(block.values)]).max(initial=0) or 1
        shades, scale = SHADES.with_extremes(bad=GREY), Normalize(-limit, limit)
        image = axes.imshow(block.values, shades, scale, aspect="auto", interpolation="none")
        for axis, names in ((axes.yaxis, block.rows), (axes.xaxis, block.columns)):
            places = range(0, len(names), math.ceil(len(names) / MAX_ROWS))
            axis.set_ticks(places, [short(names[place], 20) for place in places], size="small")
        axes.set_title(short(block.title))
        axes.spines[:].set_visible(True)
        place = "right" if figure.bar_room else "bottom"
        figure.colorbar(image, ax=[axes], location=place, pad=0.02)


class Link(NamedTuple):
    source: Node
    target: Node
    weight: float

    @property
    def crossed(self) -> range:
        """The layers between its ends, from its source on."""
        step = 1 if self.target[0] >= self.source[0] else -1
        return range(self.source[0] + step, self.target[0], step)

    @property
    def sides(self) -> tuple[int, int]:
        """Where it leaves its source's box, and where it meets its target's."""
        if self.source[0] == self.target[0]:
            return RIGHT, RIGHT
        return (RIGHT, LEFT) if self.source[0] < self.target[0] else (LEFT, RIGHT)


def _diagram(wiring: Wiring) -> "Diagram | None":
    """Lay a network out as nodes and arrows, or give None if it is too large for that."""
    layers, count = wiring.layers, sum(np.count_nonzero(block.values) for block in wiring.blocks)
    if not 0 < len(layers) <= MAX_COLUMNS or count > MAX_LINKS:
        return None
    nodes = [(n, place) for n, layer in enumerate(layers) for place in range(len(layer.names))]
    links = []
    for block in wiring.blocks:
        sources, targets = nodes[block.corner[0] :], nodes[block.corner[1] :]
        for row, column in np.argwhere(block.values):
            links.append(Link(sources[row], targets[column], block.values[row, column]))
    recurrent = sum(link.source[0] >= link.target[0] for link in links)
    fits = recurrent <= MAX_RECURRENT and all(len(layer.names) <= MAX_ROWS for layer in layers)
    return Diagram(layers, links) if fits else None


class Diagram:
    def __init__(self, layers: Sequence[Layer], links: Sequence[Link]) -> None:
        self.layers, self.links = layers, links
        ends = (end for link in links for end in zip(link[:2], link.sides, strict=True))
        self._ends_at = Counter(ends)
        self._widths = [max(map(_width_of, [own.title, *own.names])) + 0.2 for own in layers]
        lefts = MARGIN + np.cumsum([0, *(width + GAP for width in self._widths[:-1])])
        self._middles = (lefts + np.divide(self._widths, 2)).tolist()

        columns = [self._column(layer) for layer in range(len(layers))]
        height = max(sum(room for _, room in column) for column in columns)
        self._heights: dict[tuple[int, Node | Link], float] = {}
        for layer, column in enumerate(columns):
            rooms = np.array([room for _, room in column])
            middles = (rooms.cumsum() - rooms / 2) * height / rooms.sum()
            for (entry, _), middle in zip(column, middles, strict=True):
                self._heights[layer, entry] = MARGIN + HEADING + middle

        has_loops = any(link.source[0] == link.target[0] == len(layers) - 1 for link in links)
        right = lefts[-1] + self._widths[-1] + (LOOP_REACH if has_loops else 0)
        self.size = 2 * MARGIN + HEADING + height + KEY_HEIGHT, max(right, KEY_WIDTH) + MARGIN

    def draw(self, figure: ReportFigure) -> None:
        axes = figure.add_axes((0, 0, 1, 1), xlim=(0, self.size[1]), ylim=(self.size[0], 0))
        axes.set_axis_off()
        for number, layer in enumerate(self.layers):
            x, width = self._middles[number], self._widths[number]
            _write(axes, x, MARGIN + HEADING / 3, layer.title, color=GREY)
            for place, name in enumerate(layer.names):
                y, height = self._heights[number, (number, place)], self._box((number, place))
                corner = x - width / 2, y - height / 2
                axes.add_patch(Rectangle(corner, width, height, fc="#F2F2F2", ec=GREY, lw=0.6))
                _write(axes, x, y, name)

        largest, ends = max((abs(link.weight) for link in self.links), default=0), self._ends()
        for link in self.links:
            _arrow(axes, self._path(link, ends[link, 0], ends[link, 1]), link.weight / largest)
        self._draw_key(axes, largest)

    def _box(self, node: Node) -> float:
        """Its height, with room for each link that meets it."""
        return max(BOX_HEIGHT, *(END_ROOM * self._ends_at[node, side] for side in (LEFT, RIGHT)))

    def _column(self, layer: int) -> list[tuple[Node | Link, float]]:
        """Its nodes and lanes from the top, each with the room that it needs."""

        def share(node: Node) -> float:
            return (node[1] + 0.5) / len(self.layers[node[0]].names)

        nodes = [(layer, place) for place in range(len(self.layers[layer].names))]
        entries: list[tuple[float, Node | Link, float]] = []
        entries += [(share(node), node, self._box(node) + BETWEEN_BOXES) for node in nodes]
        for link in self.links:
            if layer in link.crossed:
                entries.append(((share(link.source) + share(link.target)) / 2, link, LANE_ROOM))
        return [(entry, room) for _, entry, room in sorted(entries, key=lambda entry: entry[0])]

    def _ends(self) -> dict[tuple[Link, int], Point]:
        """Each link's start and end, spread along the boxes so that no head hides another."""
        meeting = defaultdict(list)
        for link in self.links:
            lanes = [self._heights[layer, link] for layer in link.crossed]
            first, last = (self._heights[node[0], node] for node in (link.source, link.target))
            meeting[link.source, link.sides[0]].append(([*lanes, last][0], link, 0))
            meeting[link.target, link.sides[1]].append(([first, *lanes][-1], link, 1))
        ends = {}
        for (node, side), met in meeting.items():
            for rank, (_, link, end) in enumerate(sorted(met)):
                y = self._heights[node[0], node] + self._box(node) * ((rank + 0.5) / len(met) - 0.5)
                ends[link, end] = self._edge(node[0], side), y
        return ends

    def _path(self, link: Link, start: Point, end: Point) -> Path:
        if link.source[0] == link.target[0]:
            reach = min(0.35 + 0.25 * abs(end[1] - start[1]), 1.25 * LOOP_REACH)
            flare = 0.12 if link.source == link.target else 0
            bends = (start[0] + reach, start[1] - flare), (end[0] + reach, end[1] + flare)
            return Path([start, *bends, end], [Path.MOVETO, *[Path.CURVE4] * 3])
        points = [start]
        for layer in link.crossed:
            y = self._heights[layer, link]
            points += [(self._edge(layer, side), y) for side in reversed(link.sides)]
        return _line([*points, end])

    def _edge(self, layer: int, side: int) -> float:
        return self._middles[layer] + side * (self._widths[layer] / 2 + 0.02)

    def _draw_key(self, axes: Axes, largest: float) -> None:
        y = self.size[0] - MARGIN - KEY_HEIGHT / 4
        if not self.links:
            _write(axes, MARGIN, y, "It has no links.", ha="left")
            return
        for x, sign, text in ((MARGIN, 1, "+"), (MARGIN + 1.3, -1, "\N{MINUS SIGN}")):
            _arrow(axes, _line([(x, y), (x + 0.45, y)]), sign)
            _write(axes, x + 0.5, y, f"{text}{largest:.3g}", ha="left")
        if any(abs(link.weight) < largest for link in self.links):
            _write(axes, MARGIN + 2.6, y, "Thinner links are weaker.", ha="left")


def _line(points: Sequence[Point]) -> Path:
    """Straight pieces, written as the curves by which matplotlib aims an arrow's head."""
    vertices = [points[0]]
    for start, end in pairwise(points):
        vertices += [((start[0] + end[0]) / 2, (start[1] + end[1]) / 2), end]
    return Path(vertices, [Path.MOVETO, *[Path.CURVE3] * (len(vertices) - 1)])


def _arrow(axes: Axes, path: Path, share: float) -> None:
    """Draw a link. `share` is its weight over the size of the largest."""
    colour, width = POSITIVE if share > 0 else NEGATIVE, 0.5 + 1.1 * abs(share)
    arrow = FancyArrowPatch(path=path, arrowstyle="-|>", mutation_scale=9, color=colour, lw=width)
    axes.add_patch(arrow)


def _width_of(name: str) -> float:
    return text_width(short(name), TEXT_SHARE * FONT_SIZE)


def _write(axes: Axes, x: float, y: float, name: str, ha: str = "center", color: str = "k") -> None:
    size = TEXT_SHARE * matplotlib.rcParams["font.size"]
    axes.text(x, y, short(name), size=size, ha=ha, va="center", color=color)
