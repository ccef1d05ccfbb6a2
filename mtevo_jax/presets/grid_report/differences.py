"""Do the conditions differ? The paper's tests, and beside them tests that respect the pairing."""

from functools import partial

from matplotlib.figure import Figure

from mtevo_jax.presets.grid_report import paper
from mtevo_jax.presets.grid_report.evidence import MEASURES, MOST_COMPARED, Evidence
from mtevo_jax.report.comparisons import describe_differences, describe_gaps, difference_row
from mtevo_jax.report.document import Cell, Plot, Section, Table
from mtevo_jax.report.plots import draw_forest
from mtevo_jax.report.statistics import (
    Difference,
    friedman_test,
    paired_differences,
    pairs_to_compare,
    unpaired_test,
)
from mtevo_jax.report.style import colour, legend_below, panels, short
from mtevo_jax.report.wording import p_cell


def differences_section(evidence: Evidence) -> Section:
    section = Section("Differences between conditions")
    if len(evidence.conditions) < 2:
        section.gaps.append("How conditions compare: there are runs of only one.")
        return section
    caption = "Friedman's test of all conditions, on the replicates that all have."
    friedman = [_friedman_row(evidence, m) for m in MEASURES if len(evidence.conditions) > 2]
    if len(evidence.conditions) > MOST_COMPARED:
        section.blocks.append(Table("friedman", caption, friedman))
        return section

    section.blocks.append(
        "The findings rest on the paired tests. They take one value a run, its training quality or "
        "the mean of its validation scores, and compare runs of the same replicate, which share "
        "their scenarios when their arena settings are the same. Holm's correction covers the "
        "comparisons of one measure. The intervals are Student's, and are not corrected. "
        "Rank-biserial r runs from -1, where the first condition always loses, to 1."
    )
    differences = {measure: paired_differences(evidence.measure(measure)) for measure in MEASURES}
    for measure, found in differences.items():
        if evidence.on_one_scale:
            section.findings += describe_differences(found, f"{measure} quality")
        section.gaps += describe_gaps(found, f"{measure} quality")
    rows = [
        {
            "Measure": measure,
            **difference_row(d),
            "Paper's mean": published_gap(evidence, measure, d),
        }
        for measure, found in differences.items()
        for d in found
    ]
    if rows:
        height = 1.1 + 0.3 * max(map(len, differences.values()))
        section.blocks += [
            Table("paired-tests", "Wilcoxon's signed-rank tests, two-sided.", rows),
            Plot(
                "differences",
                "Mean paired differences, with 95% intervals.",
                partial(_draw, evidence, differences),
                height,
            ),
        ]
    else:
        section.gaps.append("How conditions compare: no two have a replicate in common.")
    if friedman:
        section.blocks.append(Table("friedman", caption, friedman))

    who = "The paper seems to pool" if evidence.has_paper else "The unpaired tests below pool"
    section.blocks += [
        f"{who} a run's three validation scores as if they were independent. They come from one "
        "network, so such p-values tend to be too small. They are given for comparison only.",
        Table(
            "pooled-tests", "Unpaired tests on pooled scores, uncorrected.", _pooled_rows(evidence)
        ),
    ]
    return section


def published_gap(evidence: Evidence, measure: str, difference: Difference) -> float | None:
    first, second = (
        paper.mean_of(c, MEASURES[measure]) for c in (difference.first, difference.second)
    )
    return first - second if evidence.has_paper and first and second else None


def _friedman_row(evidence: Evidence, measure: str) -> dict[str, Cell]:
    scores = evidence.measure(measure)
    test, agreement = friedman_test(scores)
    return {
        "Measure": measure,
        "Replicates": len(scores.dropna()),
        "Chi-squared": test.statistic,
        "Kendall's W": agreement,
        "p": p_cell(test.p),
        "Not tested": test.why_not,
    }


def _pooled_rows(evidence: Evidence) -> list[dict[str, Cell]]:
    names = list(evidence.by_condition)
    groups = [tuple(names)] * (len(names) > 2) + pairs_to_compare(names)
    rows: list[dict[str, Cell]] = []
    for measure, columns in MEASURES.items():
        for group in groups:
            test = unpaired_test([evidence.by_condition[name][columns] for name in group])
            published = paper.TESTS.get((measure, frozenset(group))) if evidence.has_paper else None
            rows.append(
                {
                    "Measure": measure,
                    "Test": "Wilcoxon rank-sum" if len(group) == 2 else "Kruskal-Wallis",
                    "Conditions": " and ".join(group) if len(group) == 2 else "all",
                    "U or H": test.statistic,
                    "p": p_cell(test.p),
                    "Paper's p": published,
                    "Not tested": test.why_not,
                }
            )
    return rows


def _draw(evidence: Evidence, differences: dict[str, list[Difference]], figure: Figure) -> None:
    marks, shown = [], {measure: found for measure, found in differences.items() if found}
    same_rows = len({tuple((d.first, d.second) for d in found) for found in shown.values()}) == 1
    every = panels(figure, len(shown), sharex=True, sharey=same_rows)
    for axes, (measure, found) in zip(every, shown.items(), strict=True):
        labels = [f"{short(d.first, 18)} less {short(d.second, 18)}" for d in found]
        draw_forest(axes, list(zip(labels, (d.mean for d in found), strict=True)), colour(0))
        axes.set_xlabel(f"Difference in {measure} quality")
        for row, difference in enumerate(found):
            if (gap := published_gap(evidence, measure, difference)) is not None:
                marks += axes.plot(gap, row, "D", color="black", markersize=4)
    if marks:
        legend_below(figure, [(marks[0], "The paper's difference")])
