"""Do the conditions differ? Tests of pairs, and of all of them together."""

from collections.abc import Sequence
from functools import partial

from matplotlib.artist import Artist

from mtevo_jax.report import plots
from mtevo_jax.report.comparisons import (
    AHEAD,
    MAX_FOR_ALL_PAIRS,
    Comparison,
    Sides,
    chosen_pairs,
    comparison_table,
    conclude,
    paired_differences,
)
from mtevo_jax.report.data import MAX_COMPARED, Measure, ReportData
from mtevo_jax.report.document import Cell, Plot, Section, Table, listed, p_cell, shown
from mtevo_jax.report.figures import ReportFigure, short_names
from mtevo_jax.report.statistics import LEVEL, friedman_test, unpaired_test
from mtevo_jax.report.verdicts import POWER

MAX_IN_A_LINE = 26  # letters of two names

SETTLING = (
    f"The replicates needed to settle a comparison are those that give it an {POWER:.0%} chance of "
    "a result, if the true difference and its spread are as measured here. Both are uncertain, so "
    "the number is a rough guide for a new study."
)


def differences_section(data: ReportData, measures: Sequence[Measure] = ()) -> Section:
    """Compare the conditions in pairs. By default the measures are the champions' scores."""
    section, measures = Section("Differences between conditions"), measures or data.reported
    if len(data.conditions) < 2:
        section.gaps.append("How conditions compare: there are runs of only one.")
    # Many conditions are each set against the first, which is a control only if they are paired.
    limit = MAX_COMPARED if data.world.shares_replicates else MAX_FOR_ALL_PAIRS
    if len(data.screened) <= limit or data.study.report.names_its_pairs:
        _add_pairs(section, data, measures)
    else:
        section.gaps.append(
            f"How any two conditions compare: of more than {limit}, no pair is tested unless "
            "report.control or report.contrasts names it."
        )
    _add_tests_of_all(section, data, measures)
    return section


def compare(
    section: Section, data: ReportData, measure: Measure, sides: Sides = AHEAD
) -> list[Comparison]:
    """Test the conditions that are scored alike, and add what is found to the section."""
    settings, groups = data.study.report, measure.groups(data.screened)
    pairs, label = chosen_pairs(settings, groups), measure.standing
    family = paired_differences(measure.scores, pairs)
    conclude(section, label, family, sides, measure.margin)
    if pairs and not family:
        section.gaps.append(f"On {label}, no two conditions have a replicate in common.")
    for first, *others in () if settings.names_its_pairs else groups:
        if len(others) >= MAX_FOR_ALL_PAIRS:
            section.gaps.append(
                f"How conditions other than {first} compare on {label}: of more than "
                f"{MAX_FOR_ALL_PAIRS}, each is tested against the first alone. report.control and "
                "report.contrasts choose other pairs."
            )
    scored = {name for group in groups for name in group}
    planned = [pair for pair in settings.planned_pairs([*data.screened]) if scored.issuperset(pair)]
    if apart := listed([" minus ".join(pair) for pair in planned if pair not in pairs]):
        section.gaps.append(
            f"The planned comparison of {apart} on {label}: they are not scored alike."
        )
    return family


def group_label(data: ReportData, names: Sequence[str]) -> str:
    return "all" if 2 < len(names) == len(data.screened) else listed(names)


def _add_pairs(section: Section, data: ReportData, measures: Sequence[Measure]) -> None:
    families = {measure.name: compare(section, data, measure) for measure in measures}
    if not any(families.values()):
        return
    by_name = {measure.name: measure for measure in measures}

    def more(name: str, c: Comparison) -> dict[str, Cell]:
        published = data.published_mean(by_name[name], c.first, c.second)
        return {"Role": by_name[name].role, "Paper's mean": published}

    sharing = ", which share their scenarios" if data.world.shares_replicates else ""
    section.blocks += [
        "The findings rest on the paired tests. They take one value a run, and compare runs of the "
        f"same replicate{sharing}. {SETTLING}",
        comparison_table("paired-tests", families, margin=measures[0].margin, more=more),
    ]
    if drawn := [(m, some) for m in measures if (some := _shown(data, families[m.name]))]:
        caption = (
            "Mean paired differences, with the intervals of the findings: 95%, widened by Holm's "
            "correction."
        )
        if any(comparison.obstacle for _, family in drawn for comparison in family):
            caption += " A ring has no interval, since too few replicates differ for a test."
        section.blocks.append(Plot("differences", caption, partial(_draw, data, drawn)))


def _shown(data: ReportData, family: list[Comparison]) -> list[Comparison]:
    found, names = [c for c in family if c.mean is not None], data.featured.conditions
    if not data.chosen and len(found) <= MAX_COMPARED:
        return found
    # Where all are set against one condition, that need not be among those shown.
    has_one_rival = len({comparison.second for comparison in found}) == 1
    return [c for c in found if c.first in names and (has_one_rival or c.second in names)]


def _add_tests_of_all(section: Section, data: ReportData, measures: Sequence[Measure]) -> None:
    is_paired, rows = data.world.shares_replicates, []
    method = "Friedman" if is_paired else "Kruskal-Wallis"
    for measure in measures:
        groups = measure.groups(data.screened)
        for names in (group for group in groups if len(group) > 2):
            scores = measure.scores[names]
            row: dict[str, Cell] = {"Measure": measure.name, "Conditions": group_label(data, names)}
            if is_paired:
                test, count = friedman_test(scores), len(scores.dropna())
                row |= {"Replicates": count, "Chi-squared": test.statistic}
                row["Kendall's W"] = test.statistic and test.statistic / (count * (len(names) - 1))
            else:
                test = unpaired_test([scores[[name]] for name in names])
                row["H"] = test.statistic
            rows.append(row | {"p": p_cell(test.p), "Not tested": test.why_not})
            if test.p is not None and len(groups) == 1 and len(names) > MAX_FOR_ALL_PAIRS:
                outcome = "the conditions differ"
                outcome = outcome if test.p < LEVEL else f"whether {outcome} is inconclusive"
                p = shown(p_cell(test.p))
                section.findings.append(f"On {measure.standing}, {outcome}: {method} p = {p}.")
    scope = ", on the replicates that all have" if is_paired else ""
    caption = f"The {method} test of whether any conditions differ{scope}."
    section.blocks.append(Table("friedman" if is_paired else "ranking", caption, rows))


def _draw(
    data: ReportData, drawn: list[tuple[Measure, list[Comparison]]], figure: ReportFigure
) -> None:
    every = [comparison for _, family in drawn for comparison in family]
    names = short_names([name for c in every for name in (c.first, c.second)], 36)
    rival = names[every[0].second] if len({c.second for c in every}) == 1 else None
    is_long = any(len(names[c.first] + names[c.second]) > MAX_IN_A_LINE for c in every)
    minus = "\nminus " if is_long else " minus "
    rows = [
        [names[c.first] if rival else names[c.first] + minus + names[c.second] for c in family]
        for _, family in drawn
    ]
    legend: dict[str, Artist] = {}
    panels = figure.row_panels(rows, 0.3 if data.paper else 0.2, sharex=True)
    for axes, (measure, family) in zip(panels, drawn, strict=True):
        plots.draw_comparisons(axes, family)
        axes.set_xlabel(f"Difference {f'from {rival} ' if rival else ''}in {measure.label}")
        if margin := plots.drawable(measure.margin or 0):
            legend["Margin of equivalence"] = axes.axvspan(
                -margin, margin, color="#e6e6e6", zorder=0
            )
        for row, c in enumerate(family):
            if (gap := data.published_mean(measure, c.first, c.second)) is not None:
                legend["The paper's difference"] = plots.draw_published(axes, row, gap)
    figure.legend_below([(mark, label) for label, mark in legend.items()])
