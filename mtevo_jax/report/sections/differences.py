"""Do the conditions differ? Tests of pairs, and of all of them together."""

from collections.abc import Sequence
from dataclasses import replace

from mtevo_jax.report import comparisons, plots
from mtevo_jax.report.comparisons import AHEAD, MAX_FOR_ALL_PAIRS, Family, Sides
from mtevo_jax.report.data import MAX_COMPARED, Measure, Measures, ReportData
from mtevo_jax.report.document import Row, Section, listed, p_cell, shown
from mtevo_jax.report.figures import ReportFigure, short_names
from mtevo_jax.report.statistics import INVALID, LEVEL, MAX_EXACT, friedman_test, unpaired_test
from mtevo_jax.report.verdicts import POWER

MAX_IN_A_LINE = 26  # letters of two names

SETTLING = (
    f"The replicates to settle a comparison give a new study an {POWER:.0%} chance of a verdict, "
    "if the difference and its spread are as measured here. That is only a rough guide."
)


def differences_section(data: ReportData, measures: Measures = ()) -> Section:
    """Compare the conditions in pairs. By default the measures are the champions' scores."""
    section, measures = Section("Differences between conditions"), measures or data.reported
    if len(data.conditions) < 2:
        section.gap("How conditions compare", "there are runs of only one")
    # Many conditions are each set against the first, which is a control only if they are paired.
    limit = MAX_COMPARED if data.world.shares_replicates else MAX_FOR_ALL_PAIRS
    if len(data.screened) <= limit or data.study.report.names_its_pairs:
        _add_pairs(section, data, measures)
    else:
        why = f"of more than {limit}, report.control or report.contrasts must name the pairs"
        section.gap("How any two conditions compare", why)
    _add_tests_of_all(section, data, measures)
    return section


def compare(section: Section, data: ReportData, measure: Measure, sides: Sides = AHEAD) -> Family:
    """Test the conditions that are scored alike, and add what is found to the section."""
    settings, groups = data.study.report, measure.groups(data.screened)
    pairs, label = comparisons.chosen_pairs(settings, groups), measure.standing
    family = comparisons.paired_differences(measure.scores, pairs, data.points)
    comparisons.conclude(section, label, family, sides, measure.margin)
    if pairs and not family:
        section.gaps.append(f"On {label}, no two conditions have a replicate in common.")
    for first, *others in groups:
        if len(others) >= MAX_FOR_ALL_PAIRS and not settings.names_its_pairs:
            why = f"of more than {MAX_FOR_ALL_PAIRS}, each is tested against the first alone"
            remedy = "report.control and report.contrasts choose other pairs"
            section.gap(f"How conditions other than {first} compare on {label}", f"{why}. {remedy}")
    scored = {name for group in groups for name in group}
    planned = [pair for pair in settings.planned_pairs([*data.screened]) if scored.issuperset(pair)]
    if apart := listed([" minus ".join(pair) for pair in planned if pair not in pairs]):
        section.gap(f"The planned {apart} on {label}", "they are not scored alike")
    return family


def group_label(data: ReportData, names: Sequence[str]) -> str:
    return "all" if 2 < len(names) == len(data.screened) else listed(names)


def _add_pairs(section: Section, data: ReportData, measures: Measures) -> None:
    families = {m.name: _annotated(data, m, compare(section, data, m)) for m in measures}
    if not any(families.values()):
        return
    lead = next((measure for measure in measures if measure.name == data.lead.name), measures[0])
    section.answer += comparisons.gist(lead.label, families[lead.name], margin=lead.margin)
    section.method = _method(data, measures)
    section.say(section.method, SETTLING)
    comparisons.comparison_table(section, "paired-tests", families, margin=lead.margin)
    if drawn := [(m, some) for m in measures if (some := _shown(data, families[m.name]))]:
        caption = "Mean paired differences, with 95% intervals after Holm's correction."
        if any(comparison.obstacle for _, family in drawn for comparison in family):
            caption += " A hollow mark has too few replicates for a test."
        section.plot("differences", caption, _draw, data, drawn)


def _annotated(data: ReportData, measure: Measure, family: Family) -> Family:
    published = ((c, data.published_mean(measure, c.first, c.second)) for c in family)
    return [replace(c, more={"Role": measure.role, "Paper's mean": mean}) for c, mean in published]


def _method(data: ReportData, measures: Measures) -> str:
    settings = data.study.report
    planned = [f"{first} minus {second}" for first, second in settings.contrasts]
    if settings.control:
        planned.append(f"each condition minus the control, {settings.control}")
    text = (
        "Conditions that were scored alike were compared by two-sided permutation tests of the "
        f"mean difference, paired by replicate (exact up to {MAX_EXACT} pairs, and with "
        f"{2**MAX_EXACT:,} random sign flips for more), at the level 0.05 with Holm's correction "
        "within each measure. Their intervals invert those tests."
    )
    if any((measure.scores == INVALID).any(axis=None) for measure in measures):
        text += " A run with no valid score ranked last, and the sign test was then used."
    return f"{text} The comparisons were {listed(planned)}." if planned else text


def _shown(data: ReportData, family: Family) -> Family:
    found, names = [c for c in family if c.mean is not None], data.featured.conditions
    if not data.chosen and len(found) <= MAX_COMPARED:
        return found
    # Where all are set against one condition, that need not be among those shown.
    has_one_rival = len({comparison.second for comparison in found}) == 1
    return [c for c in found if c.first in names and (has_one_rival or c.second in names)]


def _add_tests_of_all(section: Section, data: ReportData, measures: Measures) -> None:
    is_paired, rows = data.world.shares_replicates, []
    method = "Friedman" if is_paired else "Kruskal-Wallis"
    for measure in measures:
        groups = measure.groups(data.screened)
        for names in (group for group in groups if len(group) > 2):
            scores = measure.scores[names]
            row: Row = {"Measure": measure.name, "Conditions": group_label(data, names)}
            if is_paired:
                test, count = friedman_test(scores), len(scores.dropna())
                row |= {"Replicates": count, "Chi-squared": test.statistic}
                row["Kendall's W"] = test.statistic and test.statistic / (count * (len(names) - 1))
            else:
                test = unpaired_test([scores[[name]] for name in names])
                row["H"] = test.statistic
            rows.append(row | {"p": p_cell(test.p), "Not tested": test.why_not})
            if test.p is not None and len(groups) == 1 and len(names) > MAX_FOR_ALL_PAIRS:
                outcome = "differ" if test.p < LEVEL else "are not shown to differ"
                text = f"On {measure.standing}, the conditions {outcome}: {method} p ="
                section.findings.append(f"{text} {shown(p_cell(test.p))}.")
    if rows:
        section.method += f" The {method} test asked whether any conditions differ."
    scope = ", on the replicates that all have" if is_paired else ""
    caption = f"The {method} test of whether any conditions differ{scope}."
    section.table("friedman" if is_paired else "ranking", caption, rows)


def _draw(
    data: ReportData,
    drawn: list[tuple[Measure, list[comparisons.Comparison]]],
    figure: ReportFigure,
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
    panels = figure.row_panels(rows, 0.3 if data.paper else 0.2, sharex=True)
    for axes, (measure, family) in zip(panels, drawn, strict=True):
        plots.draw_comparisons(axes, family)
        axes.set_xlabel(f"Difference {f'from {rival} ' if rival else ''}in {measure.label}")
        if margin := plots.drawable(measure.margin or 0):
            band = axes.axvspan(-margin, margin, color="#e6e6e6", zorder=0)
            figure.key["Margin of equivalence"] = band
        for row, c in enumerate(family):
            if (gap := data.published_mean(measure, c.first, c.second)) is not None:
                figure.key["The paper's difference"] = plots.draw_published(axes, row, gap)
