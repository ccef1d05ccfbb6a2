"""A report's figure. Its width and font are given, and it is as tall as its panels need."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.cm import ScalarMappable
from matplotlib.colorbar import Colorbar
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.text import Text

from mtevo_jax.report.fitting import any_overlap, space_ticks, wrap_titles
from mtevo_jax.report.labels import text_width, wrapped
from mtevo_jax.report.style import DPI, house_style, legend_below, panels
from mtevo_jax.study.report_settings import FONT_SIZE, WIDTH

MAX_PASSES = 12
# Lengths are in inches at the usual font size, and grow with the font.
LINE = 0.145
AXIS_ROOM = 0.5  # for an axis's ticks and title
SPARE_HEIGHT = 1.5  # for each row's text, until that has been measured
MIN_RULED = 0.3  # rows as tall as this hold several marks, so lines part them
BAR_ROOM = 0.8  # for a colour bar at the side
MIN_FOR_A_SIDE_BAR = 4.5
TOLERANCE = 0.04  # of a panel's height
LABELS_SHARE = 0.46  # of the width, that the names of rows may take


class ReportFigure(Figure):
    """It is drawn and saved in the report's style, whatever matplotlib's settings are then."""

    def __init__(self, width: float = WIDTH, font_size: float = FONT_SIZE) -> None:
        super().__init__((width, width), dpi=DPI)
        FigureCanvasAgg(self)
        self.font_size, self.font_scale = font_size, font_size / FONT_SIZE
        self._panels: list[Axes] = []
        self.across = 0  # the panels in a row
        self._rows, self._height, self._aspect = 0, 0.0, 0.0
        self._optional: list[Sequence[Text]] = []

    @classmethod
    def of(
        cls, draw: Callable[["ReportFigure"], object], width: float, font_size: float
    ) -> "ReportFigure":
        """What `draw` draws, laid out for good."""
        with house_style(font_size):
            draw(figure := cls(width, font_size))
            figure._fit()
        return figure

    def draw(self, renderer: Any) -> None:
        with house_style(self.font_size):
            super().draw(renderer)

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with house_style(self.font_size):
            super().savefig(*arguments, **options)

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
        guess = self._wanted_height(self.get_figwidth() / self.across)
        self.set_figheight(self._rows * guess + self._spare_height)
        self._panels = panels(self, count, self.across, **options)
        for axes in self._panels:  # a shared axis has ticks in the last row alone
            axes.tick_params(axis="x", labelbottom=True)
        return self._panels

    def row_panels(
        self, labels: Sequence[Sequence[str]], row_height: float = 0.24, **options: Any
    ) -> list[Axes]:
        """A panel for each list of labels, with a row for each label from the top down."""
        limit = min(LABELS_SHARE * self.room, 2.4)
        ticks = [[wrapped(label, limit, FONT_SIZE) for label in some] for some in labels]
        every = [tick for some in ticks for tick in some]
        widest = max(text_width(tick, FONT_SIZE) for tick in every)
        row_height = max(row_height, LINE * (1.4 + max(tick.count("\n") for tick in every)))
        are_alike = all(some == ticks[0] for some in ticks)
        made = self.panels(
            len(ticks),
            height=row_height * max(map(len, ticks)),
            min_width=1.3 if are_alike else 1.5 + widest,
            beside=widest if are_alike else 0,
            sharey=are_alike,
            **options,
        )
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

    def legend_below(self, entries: Sequence[tuple[Any, str]]) -> None:
        if entries:
            height = legend_below(self, entries).get_window_extent().height / self.dpi
            self.set_figheight(self.get_figheight() + height)

    @property
    def bar_room(self) -> float:
        """The width that a colour bar takes. In a narrow figure it lies below the panels."""
        return BAR_ROOM if self.room >= MIN_FOR_A_SIDE_BAR else 0

    def colour_bar(self, shades: ScalarMappable, label: str) -> Colorbar:
        place = "right" if self.bar_room else "bottom"
        share = self._rows**-0.5 if self.bar_room else 0.9
        return self.colorbar(
            shades, ax=self._panels, location=place, label=label, shrink=share, pad=0.02
        )

    def keep_if_room(self, texts: Sequence[Text]) -> None:
        """These are all removed if any two overlap."""
        self._optional.append(texts)

    def _fit(self) -> None:
        if not self._panels:  # the drawing has laid itself out
            return
        layout = ConstrainedLayoutEngine(h_pad=0.07, w_pad=0.06, hspace=0, wspace=0)
        originals: dict[Text, str] = {}
        layout.execute(self)
        for _ in range(MAX_PASSES):
            changes = [wrap_titles(axes, originals) for axes in self.axes]
            changes += [space_ticks(axis) for one in self.axes for axis in (one.xaxis, one.yaxis)]
            if any(changes):  # the text may now be taller than its panels have room for
                self.set_figheight(self.get_figheight() + self._spare_height)
            elif not self._resize():
                break
            layout.execute(self)
        self._leave_margins(layout)
        for texts in filter(any_overlap, self._optional):
            for text in texts:
                text.remove()

    def _leave_margins(self, layout: ConstrainedLayoutEngine) -> None:
        """The layout counts on the slack round a panel of a fixed shape, and then takes it away."""
        aspects = {axes: axes.get_aspect() for axes in self._panels if axes.get_aspect() != "auto"}
        if not aspects:
            return
        for axes in aspects:
            axes.set_aspect("auto")
        layout.execute(self)
        for axes, aspect in aspects.items():
            axes.set_aspect(aspect)

    @property
    def _spare_height(self) -> float:
        return (self._rows * SPARE_HEIGHT + 1) * self.font_scale

    def _wanted_height(self, width: float) -> float:
        return min(self._height * self.font_scale, self._aspect * width)

    def _resize(self) -> bool:
        """Give the panels their height, and say whether that changed the figure's."""
        cell = self._panels[0].get_position(original=True)
        width, height = cell.size * self.get_size_inches()
        lacking = self._wanted_height(width) - height
        if abs(lacking) < TOLERANCE:
            return False
        self.set_figheight(round(self.get_figheight() + self._rows * lacking, 2))
        return True
