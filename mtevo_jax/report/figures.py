"""The report's figures: one style, and constrained layout at a given width and font size."""

import io
import math
import re
import textwrap
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import chain, combinations, starmap
from os.path import commonprefix
from typing import Any, Self

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.cm import ScalarMappable
from matplotlib.colorbar import Colorbar
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure, SubFigure
from matplotlib.font_manager import FontProperties
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.legend import Legend
from matplotlib.rcsetup import cycler
from matplotlib.text import Text
from matplotlib.textpath import text_to_path
from matplotlib.ticker import FixedLocator, NullFormatter
from matplotlib.transforms import Bbox

from mtevo_jax.study.study import FONT_SIZE, WIDTH

DPI = 150
# A colour means one thing throughout a report. These stand for conditions. The first six are Okabe
# and Ito's, which readers with colour blindness can tell apart.
COLOURS = ["#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9"]
COLOURS += ["#999933", "#882255", "#8C510A", "#004D40", "#E7298A", "#A6D854"]
LEVELS = LinearSegmentedColormap.from_list("levels", ["#C9A0E8", "#7B3FB8", "#20094F"])
INK, GREY, RED = "#222222", "#777777", "#C8102E"  # for what belongs to no one condition
DRAWING_COLOURS = "gray", "navy", "tan", "lime", "cyan", "gold", "salmon", "silver", "plum"
DASHES = ["-", "--", ":", "-."]
LEGEND_EXTRA = 4  # times the font's size: an entry's mark, and the gaps around it

SETTINGS = {
    # For a world's drawing. None is a condition's colour.
    "axes.prop_cycle": cycler(color=[LEVELS(0.5), RED, INK, *DRAWING_COLOURS]),
    "axes.titlesize": "medium",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "legend.frameon": False,
    "legend.columnspacing": 1.2,
    "text.parse_math": False,  # a condition's name is text, dollar signs and all
    "svg.fonttype": "none",
    "svg.hashsalt": "mtevo",  # the same data give the same file
    "pdf.fonttype": 42,
}

MAX_LETTERS = 48
# Lengths are in inches at the usual font size, and grow with the font.
LINE = 0.145
AXIS_ROOM = 0.5  # for an axis's ticks and title
SPARE_HEIGHT = 2.5  # for each row's text, until that has been measured
MIN_RULED = 0.3  # rows as tall as this hold several marks, so lines separate them
BAR_ROOM = 0.8  # for a colour bar at the side
MIN_FOR_A_SIDE_BAR = 4.5
LABELS_SHARE = 0.46  # of the width, that the names of rows may take
TICK_GAP = 0.5  # times the font's size, between ticks that lie side by side


@contextmanager
def house_style(font_size: float = FONT_SIZE) -> Iterator[None]:
    """Inside the block, the user's own matplotlib settings play no part."""
    settings = SETTINGS | {"font.size": font_size}
    with matplotlib.style.context(["default", settings]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # an SVG uses the viewer's fonts
        yield


@contextmanager
def new_figure(
    height: float, width: float = WIDTH, *, font_size: float = FONT_SIZE
) -> Iterator[Figure]:
    """A figure of a fixed size. Draw and save it inside the block."""
    with house_style(font_size):
        yield Figure((width, height), dpi=DPI, layout="constrained")


def colour(number: int) -> str:
    return COLOURS[number % len(COLOURS)]


def level_colour(number: int, count: int) -> Any:
    """The colour of one of a setting's levels. The first is the lightest."""
    return LEVELS(number / max(count - 1, 1))


def dashes(number: int) -> str:
    return DASHES[number % len(DASHES)]


def panels(figure: Figure | SubFigure, count: int, per_row: int = 4, **options: Any) -> list[Axes]:
    grid = figure.subplots(-(-count // per_row), min(count, per_row), squeeze=False, **options)
    for spare in grid.flat[count:]:
        spare.remove()
    return list(grid.flat[:count])


def legend_below(figure: Figure, entries: Sequence[tuple[Any, str]]) -> Legend:
    """Add a legend, in as many columns as there is room for."""
    size, room = matplotlib.rcParams["font.size"], figure.get_figwidth()
    extra = LEGEND_EXTRA * size / 72
    labels = [wrapped(label, room - extra, size) for _, label in entries]
    widths = [text_width(label, size) + extra for label in labels]
    across = len(labels) if sum(widths) <= room else max(int(room / max(widths)), 1)
    handles = [handle for handle, _ in entries]
    return figure.legend(handles, labels, loc="outside lower center", ncols=across)


def picture(figure: Figure, suffix: str) -> bytes:
    """The content of its file. It has no date, so the same data give the same file."""
    undated = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}.get(suffix)
    file = io.BytesIO()
    figure.savefig(file, format=suffix, dpi=figure.dpi, metadata=undated)
    return file.getvalue()


class ReportFigure(Figure):
    """A figure of a given width and font size, which is as tall as its panels need.

    It is drawn and saved in the report's style, whatever matplotlib's settings are then.
    """

    def __init__(self, width: float = WIDTH, font_size: float = FONT_SIZE) -> None:
        super().__init__((width, width), dpi=DPI)
        FigureCanvasAgg(self)
        self.font_size, self.font_scale = font_size, font_size / FONT_SIZE
        self._panels: list[Axes] = []
        self.across = 0  # the panels in a row
        self._rows, self._height, self._aspect = 0, 0.0, 0.0
        self.optional: list[Sequence[Text]] = []  # each is hidden if any two of its texts overlap
        self.key: dict[str, Any] = {}  # the entries of the legend, by their labels

    @classmethod
    def of(cls, draw: Callable[[Self], object], width: float, font_size: float) -> Self:
        """The figure that `draw` draws, with a fixed layout."""
        with house_style(font_size):
            figure = cls(width, font_size)
            draw(figure)
            figure._fit()
        return figure

    def draw(self, renderer: Any) -> None:
        with house_style(self.font_size):
            super().draw(renderer)

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with house_style(self.font_size):
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> bytes:
        """A notebook shows other figures only once pyplot has been used."""
        return picture(self, "png")

    @property
    def room(self) -> float:
        """Its width, in the inches that the same layout would have at the usual font size."""
        return self.get_figwidth() / self.font_scale

    def panels(
        self,
        count: int,
        *,
        height: float,
        aspect: float = math.inf,
        min_width: float = 1.5,
        beside: float = AXIS_ROOM,
        **options: Any,
    ) -> list[Axes]:
        """Panels in even rows, with as many in each as there is room for.

        Each is `height` tall, but no more than `aspect` times as tall as it is wide.
        `beside` is the width that labels or a colour bar take from each row.
        """
        most = max(int((self.room - beside) / min_width), 1)
        self._rows = math.ceil(count / most)
        self.across = math.ceil(count / self._rows)
        self._height, self._aspect = height, aspect
        self.set_figheight((self._rows * (height + SPARE_HEIGHT) + 1) * self.font_scale)
        self._panels = panels(self, count, self.across, **options)
        for axes in self._panels:  # a shared axis has ticks in the last row alone
            axes.tick_params(axis="x", labelbottom=True)
        return self._panels

    def row_panels(
        self, labels: Sequence[Sequence[str]], row_height: float = 0.24, **options: Any
    ) -> list[Axes]:
        """A panel for each list of labels, with a row for each label from the top down."""
        limit = min(LABELS_SHARE * self.room, 2.4)
        ticks = [[wrapped(label, limit) for label in some] for some in labels]
        every = [tick for some in ticks for tick in some]
        widest = max(text_width(tick, FONT_SIZE) for tick in every)
        row_height = max(row_height, LINE * (1.4 + max(tick.count("\n") for tick in every)))
        are_alike = all(some == ticks[0] for some in ticks)
        # Rows that are alike are named once, at the left.
        least, beside = (1.3, widest) if are_alike else (1.5 + widest, 0)
        options |= {"min_width": least, "beside": beside, "sharey": are_alike}
        made = self.panels(len(ticks), height=row_height * max(map(len, ticks)), **options)
        for axes, some in zip(made, ticks, strict=True):
            axes.set_yticks(range(len(some)), some)
            axes.set_ylim(len(some) - 0.5, -0.5)
            if row_height >= MIN_RULED:
                for row in range(1, len(some)):
                    axes.axhline(row - 0.5, color="#e4e4e4", linewidth=0.5, zorder=0)
        return made

    def label_left(self, label: str) -> None:
        """Give the first panel of each row that title on its y axis."""
        for axes in self._panels[:: self.across]:
            axes.set_ylabel(label)

    @property
    def bar_room(self) -> float:
        """The width that a colour bar takes. In a narrow figure it lies below the panels."""
        return BAR_ROOM if self.room >= MIN_FOR_A_SIDE_BAR else 0

    def colour_bar(self, shades: ScalarMappable, label: str) -> Colorbar:
        place = "right" if self.bar_room else "bottom"
        share = self._rows**-0.5 if self.bar_room else 0.9
        look: dict[str, Any] = {"location": place, "label": label, "shrink": share, "pad": 0.02}
        return self.colorbar(shades, ax=self._panels, **look)

    def _fit(self) -> None:
        """Lay it out, fit the text to the panels' size, and give the panels their height."""
        if not self._panels:  # the drawing has laid itself out
            return
        if entries := [(mark, label) for label, mark in self.key.items()]:
            height = legend_below(self, entries).get_window_extent().height / self.dpi
            self.set_figheight(self.get_figheight() + height)
        # Constrained layout would count on the slack around a panel of a fixed shape.
        fixed = [axes for axes in self._panels if axes.get_aspect() == 1]
        self._aspect = max((axes.get_data_ratio() for axes in fixed), default=self._aspect)
        for axes in fixed:
            axes.set_aspect("auto")
        layout = ConstrainedLayoutEngine(h_pad=0.07, w_pad=0.06, hspace=0, wspace=0)
        layout.execute(self)
        for axes in self.axes:
            width, height = self._size_of(axes)
            stretch = self._stretch() if axes in self._panels or self.bar_room else 1
            rooms = {axes.title: width, axes.xaxis.label: width, axes.yaxis.label: height * stretch}
            for text, room in rooms.items():
                text.set_text(wrapped(text.get_text(), room, self.font_size))
            _space_ticks(axes.xaxis, 1)
            _space_ticks(axes.yaxis, stretch)
        layout.execute(self)
        lacking = self._size_of(self._panels[0])[1] * (self._stretch() - 1)
        self.set_figheight(round(self.get_figheight() + self._rows * lacking, 2))
        layout.execute(self)
        for axes in fixed:
            axes.set_aspect("equal")
        for texts in self.optional:
            boxes = [text.get_window_extent() for text in texts]
            if any(starmap(Bbox.overlaps, combinations(boxes, 2))):
                for text in texts:
                    text.remove()

    def _size_of(self, axes: Axes) -> np.ndarray:
        return np.multiply(axes.get_position().size, self.get_size_inches())

    def _stretch(self) -> float:
        """The panels' wanted height, over the height that they have."""
        width, height = self._size_of(self._panels[0])
        return min(self._height * self.font_scale, self._aspect * width) / height


def _space_ticks(axis: Axis, stretch: float) -> None:
    """Turn or thin ticks that would crowd each other, once the axis is stretched by that factor."""
    axis.set_minor_formatter(NullFormatter())
    axis.get_majorticklabels()  # which updates the formatter
    if axis.get_major_formatter().get_offset():
        # A factor such as 1e30 would stand by itself in a corner, where a title may be.
        axis.set_major_formatter(lambda x, _: re.sub(r"\.?0*e\+?", "e", f"{x:.9e}") if x else "0")
    low, high = sorted(axis.get_view_interval())
    ticks = zip(axis.get_majorticklocs(), axis.get_majorticklabels(), strict=False)
    labels = {place: label for place, label in ticks if low <= place <= high}
    if len(labels) < 2 or not axis.axes.axison:
        return
    along = int(axis is axis.axes.yaxis)
    boxes = np.array([label.get_window_extent().get_points() for label in labels.values()])
    room = stretch * np.abs(np.diff(boxes.mean(axis=1)[:, along])).min()
    width, height = np.ptp(boxes, axis=1).max(axis=0)
    needed = height if along else width + TICK_GAP * height
    if needed > room and not along and isinstance(axis.get_major_locator(), FixedLocator):
        axis.set_tick_params(labelrotation=90)
        needed = height
    if needed > room:
        axis.set_major_locator(FixedLocator(list(labels)[:: math.ceil(needed / room)]))


# Text


@lru_cache(maxsize=4096)
def text_width(text: str, size: float) -> float:
    """The width of its longest line in inches, with some to spare for other fonts."""
    font = FontProperties(family="DejaVu Sans", size=size)
    with warnings.catch_warnings(action="ignore"):  # of a letter that the font lacks
        measure = text_to_path.get_text_width_height_descent
        return 1.08 * max(measure(line, font, False)[0] for line in text.split("\n")) / 72


def wrapped(text: str, inches: float, size: float = FONT_SIZE) -> str:
    """Break text into lines of that width, between words where that is enough."""
    lines, letters = text, len(text)
    while letters > 1 and (width := text_width(lines, size)) > inches:
        longest = max(map(len, lines.split("\n")))
        letters = max(min(longest - 1, int(1.2 * longest * inches / width)), 1)
        lines = "\n".join(textwrap.fill(line, letters) for line in text.split("\n"))
    return lines


def short(name: str, most: int = MAX_LETTERS) -> str:
    """Shorten a name for a tick or a legend, and escape what cannot be printed.

    Similar names differ in a sweep's values or at their ends, so those are kept.
    """
    name = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in name)
    briefs = (re.sub(rf"\b(\w{{{n}}})\w\w+=", r"\1.=", name) for n in range(12, 0, -1))
    for brief in chain([name], briefs, [re.sub(r"[\w.]+=(?=\S)", "", name)]):
        if len(brief) <= most:
            return brief
    return f"{brief[: most // 2]}…{brief[-most // 2 + 1 :]}"


def short_names(names: Iterable[str], most: int = MAX_LETTERS) -> dict[str, str]:
    """A short label for each name. Names that would look alike keep the part that differs."""
    labels = {name: short(name, most) for name in names}
    for label, count in Counter(labels.values()).items():
        alike = [name for name in labels if labels[name] == label] if count > 1 else []
        start = commonprefix(alike).rstrip().rfind(" ") + 1  # noqa: RUF071  (they are not paths)
        labels |= {name: f"…{short(name[start:], 1000)[: most - 2]}…" for name in alike}
    if len(set(labels.values())) < len(labels):
        return {name: f"{n}: {label}" for n, (name, label) in enumerate(labels.items(), 1)}
    return labels
