"""Held-out scores along the run, beside training: do they fall as training goes on?"""

from functools import partial

import pandas as pd

from mtevo_jax.core.formatting import counted
from mtevo_jax.report.along import MAX_EARLIER, Along, read_along
from mtevo_jax.report.comparisons import (
    PAIRED_CAPTION,
    describe_size,
    paired_cells,
    to_settle,
    why_undecidable,
)
from mtevo_jax.report.data import ReportData
from mtevo_jax.report.document import Cell, Plot, Section, Table
from mtevo_jax.report.figure import ReportFigure
from mtevo_jax.report.labels import short, short_names
from mtevo_jax.report.numbers import formatted
from mtevo_jax.report.paired import Difference, paired_differences
from mtevo_jax.report.plots import count_generations, drawable
from mtevo_jax.report.scores import valid, valid_means
from mtevo_jax.report.statistics import mean_bounds
from mtevo_jax.report.style import GREY, colour
from mtevo_jax.report.wording import capitalised, listed

OVERFITTING_METHOD = (
    f"To test for overfitting, the end of the last stage is set against up to {MAX_EARLIER} "
    "earlier generations, paired by run. They are spread on a logarithmic scale over the first "
    "half of the stage, and not picked by their scores; Holm's correction covers them all."
)

# By condition, then by the earlier generation: the end minus that.
Changes = dict[str, dict[int, Difference]]


def overfitting_section(data: ReportData) -> Section:
    section, data = Section("Along the run"), data.featured
    stages: list[Along] = []
    for condition in (c for c in data.conditions if c.common.validate_every):
        found, lost = read_along(data, condition, data.reported)
        stages += found
        if lost:
            section.gaps.append(
                f"How {counted(lost, 'run')} of {condition.name} scored along the way: the file "
                "is missing or damaged."
            )
    if not stages:
        return section

    caption = (
        "The mean scores of the champion so far, with 95% intervals, on a logarithmic axis. In any "
        "stage, it is scored on the same tests as at the end of the run."
    )
    if any(one.condition.stages[one.stage].cycle for one in stages):
        caption += (
            " A cycle is drawn only where it is at the same place in its turns as at its end."
        )
    section.blocks += [
        Plot("along", caption, partial(_draw, data, stages)),
        Table("along", "The means in that figure.", [r for one in stages for r in _rows(one)]),
    ]
    _add_tests(section, data, {one.condition.name: one for one in stages if one.is_last})
    return section


def _rows(along: Along) -> list[dict[str, Cell]]:
    means = {f"Mean {m}": valid_means(table) for m, table in along.scores.items()}
    return [
        {"Condition": along.condition.name, "Stage": along.stage, "Generation": generation}
        | {heading: float(values[generation]) for heading, values in means.items()}
        for generation in along.generations
    ]


def _add_tests(section: Section, data: ReportData, last: dict[str, Along]) -> None:
    validated = [c.name for c in data.conditions if c.common.validate_every]
    if untested := [name for name in validated if name not in last or not last[name].earlier]:
        section.gaps.append(
            f"Whether there is overfitting in {listed(untested)}: there are no scores from within "
            "the last stage to set against its end. Lower validate_every; for a cycle, make it a "
            "multiple of the length of all its turns."
        )
    changes = {measure: _changes(last, measure) for measure in data.reported}
    rows: list[dict[str, Cell]] = [
        {"Measure": measure, "Condition": name, "End minus generation": n, **paired_cells(change)}
        for measure, found in changes.items()
        for name, some in found.items()
        for n, change in some.items()
    ]
    if not rows:
        return
    section.blocks += [OVERFITTING_METHOD, Table("overfitting", PAIRED_CAPTION, rows)]
    for measure in (one for one in data.reported if one != data.criterion):
        for name, some in changes[measure].items():
            if tested := {n: change for n, change in some.items() if change.could_be_significant}:
                training = changes.get(data.criterion, {}).get(name, {})
                section.findings.append(_finding(data, measure, last[name], tested, training))
            else:
                reason = why_undecidable(next(iter(some.values())))
                section.gaps.append(f"Whether {data.label(measure)} falls along a run: {reason}.")


def _changes(last: dict[str, Along], measure: str) -> Changes:
    columns, pairs = {}, {}
    for name, along in last.items():
        if (table := along.scores.get(measure)) is not None:
            end = f"the end of {name}"
            columns[end] = table[along.generations[-1]]
            for generation in along.earlier:
                columns[earlier := f"generation {generation} of {name}"] = table[generation]
                pairs[end, earlier] = name, generation
    changes: Changes = {}
    for change in paired_differences(pd.DataFrame(columns), pairs):
        name, generation = pairs[change.first, change.second]
        changes.setdefault(name, {})[generation] = change
    return changes


def _finding(
    data: ReportData,
    measure: str,
    along: Along,
    changes: dict[int, Difference],
    training: dict[int, Difference],
) -> str:
    """It tells of the largest fall that is shown, or else of the change that is nearest to one."""
    generation = min(changes, key=lambda n: (changes[n].direction, changes[n].mean or 0.0))
    change, name, label = changes[generation], along.condition.name, data.standing(measure)
    stage = " of the last stage" if along.stage else ""
    span = f"from generation {generation:,}{stage} to the end"
    size = describe_size(change)
    if change.mean is not None:
        means = valid_means(along.scores[measure])[[generation, along.generations[-1]]].tolist()
        size = "it goes from {} to {}, and {}".format(*formatted(means), size)
    if change.direction > 0:
        return f"In {name}, {label} still rises {span}: {size}."
    if change.direction == 0:
        return (
            f"In {name}, whether {label} changes {span} is inconclusive: {size}.{to_settle(change)}"
        )
    if generation in training and training[generation].direction > 0:
        return (
            f"The runs of {name} overfit. {capitalised(span)}, {data.label(data.criterion)} rises "
            f"while {label} falls: {size}."
        )
    return f"In {name}, {label} falls {span}: {size}."


def _draw(data: ReportData, stages: list[Along], figure: ReportFigure) -> None:
    every = figure.panels(len(stages), height=1.4, min_width=1.7, sharey=True)
    labels, legend = short_names([one.condition.name for one in stages]), {}
    for axes, along in zip(every, stages, strict=True):
        for measure, table in along.scores.items():
            place = data.informative.index(measure)
            shade, style = (colour(place - 1), "-") if place else (GREY, "--")
            means, lows, highs = mean_bounds(drawable(valid(one)) for _, one in table.items())
            axes.fill_between(table.columns, lows, highs, color=shade, alpha=0.18, linewidth=0)
            (legend[measure],) = axes.plot(
                table.columns, means, style, color=shade, marker=".", markersize=3
            )
        title, course = labels[along.condition.name], along.condition.stages
        if len(course) > 1:
            title += f"\nin its stage {short(course[along.stage].label, 24)}"
        axes.set_title(title)
        count_generations(
            axes, min(along.condition.common.validate_every, along.generations[-1] or 1)
        )
    figure.label_left(capitalised(data.unit))
    figure.legend_below([(line, data.label(measure)) for measure, line in legend.items()])
