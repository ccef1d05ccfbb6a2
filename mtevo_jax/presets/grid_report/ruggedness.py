"""The landscapes' autocorrelation: the paper's Figure 5."""

from functools import partial

import numpy as np
from matplotlib.figure import Figure

from mtevo_jax.presets.grid_report import paper
from mtevo_jax.presets.grid_report.evidence import Evidence
from mtevo_jax.presets.grid_report.schemes import schemes_of
from mtevo_jax.report.document import Cell, Plot, Section, Table
from mtevo_jax.report.statistics import mean_estimate
from mtevo_jax.report.style import colour, legend_below, short
from mtevo_jax.report.wording import interval_cells, with_interval


def ruggedness_section(evidence: Evidence) -> Section:
    section, rows, varied = Section("Fitness landscapes"), [], {}
    for scheme in schemes_of(evidence):
        if not (result := evidence.analysis("landscape", scheme.name)):
            continue
        walks = np.array([walk for walk in result["walks"] if walk is not None])
        row: dict[str, Cell] = {
            "Scheme": scheme.name,
            "From": "champion" if scheme.stage else "random",
            "Walks": len(result["walks"]),
            "Flat": len(result["walks"]) - len(walks),
        }
        if len(walks):
            varied[scheme.name] = walks
            first = mean_estimate(walks[:, 0])
            sd = float(walks[:, 0].std(ddof=1)) if len(walks) > 1 else None
            row |= {"Lag 1": first.value, "SD": sd, **interval_cells(first)}
        else:
            section.gaps.append(
                f"How rugged the landscape of {scheme.name} is: every walk was flat, and a flat "
                "walk has no autocorrelation."
            )
        if evidence.has_paper:
            published = paper.AUTOCORRELATION[scheme.name]
            row |= {"Paper's lag 1": published[0], "Paper's SD": published[1]}
        rows.append(row)
        steps = result["steps"]
    if not rows:
        return section

    section.blocks.append(
        f"A walk mutates one gene in each of {steps:,} steps, and records quality on the training "
        "scenario of one replicate. It starts from a random network or, for a later stage, from "
        "the champion of the stage before. A high autocorrelation means a smooth landscape. A walk "
        "soon loses what its champion had learnt, so that one fall weighs heavily in its value. "
        "A flat walk has no autocorrelation, and is left out of the means."
    )
    in_paper = " The paper's Figure 5." * evidence.has_paper
    section.blocks.append(Table("landscape", f"Autocorrelation at lag 1.{in_paper}", rows))
    if varied:
        by_lag: list[dict[str, Cell]] = [
            {"Scheme": name}
            | {f"Lag {lag}": r for lag, r in enumerate(walks.mean(axis=0).tolist(), 1)}
            for name, walks in varied.items()
        ]
        caption = f"Mean autocorrelation at each lag, with 95% intervals.{in_paper}"
        section.blocks += [
            Plot("landscape", caption, partial(_draw, evidence, varied), 2.8 + 0.05 * len(varied)),
            Table("landscape-lags", "The means in that figure.", by_lag),
        ]
        section.findings.append(_finding(evidence, varied))
    return section


def _finding(evidence: Evidence, varied: dict[str, np.ndarray]) -> str:
    first = {name: mean_estimate(walks[:, 0]) for name, walks in varied.items()}
    order = sorted(first, key=lambda name: first[name].value)
    roughest, smoothest = order[0], order[-1]
    if len(order) == 1:
        return (
            f"The landscape of {roughest} has a lag-1 autocorrelation of "
            f"{with_interval(first[roughest])}."
        )
    text = (
        f"Lag-1 autocorrelation is highest, so the landscape smoothest, for {smoothest} at "
        f"{with_interval(first[smoothest])}, and lowest for {roughest} at "
        f"{with_interval(first[roughest])}."
    )
    low, high = first[smoothest].low, first[roughest].high
    if low is None or high is None or low <= high:
        text += " The intervals do not separate even those two."
    if evidence.has_paper:
        published = sorted(first, key=lambda name: paper.AUTOCORRELATION[name])
        text += f" In the paper it is highest for {published[-1]} and lowest for {published[0]}."
    return text


def _draw(evidence: Evidence, varied: dict[str, np.ndarray], figure: Figure) -> None:
    axes, legend, marks = figure.subplots(), [], []
    # A condition keeps the colour that it has in the other figures.
    order = list(dict.fromkeys([*evidence.by_condition, *varied]))
    for number, (name, walks) in enumerate(varied.items()):
        shade = colour(order.index(name))
        lags = np.arange(1, walks.shape[1] + 1) + 0.3 * ((number + 0.5) / len(varied) - 0.5)
        means = [mean_estimate(column) for column in walks.T]
        (line,) = axes.plot(lags, [mean.value for mean in means], "o-", color=shade, markersize=3)
        if len(walks) > 1:
            lows, highs = np.array([(mean.low, mean.high) for mean in means]).T
            axes.vlines(lags, lows, highs, color=shade, linewidth=0.8)
        if evidence.has_paper:
            published = float(paper.AUTOCORRELATION[name][0])
            marks += axes.plot(
                0.7, published, "D", color=shade, markeredgecolor="black", markersize=4
            )
        legend.append((line, short(name)))
    ticks = {float(lag): str(lag) for lag in range(1, len(lags) + 1)}
    ticks |= {0.7: "Paper,\nlag 1"} if marks else {}
    axes.set_xticks(list(ticks), list(ticks.values()))
    axes.set(xlabel="Lag", ylabel="Autocorrelation")
    legend_below(figure, legend)
