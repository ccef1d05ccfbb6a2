"""Do the conditions differ? Tests of all of them together, and of pairs."""

import dataclasses
from collections.abc import Sequence
from functools import partial

from matplotlib.artist import Artist

from mtevo_jax.report.comparisons import SETTLING, chosen_pairs, compare, paired_table
from mtevo_jax.report.data import MAX_COMPARED, ReportData
from mtevo_jax.report.document import Cell, Plot, Section, Table
from mtevo_jax.report.figure import ReportFigure
from mtevo_jax.report.labels import short_names
from mtevo_jax.report.paired import MAX_FOR_ALL_PAIRS, Difference
from mtevo_jax.report.plots import draw_estimates, draw_published, drawable
from mtevo_jax.report.rank_tests import friedman_test, unpaired_test
from mtevo_jax.report.statistics import LEVEL, Estimate
from mtevo_jax.report.style import colour
from mtevo_jax.report.wording import listed, p_cell, shown
from mtevo_jax.study.report_settings import more_measures_of

MAX_IN_A_LINE = 26  # letters of two names


def comparisons_section(data: ReportData) -> Section:
    section, names = Section("Differences between conditions"), [c.name for c in data.screened]
    if len(data.conditions) < 2:
        section.gaps.append("How conditions compare: there are runs of only one.")
    groups = {measure: data.comparable(measure, names) for measure in data.reported}
    # Many conditions are each set against the first, which is a control only if they are paired.
    limit = MAX_COMPARED if data.shares_replicates else MAX_FOR_ALL_PAIRS
    is_due = len(names) <= limit or data.settings.names_its_pairs
    if is_due and any(chosen_pairs(data.settings, alike) for alike in groups.values()):
        _add_pairs(section, data, groups)
    elif not is_due:
        section.gaps.append(
            f"How any two conditions compare: of more than {limit}, no pair is tested unless "
            "report.control or report.contrasts names it."
        )
    section.gaps += _unanswered(data, groups)
    _add_tests_of_all(section, data, groups)
    return section


def published_gap(data: ReportData, measure: str, difference: Difference) -> float | None:
    first, second = (data.published_mean(c, measure) for c in (difference.first, difference.second))
    return None if first is None or second is None else first - second


def group_label(data: ReportData, names: Sequence[str]) -> str:
    return "all" if 2 < len(names) == len(data.screened) else listed(names)


def _unanswered(data: ReportData, groups: dict[str, list[list[str]]]) -> list[str]:
    """Why any of the study's own questions has no test."""
    settings, gaps = data.settings, []
    measures = [*data.reported, *more_measures_of(data.conditions)]
    if settings.primary and settings.primary not in measures:
        gaps.append(
            f"Anything on the primary measure: these runs have no {settings.primary} score."
        )
    planned = settings.planned_pairs([condition.name for condition in data.screened])
    named = dict.fromkeys(name for pair in planned for name in pair)
    if absent := [name for name in named if name not in data.by_condition]:
        gaps.append(f"The planned comparisons with {listed(absent)}: the folder has no such runs.")
    for measure, alike in groups.items():
        tested = set(chosen_pairs(settings, alike))
        if apart := [
            f"{first} minus {second}"
            for first, second in planned
            if (first, second) not in tested and first not in absent and second not in absent
        ]:
            gaps.append(
                f"The planned comparison of {listed(apart)} on {data.standing(measure)}: those "
                "conditions are not scored alike."
            )
    return gaps


def _add_pairs(section: Section, data: ReportData, groups: dict[str, list[list[str]]]) -> None:
    settings = data.settings
    sharing = ", which share their scenarios" if data.shares_replicates else ""
    section.blocks.append(
        "The findings rest on the paired tests. They take one value a run, and compare runs of the "
        f"same replicate{sharing}. {SETTLING}"
    )
    differences = {
        measure: compare(section, data.standing(measure), data.measure(measure), alike, settings)
        for measure, alike in groups.items()
    }
    for table in paired_table("paired-tests", differences, settings.margin):
        extras: list[dict[str, Cell]] = [
            {"Role": data.role(measure), "Paper's mean": published_gap(data, measure, difference)}
            for measure, found in differences.items()
            for difference in found
        ]
        rows = [row | extra for row, extra in zip(table.rows, extras, strict=True)]
        section.blocks.append(dataclasses.replace(table, rows=rows))
    if drawn := {m: some for m, found in differences.items() if (some := _shown(data, found))}:
        caption = (
            "Mean paired differences, with the intervals of the findings: 95%, widened by Holm's "
            "correction."
        )
        if not all(d.could_be_significant for found in drawn.values() for d in found):
            caption += " A ring has no interval, since too few replicates differ for a test."
        section.blocks.append(Plot("differences", caption, partial(_draw, data, drawn)))


def _shown(data: ReportData, differences: list[Difference]) -> list[Difference]:
    found = [difference for difference in differences if difference.mean is not None]
    if not data.chosen and len(found) <= MAX_COMPARED:
        return found
    names = data.featured.by_condition
    # Where all are set against one condition, that need not be among those shown.
    has_one_rival = len({difference.second for difference in found}) == 1
    return [d for d in found if d.first in names and (has_one_rival or d.second in names)]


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
                f"On {data.standing(measure)}, "
                f"{outcome if test.p < LEVEL else f'whether {outcome} is inconclusive'}: "
                f"{method} p = {shown(p_cell(test.p))}."
            )
    if rows:
        scope = ", on the replicates that all have" if data.shares_replicates else ""
        caption = f"The {method} test of whether any conditions differ{scope}."
        section.blocks.append(
            Table("friedman" if data.shares_replicates else "ranking", caption, rows)
        )


def _draw(data: ReportData, drawn: dict[str, list[Difference]], figure: ReportFigure) -> None:
    every = [difference for found in drawn.values() for difference in found]
    names = short_names([name for d in every for name in (d.first, d.second)], 36)
    rival = names[every[0].second] if len({d.second for d in every}) == 1 else None
    is_long = any(len(names[d.first] + names[d.second]) > MAX_IN_A_LINE for d in every)
    minus = "\nminus " if is_long else " minus "
    rows = [
        [names[d.first] if rival else names[d.first] + minus + names[d.second] for d in found]
        for found in drawn.values()
    ]
    legend: dict[str, Artist] = {}
    margin = data.settings.margin
    panels = figure.row_panels(rows, 0.3 if data.paper else 0.2, sharex=True)
    for axes, (measure, found) in zip(panels, drawn.items(), strict=True):
        draw_estimates(axes, list(map(_estimate, found)), colour(0))
        axes.set_xlabel(f"Difference {f'from {rival} ' if rival else ''}in {data.label(measure)}")
        if margin is not None:
            band = axes.axvspan(-drawable(margin), drawable(margin), color="#e6e6e6", zorder=0)
            legend["Margin of equivalence"] = band
        for row, difference in enumerate(found):
            if (gap := published_gap(data, measure, difference)) is not None:
                legend["The paper's difference"] = draw_published(axes, row, gap)
    figure.legend_below([(mark, label) for label, mark in legend.items()])


def _estimate(difference: Difference) -> Estimate:
    if difference.estimate and difference.could_be_significant:
        return difference.estimate
    return Estimate(difference.mean or 0.0)
