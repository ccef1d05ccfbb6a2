"""Performance by rank: the paper's Figure 1."""

from functools import partial

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from mtevo_jax.presets.forage_report import paper
from mtevo_jax.presets.forage_report.evidence import MEASURES, Evidence
from mtevo_jax.report.comparisons import add_paired_tests
from mtevo_jax.report.document import Cell, Plot, Section, Table
from mtevo_jax.report.plots import MOST_POINTS
from mtevo_jax.report.statistics import (
    MOST_FOR_ALL_PAIRS,
    correlation_test,
    mean_bounds,
    mean_estimate,
    unpaired_test,
)
from mtevo_jax.report.style import colour, panels, short
from mtevo_jax.report.wording import interval_cells, p_cell, shown, with_interval


def ranking_section(evidence: Evidence) -> Section:
    section = Section("Performance")
    section.blocks.append(
        "Performance is counted in pucks. best is the last generation's highest score, over all "
        "the robots, and that controller is the champion. The best of many noisy trials flatters "
        "a large population, so retest is the champion's mean over fresh trials."
    )
    if not evidence.screened:
        section.blocks.append(
            Table("performance", "Means over runs.", _rows(evidence, list(evidence.by_condition)))
        )
        return section

    in_paper = " The paper's Figure 1 shows the first." * evidence.has_paper
    ranked = list(evidence.ranks("best").index)
    section.blocks += [
        Plot(
            "ranking",
            f"Each condition's mean, with its 95% interval, by its rank on that measure.{in_paper}",
            partial(_draw, evidence),
        ),
        Table(
            "performance",
            "Means over runs, in order of best, with 95% intervals.",
            _rows(evidence, ranked),
        ),
    ]
    section.findings += [text for measure in MEASURES if (text := _finding(evidence, measure))]
    if len(ranked) > MOST_FOR_ALL_PAIRS:
        section.blocks += [
            "Any sorted means correlate with their own ranks, so it is the Kruskal-Wallis test "
            "that says whether the conditions differ.",
            Table(
                "ranking",
                "Rank against mean, and a test of all conditions.",
                [_trend(evidence, m) for m in MEASURES],
            ),
        ]
    elif len(ranked) > 1:
        names = [c.name for c in evidence.screened]
        add_paired_tests(section, {m: evidence.measure(m)[names] for m in MEASURES})
    return section


def _rows(evidence: Evidence, names: list[str]) -> list[dict[str, Cell]]:
    rows, ranks = [], {measure: evidence.ranks(measure) for measure in MEASURES}
    for name in names:
        runs = evidence.by_condition[name]
        row: dict[str, Cell] = {"Condition": name, "Runs": len(runs)}
        for measure in MEASURES:
            if len(scores := runs[measure].dropna()):
                mean, rank = mean_estimate(scores), ranks[measure].get(name)
                row |= {
                    measure: mean.value,
                    f"{measure} from": mean.low,
                    f"{measure} to": mean.high,
                }
                row[f"{measure} rank"] = None if rank is None else int(rank)
        rows.append(row | {"Population mean": float(runs["mean"].mean())})
    return rows


def _finding(evidence: Evidence, measure: str) -> str | None:
    def summary(name: str) -> str:
        return (
            f"{with_interval(mean_estimate(evidence.by_condition[name][measure].dropna()), 2)} "
            f"for {name}"
        )

    names = evidence.ranks(measure).index
    if len(names) < 2:
        return f"Mean {measure} is {summary(names[0])}." if len(names) else None
    text = f"Mean {measure} ranges from {summary(names[-1])} to {summary(names[0])}."
    if len(names) > MOST_FOR_ALL_PAIRS and (p := _trend(evidence, measure)["Kruskal-Wallis p"]):
        text += f" A test that the conditions do not differ gives p = {shown(p)}."
    return text


def _trend(evidence: Evidence, measure: str) -> dict[str, Cell]:
    ranks, scores = evidence.ranks(measure), evidence.measure(measure)
    correlation = correlation_test(ranks, scores[ranks.index].mean())
    test = unpaired_test([scores[[condition.name]] for condition in evidence.screened])
    return {
        "Measure": measure,
        **({"r": correlation[0].value, **interval_cells(correlation[0])} if correlation else {}),
        "Paper's r": paper.RANK_CORRELATION if evidence.has_paper else None,
        "Kruskal-Wallis p": p_cell(test.p),
        "Not tested": test.why_not,
    }


def _draw(evidence: Evidence, figure: Figure) -> None:
    for axes, measure in zip(panels(figure, len(MEASURES), sharey=True), MEASURES, strict=True):
        ranks, scores = evidence.ranks(measure), evidence.measure(measure)
        values, lows, highs = mean_bounds(scores[name].dropna() for name in ranks.index)
        many = len(ranks) > MOST_POINTS
        shade = "#cfe3f0" if many else colour(0)  # or they would hide the means
        axes.vlines(ranks, lows, highs, color=shade, linewidth=1, rasterized=many)
        axes.plot(ranks, values, "o", color=colour(0), markersize=3, rasterized=many)
        axes.set(title=measure, xlabel="Rank", xlim=(0, len(ranks) + 1))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        if len(ranks) <= MOST_FOR_ALL_PAIRS:
            axes.set_xticks(
                ranks, [short(name, 18) for name in ranks.index], rotation=30, ha="right"
            )
    figure.axes[0].set_ylabel("Pucks")
    figure.axes[0].set_ylim(bottom=0)
