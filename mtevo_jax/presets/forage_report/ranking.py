"""Performance by rank: the paper's Figure 1."""

from functools import partial

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from mtevo_jax.presets.forage_report import paper
from mtevo_jax.presets.forage_report.evidence import MEASURES, Evidence
from mtevo_jax.presets.score_findings import add_comparisons, add_means
from mtevo_jax.report.comparisons import paired_table
from mtevo_jax.report.correlations import correlation_test
from mtevo_jax.report.document import Cell, Plot, Section, Table
from mtevo_jax.report.paired import MAX_FOR_ALL_PAIRS
from mtevo_jax.report.plots import MAX_POINTS
from mtevo_jax.report.rank_tests import RankTest, unpaired_test
from mtevo_jax.report.scores import valid, valid_means
from mtevo_jax.report.statistics import LEVEL, mean_bounds, mean_estimate
from mtevo_jax.report.style import colour, panels, short
from mtevo_jax.report.wording import p_cell, shown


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
    names = [condition.name for condition in evidence.screened]
    for measure in MEASURES:
        add_means(section, evidence, measure, measure, names)
    if len(names) <= MAX_FOR_ALL_PAIRS:
        section.blocks += paired_table(
            {m: add_comparisons(section, evidence, m, m, names) for m in MEASURES}
        )
        return section

    tests = {measure: _test_of_all(evidence, measure, names) for measure in MEASURES}
    for measure, test in tests.items():
        if test.p is not None:
            outcome = (
                "the conditions differ"
                if test.p < LEVEL
                else "whether the conditions differ is inconclusive"
            )
            section.findings.append(
                f"On {measure}, {outcome}: Kruskal-Wallis p = {shown(p_cell(test.p))}."
            )
    section.blocks += [
        "Any sorted means correlate with their own ranks, so it is the Kruskal-Wallis test "
        "that says whether the conditions differ.",
        Table(
            "ranking",
            "Rank against mean, and a test of all conditions.",
            [_trend(evidence, measure, test) for measure, test in tests.items()],
        ),
    ]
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


def _test_of_all(evidence: Evidence, measure: str, names: list[str]) -> RankTest:
    if evidence.scoring_differences(measure, names):
        return RankTest(why_not="their tasks or arenas differ")
    return unpaired_test([evidence.measure(measure)[[name]] for name in names])


def _trend(evidence: Evidence, measure: str, test: RankTest) -> dict[str, Cell]:
    ranks = evidence.ranks(measure)
    # Sorted means are no independent sample, so their r has no interval.
    correlation = correlation_test(ranks, valid_means(evidence.measure(measure))[ranks.index])
    return {
        "Measure": measure,
        "r": correlation.value if correlation else None,
        "Paper's r": paper.RANK_CORRELATION if evidence.has_paper else None,
        "Kruskal-Wallis p": p_cell(test.p),
        "Not tested": test.why_not,
    }


def _draw(evidence: Evidence, figure: Figure) -> None:
    for axes, measure in zip(panels(figure, len(MEASURES), sharey=True), MEASURES, strict=True):
        ranks, scores = evidence.ranks(measure), evidence.measure(measure)
        values, lows, highs = mean_bounds(valid(scores[name]) for name in ranks.index)
        many = len(ranks) > MAX_POINTS
        shade = "#cfe3f0" if many else colour(0)  # or they would hide the means
        axes.vlines(ranks, lows, highs, color=shade, linewidth=1, rasterized=many)
        axes.plot(ranks, values, "o", color=colour(0), markersize=3, rasterized=many)
        axes.set(title=measure, xlabel="Rank", xlim=(0, len(ranks) + 1))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        if len(ranks) <= MAX_FOR_ALL_PAIRS:
            axes.set_xticks(
                ranks, [short(name, 18) for name in ranks.index], rotation=30, ha="right"
            )
    figure.axes[0].set_ylabel("Pucks")
    figure.axes[0].set_ylim(bottom=0)
