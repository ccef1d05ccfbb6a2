"""Do the conditions differ? Tests of all of them together, and of pairs."""

import dataclasses
from collections.abc import Sequence
from functools import partial

from matplotlib.figure import Figure

from mtevo_jax.report.comparisons import compare, paired_table
from mtevo_jax.report.data import MAX_COMPARED, ReportData
from mtevo_jax.report.document import Cell, Plot, Section, Table
from mtevo_jax.report.paired import MAX_FOR_ALL_PAIRS, Difference
from mtevo_jax.report.plots import draw_forest
from mtevo_jax.report.rank_tests import friedman_test, unpaired_test
from mtevo_jax.report.statistics import LEVEL, Estimate
from mtevo_jax.report.style import colour, legend_below, panels, short
from mtevo_jax.report.wording import listed, p_cell, shown


def comparisons_section(data: ReportData) -> Section:
    section, names = Section("Differences between conditions"), [c.name for c in data.screened]
    if len(data.conditions) < 2:
        section.gaps.append("How conditions compare: there are runs of only one.")
    groups = {measure: data.comparable(measure, names) for measure in data.reported}
    # Many conditions are each set against the first, which is a control only if they are paired.
    limit = MAX_COMPARED if data.shares_replicates else MAX_FOR_ALL_PAIRS
    if len(names) <= limit and any(len(one) > 1 for some in groups.values() for one in some):
        _add_pairs(section, data, groups)
    _add_tests_of_all(section, data, groups)
    return section


def published_gap(data: ReportData, measure: str, difference: Difference) -> float | None:
    first, second = (data.published_mean(c, measure) for c in (difference.first, difference.second))
    return None if first is None or second is None else first - second


def group_label(data: ReportData, names: Sequence[str]) -> str:
    return "all" if 2 < len(names) == len(data.screened) else listed(names)


def _add_pairs(section: Section, data: ReportData, groups: dict[str, list[list[str]]]) -> None:
    sharing = ", which share their scenarios" if data.shares_replicates else ""
    section.blocks.append(
        "The findings rest on the paired tests. They take one value a run, and compare runs of the "
        f"same replicate{sharing}."
    )
    differences = {
        measure: compare(section, data.label(measure), data.measure(measure), alike)
        for measure, alike in groups.items()
    }
    for table in paired_table(differences):
        gaps = [published_gap(data, m, d) for m, found in differences.items() for d in found]
        rows = [row | {"Paper's mean": gap} for row, gap in zip(table.rows, gaps, strict=True)]
        section.blocks.append(dataclasses.replace(table, rows=rows))
    with_means = {m: [d for d in found if d.mean is not None] for m, found in differences.items()}
    if most := max(map(len, with_means.values())):
        caption = "Mean paired differences, with 95% intervals before Holm's correction."
        draw = partial(_draw, data, with_means)
        section.blocks.append(Plot("differences", caption, draw, 1.1 + 0.3 * most))


def _add_tests_of_all(
    section: Section, data: ReportData, groups: dict[str, list[list[str]]]
) -> None:
    method, rows = "Friedman" if data.shares_replicates else "Kruskal-Wallis", []
    for measure, names in [(m, one) for m, some in groups.items() for one in some if len(one) > 2]:
        scores = data.measure(measure)[names]
        row: dict[str, Cell] = {"Measure": measure, "Conditions": group_label(data, names)}
        if data.shares_replicates:
            test, agreement = friedman_test(scores)
            row |= {"Replicates": len(scores.dropna()), "Chi-squared": test.statistic}
            row["Kendall's W"] = agreement
        else:
            test = unpaired_test([scores[[name]] for name in names])
            row["H"] = test.statistic
        rows.append(row | {"p": p_cell(test.p), "Not tested": test.why_not})
        if test.p is not None and len(groups[measure]) == 1 and len(names) > MAX_FOR_ALL_PAIRS:
            outcome = "the conditions differ"
            section.findings.append(
                f"On {data.label(measure)}, "
                f"{outcome if test.p < LEVEL else f'whether {outcome} is inconclusive'}: "
                f"{method} p = {shown(p_cell(test.p))}."
            )
    if rows:
        scope = ", on the replicates that all have" if data.shares_replicates else ""
        caption = f"The {method} test of whether any conditions differ{scope}."
        section.blocks.append(
            Table("friedman" if data.shares_replicates else "ranking", caption, rows)
        )


def _draw(data: ReportData, differences: dict[str, list[Difference]], figure: Figure) -> None:
    marks, drawn = [], {measure: found for measure, found in differences.items() if found}
    same_rows = len({tuple((d.first, d.second) for d in found) for found in drawn.values()}) == 1
    every = panels(figure, len(drawn), sharex=True, sharey=same_rows)
    for axes, (measure, found) in zip(every, drawn.items(), strict=True):
        labels = [f"{short(d.first, 18)} minus {short(d.second, 18)}" for d in found]
        means = [d.test.estimate() if d.test else Estimate(d.mean or 0.0) for d in found]
        draw_forest(axes, list(zip(labels, means, strict=True)), colour(0))
        axes.set_xlabel(f"Difference in {data.label(measure)}")
        for row, difference in enumerate(found):
            if (gap := published_gap(data, measure, difference)) is not None:
                marks += axes.plot(gap, row, "D", color="black", markersize=4)
    if marks:
        legend_below(figure, [(marks[0], "The paper's difference")])
