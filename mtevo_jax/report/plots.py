"""Plots that suit any world."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, LogLocator, NullFormatter, SymmetricalLogLocator

from mtevo_jax.report import statistics
from mtevo_jax.report.comparisons import Comparison
from mtevo_jax.report.figures import GREY, INK, ReportFigure, short_names
from mtevo_jax.report.statistics import Estimate, mean, valid

MAX_POINTS = 300
MIN_FOR_A_BOX = 10
LONG_RUN = 1000  # generations. By default, more get a logarithmic axis.
UNIT_AXIS = (-0.02, 1.02)  # for scores that lie between 0 and 1
MAX_DRAWN = 1e300  # matplotlib's own arithmetic overflows near the largest float64
RUNS_ROW = 0.42  # inches
LANE = -0.34  # above the middle of a row, where a mark or a note hides nothing
RUNS_KEY = "A dot is a run, and a black bar the mean."
RUNS_KEY += f" With {MIN_FOR_A_BOX} runs or more, a pale box holds the middle half."


def drawable(scores: Any) -> Any:
    """Valid scores, with any that is too large for an axis held at the limit."""
    return np.clip(scores, -MAX_DRAWN, MAX_DRAWN)


def mean_bounds(samples: Iterable[pd.Series]) -> np.ndarray:
    """Three rows: the means of the valid scores, and the two ends of their intervals or NaN."""
    return statistics.mean_bounds(drawable(valid(sample)) for sample in samples)


def draw_runs(axes: Axes, row: int, scores: pd.Series, shade: str) -> None:
    """One condition's valid scores, as `RUNS_KEY` says."""
    if note := valid_share(scores.dropna().to_numpy()):
        place: dict[str, Any] = {"transform": axes.get_yaxis_transform(), "ha": "right"}
        axes.text(1, row + LANE, note, va="center", size="small", color=GREY, **place)
    values = drawable(valid(scores).to_numpy(float))
    if not len(values):
        return
    if len(values) >= MIN_FOR_A_BOX:
        low, high = np.quantile(values, [0.25, 0.75])
        axes.fill_between([low, high], row - 0.22, row + 0.22, color=shade, alpha=0.2, linewidth=0)
    spread = np.random.default_rng(0).permutation(np.linspace(-0.18, 0.18, len(values) + 2)[1:-1])
    draw_dots(axes, values, row + spread, shade, 3 if len(values) > MAX_POINTS else 11, 0.8)
    axes.vlines(mean(values), row - 0.22, row + 0.22, color="black", linewidth=1, zorder=2)


def draw_dots(axes: Axes, x: Any, y: Any, shade: str, size: Any, opacity: float) -> None:
    """A scatter plot, whose dots fade and are drawn as pixels if there are many."""
    alpha, many = np.clip(opacity * 1000 / max(len(x), 1), 0.03, opacity), len(x) > MAX_POINTS
    axes.scatter(x, y, size, color=shade, alpha=alpha, linewidths=0, rasterized=many, zorder=2.5)


def draw_published(axes: Axes, row: int, value: float) -> Line2D:
    """A paper's value, above the row so that it covers none of ours."""
    (mark,) = axes.plot(value, row + LANE, "D", color="black", markersize=3.5)
    return mark


def valid_share(scores: np.ndarray) -> str:
    """A note for a figure that cannot show all of these scores, or else nothing."""
    count = np.isfinite(scores).sum()
    return f"{count} of {len(scores)} valid" if count < len(scores) else ""


def draw_estimate(axes: Axes, row: float, estimate: Estimate, shade: Any) -> Line2D:
    """A dot on its interval, or a ring if it has none."""
    face = "white"
    if estimate.low is not None and estimate.high is not None:
        axes.hlines(row, drawable(estimate.low), drawable(estimate.high), color=shade)
        face = shade
    (dot,) = axes.plot(drawable(estimate.value), row, "o", color=shade, mfc=face, markersize=4)
    return dot


def draw_estimates(axes: Axes, estimates: Sequence[Estimate], shade: str = INK) -> None:
    """Draw each estimate in its own row, against a line at zero."""
    axes.axvline(0, color=GREY, linewidth=0.8)
    for row, estimate in enumerate(estimates):
        draw_estimate(axes, row, estimate, shade)


def draw_comparisons(axes: Axes, family: Sequence[Comparison]) -> None:
    """Draw each with its corrected interval, or as a ring if it could not be significant."""
    estimates = [(not c.obstacle and c.estimate) or Estimate(c.mean or 0.0) for c in family]
    draw_estimates(axes, estimates)


def condition_panels(figure: ReportFigure, names: Sequence[str], beside: float) -> dict[str, Axes]:
    """A square panel for each condition, with its name as the title."""
    height = 3.2 if len(names) == 1 else 2.2
    every = figure.panels(len(names), height=height, aspect=1, min_width=1.9, beside=beside)
    for axes, label in zip(every, short_names(names).values(), strict=True):
        axes.set_title(label)
    return dict(zip(names, every, strict=True))


def draw_band(axes: Axes, x: np.ndarray, curves: np.ndarray, shade: Any, dashes: str) -> Line2D:
    """The median over the runs with a valid score, in a band that holds the middle half."""
    scores = drawable(pd.DataFrame(curves, dtype=float)).where(np.isfinite(curves))
    low, median, high = scores.quantile([0.25, 0.5, 0.75]).to_numpy()
    axes.fill_between(x, low, high, color=shade, alpha=0.18, linewidth=0)
    marker = "o" if len(x) == 1 else None
    (line,) = axes.plot(x, median, color=shade, linestyle=dashes, marker=marker)
    return line


def count_generations(axes: Axes, scale: str, first: int = 1) -> None:
    """Make the x axis one of generations, on the scale that `report.generation_axis` names.

    A logarithmic one begins at the generation `first`, and has a place for generation 0.
    """
    start, end = 10 ** math.floor(math.log10(first)), max(axes.dataLim.x1, 1)
    axes.set(xlabel="Generation", xlim=(0, 1.03 * end))
    axes.locator_params(axis="x", integer=True, nbins="auto", steps=[1, 2, 5, 10])
    if scale == "linear" or (scale == "auto" and end <= LONG_RUN):
        axes.xaxis.set_major_formatter("{x:,.0f}")
        return
    axes.set_xscale("symlog", linthresh=start, linscale=0.5)
    axes.set_xlabel("Generation (log scale)")
    if end < 10 * start:  # no power of ten would show the scale
        axes.xaxis.set_major_locator(SymmetricalLogLocator(None, [1, 2, 5], start, 10))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))


def count_evaluations(axes: Axes) -> None:
    """Make the x axis one of evaluations, and logarithmic."""
    axes.set(xscale="log", xlabel="Evaluations (log scale)")
    low, high = axes.get_xlim()
    if high < 30 * low:  # powers of ten would be too few
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.xaxis.set_minor_formatter(NullFormatter())
