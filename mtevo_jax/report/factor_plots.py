"""Scores against one setting, and against two."""

import itertools
import math
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.text import Text
from matplotlib.ticker import FuncFormatter

from mtevo_jax.report.factors import MAX_LEVELS, Factor
from mtevo_jax.report.figure import ReportFigure
from mtevo_jax.report.labels import short, short_names, wrapped
from mtevo_jax.report.numbers import formatted
from mtevo_jax.report.plots import MAX_POINTS
from mtevo_jax.report.statistics import mean_bounds
from mtevo_jax.report.style import colour
from mtevo_jax.report.wording import capitalised
from mtevo_jax.study.report_settings import FONT_SIZE

BANDS = 8
MAP_BANDS = 5
MAX_CELLS_LABELLED = 36
TICK_LETTERS = 30
TICK_WIDTH = 1.0  # inches


def draw_curves(
    factors: Sequence[Factor], scores: Mapping[str, pd.DataFrame], unit: str, figure: ReportFigure
) -> None:
    """`scores` has, for each measure, a row for each replicate and a column for each condition."""
    legend = {}
    every = figure.panels(len(factors), height=1.4, aspect=0.75, min_width=1.35, sharey=True)
    for axes, factor in zip(every, factors, strict=True):
        levels = factor.levels(BANDS)
        known = levels.cat.categories
        places = known.to_numpy(float) if factor.is_number else np.arange(len(known))
        for number, (measure, table) in enumerate(scores.items()):
            # Runs of one replicate share its luck, so they count as one observation.
            by_level = table.T.groupby(levels.cat.codes[table.columns].to_numpy()).mean()
            mean, low, high = mean_bounds(row.dropna() for _, row in by_level.iterrows())
            at, shade = places[by_level.index], colour(number)
            if factor.is_number and len(known) < factor.values.nunique():
                means = table.mean()
                many = len(means) > MAX_POINTS
                dots = {
                    "s": 5,
                    "alpha": min(0.3, max(150 / len(means), 0.02)),
                    "linewidths": 0,
                    "rasterized": many,
                }
                axes.scatter(factor.values[means.index], means, color=shade, **dots)  # type: ignore[arg-type]
            axes.vlines(at, low, high, color=shade, linewidth=1)
            style = "o-" if factor.is_number else "o"
            (legend[measure],) = axes.plot(at, mean, style, color=shade, markersize=3, linewidth=1)
        _scale(axes, factor, known, len(factors))
    figure.label_left(capitalised(unit))
    figure.legend_below([(line, measure) for measure, line in legend.items()])


def draw_heat_maps(
    factors: Sequence[Factor], table: pd.DataFrame, label: str, figure: ReportFigure
) -> None:
    """One for each pair of factors, all on one scale of colour."""
    runs = table.T.stack().dropna().droplevel(1)
    levels = {factor.name: factor.levels(MAP_BANDS) for factor in factors}
    codes = pd.DataFrame({name: runs.index.map(one.cat.codes) for name, one in levels.items()})
    maps = {
        (across, up): pd.crosstab(codes[up], codes[across], runs.to_numpy(), aggfunc="mean")
        for across, up in itertools.combinations(levels, 2)
    }
    low, high = (
        min(m.min(axis=None) for m in maps.values()),
        max(m.max(axis=None) for m in maps.values()),
    )
    every = figure.panels(
        len(maps), height=2 if len(maps) == 1 else 1.3, min_width=1.9, beside=figure.bar_room
    )
    for axes, ((across, up), means) in zip(every, maps.items(), strict=True):
        image = axes.pcolormesh(means.to_numpy(), cmap="viridis", vmin=low, vmax=high)
        for axis, name, shown in (
            (axes.xaxis, across, means.columns),
            (axes.yaxis, up, means.index),
        ):
            ticks = _ticks(levels[name].cat.categories[shown])
            axis.set_ticks(np.arange(len(ticks)) + 0.5, ticks)
            axis.set_label_text(short(name))
        if means.size <= MAX_CELLS_LABELLED:
            figure.keep_if_room(_label_cells(axes, means.to_numpy(), low, high))
    figure.colour_bar(image, label)


def _label_cells(axes: Axes, means: np.ndarray, low: float, high: float) -> list[Text]:
    texts = []
    for row, column in np.argwhere(~np.isnan(means)):
        mean = means[row, column]
        ink = "white" if mean - low <= 0.6 * (high - low) else "black"
        text = formatted([mean, low, high], (high - low) / 10)[0]
        middle = column + 0.5, row + 0.5
        texts.append(axes.text(*middle, text, ha="center", va="center", color=ink, size="small"))
    return texts


def _scale(axes: Axes, factor: Factor, levels: pd.Index, panel_count: int) -> None:
    axes.set_xlabel(short(factor.name))
    if not factor.is_number:
        axes.set_xlim(-0.5, len(levels) - 0.5)
        axes.set_xticks(range(len(levels)), _ticks(levels))
        return
    if factor.is_log:
        axes.set_xscale("log")
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    if len(levels) <= (3 if panel_count > 2 else MAX_LEVELS // 2):
        axes.set_xticks(levels.to_numpy(float))


def _ticks(levels: pd.Index) -> list[str]:
    texts = [f"{one:.3g}" if isinstance(one, float) and one < 100 else str(one) for one in levels]
    room = TICK_WIDTH if len(levels) <= MAP_BANDS else math.inf  # many have one line each
    labels = short_names(texts, TICK_LETTERS)
    return [wrapped(labels[text], room, FONT_SIZE) for text in texts]
