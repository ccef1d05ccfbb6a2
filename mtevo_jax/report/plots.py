"""Plots that suit any world."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from mtevo_jax.report.scores import valid
from mtevo_jax.report.statistics import Estimate
from mtevo_jax.report.style import GREY, colour, short

MAX_POINTS = 300
UNIT_AXIS = (-0.02, 1.02)  # for scores that lie between 0 and 1
MAX_DRAWN = 1e300  # matplotlib's own arithmetic overflows near the largest float64


def drawable(scores: Any) -> Any:
    """Valid scores, with any that is too large for an axis held at the limit."""
    return np.clip(scores, -MAX_DRAWN, MAX_DRAWN)


def draw_boxes(axes: Axes, samples: Mapping[str, pd.Series]) -> None:
    """A box for each condition, from the top down, with its valid scores as dots."""
    for row, scores in enumerate(samples.values()):
        values = drawable(valid(scores).to_numpy())
        if not len(values):
            continue
        line = {"color": colour(row), "linewidth": 1.2}
        parts: dict[str, Any] = dict.fromkeys(
            ("boxprops", "whiskerprops", "capprops", "medianprops"), line
        )
        few = len(values) <= MAX_POINTS
        axes.boxplot(
            values,
            positions=[row],
            orientation="horizontal",
            widths=0.6,
            showfliers=not few,
            **parts,
        )
        if few:
            spread = np.random.default_rng(0).uniform(-0.2, 0.2, len(values))
            axes.scatter(values, row + spread, s=8, color=colour(row), alpha=0.5, linewidths=0)
    _label_rows(axes, [short(name) for name in samples])
    for row, scores in enumerate(samples.values()):
        if note := valid_share(scores.dropna().to_numpy()):
            place = axes.get_yaxis_transform()
            axes.text(1, row - 0.33, note, transform=place, ha="right", size=7, color=GREY)


def valid_share(scores: np.ndarray) -> str:
    """A note for a figure that cannot show all of these scores, or else nothing."""
    count = np.isfinite(scores).sum()
    return f"{count} of {len(scores)} valid" if count < len(scores) else ""


def draw_forest(axes: Axes, estimates: Sequence[tuple[str, Estimate]], shade: str) -> None:
    """Each estimate with its interval, against a line at zero."""
    axes.axvline(0, color=GREY, linewidth=0.8)
    for row, (_, estimate) in enumerate(estimates):
        if estimate.low is not None and estimate.high is not None:
            axes.hlines(row, drawable(estimate.low), drawable(estimate.high), color=shade)
        axes.plot(drawable(estimate.value), row, "o", color=shade, markersize=4)
    _label_rows(axes, [label for label, _ in estimates])


def draw_band(
    axes: Axes, generations: np.ndarray, curves: np.ndarray, shade: str, dashes: str
) -> Line2D:
    """The median over the runs with a valid score, in a band that holds the middle half."""
    scores = drawable(pd.DataFrame(curves, dtype=float)).where(np.isfinite(curves))
    low, median, high = scores.quantile([0.25, 0.5, 0.75]).to_numpy()
    axes.fill_between(generations, low, high, color=shade, alpha=0.18, linewidth=0)
    marker = "o" if len(generations) == 1 else None
    (line,) = axes.plot(generations, median, color=shade, linestyle=dashes, marker=marker)
    return line


def curve_label(name: str, curves: np.ndarray) -> str:
    """For a legend, with the number of runs that end on a valid score if some do not."""
    note = valid_share(curves[:, -1])
    return f"{short(name)} ({note})" if note else short(name)


def _label_rows(axes: Axes, labels: Sequence[str]) -> None:
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(labels) - 0.4, -0.6)
