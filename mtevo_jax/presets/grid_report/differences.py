"""Do the conditions differ? The paper's tests, and beside them tests that respect the pairing."""

import dataclasses
from collections.abc import Sequence
from functools import partial

import pandas as pd
from matplotlib.figure import Figure

from mtevo_jax.presets.grid_report import paper
from mtevo_jax.presets.grid_report.evidence import MAX_COMPARED, MEASURES, Evidence
from mtevo_jax.presets.score_findings import add_comparisons
from mtevo_jax.report.comparisons import paired_table
from mtevo_jax.report.document import Cell, Plot, Section, Table
from mtevo_jax.report.paired import Difference, pairs_to_compare
from mtevo_jax.report.plots import draw_forest
from mtevo_jax.report.rank_tests import friedman_test, unpaired_test
from mtevo_jax.report.statistics import Estimate
from mtevo_jax.report.style import colour, legend_below, panels, short
from mtevo_jax.report.wording import listed, p_cell


def differences_section(evidence: Evidence) -> Section:
    section, names = Section("Differences between conditions"), list(evidence.by_condition)
    if len(names) < 2:
        section.gaps.append("How conditions compare: there are runs of only one.")
        return section
    groups = [(m, group) for m in MEASURES for group in evidence.comparable(m, names)]
    caption = "Friedman's test of whether any conditions differ, on the replicates that all have."
    rows = [_friedman_row(evidence, measure, group) for measure, group in groups if len(group) > 2]
    friedman = [Table("friedman", caption, rows)] if rows else []
    if len(names) > MAX_COMPARED or all(len(group) == 1 for _, group in groups):
        section.blocks += friedman
        return section

    section.blocks.append(
        "The findings rest on the paired tests. They take one value a run, its training quality or "
        "the mean of its validation scores, and compare runs of the same replicate, which share "
        "their scenarios."
    )
    differences = {
        measure: add_comparisons(section, evidence, measure, f"{measure} quality", names)
        for measure in MEASURES
    }
    for table in paired_table(differences):
        gaps = [published_gap(evidence, m, d) for m, found in differences.items() for d in found]
        rows = [row | {"Paper's mean": gap} for row, gap in zip(table.rows, gaps, strict=True)]
        section.blocks.append(dataclasses.replace(table, rows=rows))
    with_means = {m: [d for d in found if d.mean is not None] for m, found in differences.items()}
    if most := max(map(len, with_means.values())):
        caption = "Mean paired differences, with 95% intervals before Holm's correction."
        draw = partial(_draw, evidence, with_means)
        section.blocks.append(Plot("differences", caption, draw, 1.1 + 0.3 * most))

    who = "The paper seems to pool" if evidence.has_paper else "The unpaired tests below pool"
    pooled = [row for measure, group in groups for row in _pooled_rows(evidence, measure, group)]
    section.blocks += [
        *friedman,
        f"{who} a run's three validation scores as if they were independent. They come from one "
        "network, so such p-values tend to be too small. They are given for comparison only.",
        Table("pooled-tests", "Unpaired tests on pooled scores, uncorrected.", pooled),
    ]
    return section


def published_gap(evidence: Evidence, measure: str, difference: Difference) -> float | None:
    first, second = (
        paper.mean_of(c, MEASURES[measure]) for c in (difference.first, difference.second)
    )
    return first - second if evidence.has_paper and first and second else None


def _label(evidence: Evidence, names: Sequence[str]) -> str:
    return "all" if 2 < len(names) == len(evidence.conditions) else listed(names)


def _friedman_row(evidence: Evidence, measure: str, names: list[str]) -> dict[str, Cell]:
    scores = evidence.measure(measure)[names]
    test, agreement = friedman_test(scores)
    return {
        "Measure": measure,
        "Conditions": _label(evidence, names),
        "Replicates": len(scores.dropna()),
        "Chi-squared": test.statistic,
        "Kendall's W": agreement,
        "p": p_cell(test.p),
        "Not tested": test.why_not,
    }


def _pooled_rows(evidence: Evidence, measure: str, names: list[str]) -> list[dict[str, Cell]]:
    by_set = [evidence.scores_of([column]) for column in MEASURES[measure]]
    scores = {name: pd.concat([table[name] for table in by_set], axis=1) for name in names}
    rows: list[dict[str, Cell]] = []
    for group in ([tuple(names)] if len(names) > 2 else []) + pairs_to_compare(names):
        test = unpaired_test([scores[name] for name in group])
        published = paper.TESTS.get((measure, frozenset(group))) if evidence.has_paper else None
        rows.append(
            {
                "Measure": measure,
                "Test": "Wilcoxon rank-sum" if len(group) == 2 else "Kruskal-Wallis",
                "Conditions": _label(evidence, group),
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
        labels = [f"{short(d.first, 18)} minus {short(d.second, 18)}" for d in found]
        means = [d.test.estimate() if d.test else Estimate(d.mean or 0.0) for d in found]
        draw_forest(axes, list(zip(labels, means, strict=True)), colour(0))
        axes.set_xlabel(f"Difference in {measure} quality")
        for row, difference in enumerate(found):
            if (gap := published_gap(evidence, measure, difference)) is not None:
                marks += axes.plot(gap, row, "D", color="black", markersize=4)
    if marks:
        legend_below(figure, [(marks[0], "The paper's difference")])
