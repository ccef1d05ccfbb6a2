"""How many runs reached the goal, and how soon."""

import math
from functools import partial

import numpy as np
import pandas as pd

from mtevo_jax.core.formatting import counted
from mtevo_jax.report.comparisons import (
    MARGIN_OUTCOMES,
    MAX_SENTENCES,
    chosen_pairs,
    compare,
    paired_table,
)
from mtevo_jax.report.document import Cell, Plot, Section, Table
from mtevo_jax.report.figure import ReportFigure
from mtevo_jax.report.labels import short, short_names
from mtevo_jax.report.plots import UNIT_AXIS, count_evaluations
from mtevo_jax.report.shares import share_difference
from mtevo_jax.report.statistics import corrected, mean_estimate
from mtevo_jax.report.verdicts import Claim, direction, judge
from mtevo_jax.report.wording import (
    MAX_LISTED,
    inference_cells,
    interval_cells,
    listed,
    with_interval,
    with_test,
)
from mtevo_jax.worlds.maze.report.data import MazeData
from mtevo_jax.worlds.maze.report.times import (
    capped_times,
    horizon,
    median_time,
    share_solved,
    solved_counts,
    solving_curve,
)

METHOD = (
    "A run was solved if its champion came within 5 of the goal. Shares have Clopper and Pearson's "
    "intervals, and their differences Newcombe's combination of those. The time to solve counts "
    "evaluations up to the end of that generation. Runs that were never solved are censored: "
    "medians are Kaplan and Meier's, and means are restricted, with every time capped at the "
    "fewest evaluations after which a run ended unsolved."
)
TIME = "the evaluations needed to solve it"


def solving_section(data: MazeData) -> Section:
    section = Section("Solving the maze", leads=data.settings.primary in (None, "solved"))
    names = [name for name in data.tabled if data.rules(data.condition(name)).has_a_goal]
    if not names:
        return section
    section.method = METHOD
    if len(names) <= MAX_LISTED:
        section.findings += [_describe(data, name) for name in names]
    else:
        counts = sorted((share_solved(data.by_condition[name]).value, name) for name in names)
        section.findings.append(
            f"The share of runs that were solved ranges from {counts[0][0]:.2f} for {counts[0][1]} "
            f"to {counts[-1][0]:.2f} for {counts[-1][1]}."
        )
    caption = "The share of runs solved, with its 95% interval, and the evaluations that they took."
    section.blocks += [
        METHOD,
        Table("solved", caption + data.note("solved"), [_row(data, name) for name in names]),
    ]
    if shown := [name for name in data.featured.by_condition if name in names]:
        caption = (
            "The share of runs solved by each number of evaluations, on a logarithmic axis. A tick "
            "marks runs that ended unsolved."
        )
        section.blocks.append(Plot("solved", caption, partial(_draw, data.featured, shown)))
    groups = data.comparable(data.criterion, names)
    _compare_shares(section, data, groups)
    _compare_times(section, data, groups)
    return section


def _describe(data: MazeData, name: str) -> str:
    runs = data.by_condition[name]
    (solved, count), median = solved_counts(runs), median_time(runs)
    share = with_interval(share_solved(runs))
    text = f"In {name}, {solved} of {counted(count, 'run')} solved the maze, a share of {share}."
    return text if median is None else f"{text} Half had by {median:,.0f} evaluations."


def _row(data: MazeData, name: str) -> dict[str, Cell]:
    runs = data.by_condition[name]
    (solved, count), share, median = solved_counts(runs), share_solved(runs), median_time(runs)
    mean, cap = mean_estimate(capped_times(runs)[name]), horizon(runs)
    return {
        "Condition": name,
        "Runs": count,
        "Solved": solved,
        "Share": share.value,
        **interval_cells(share),
        "Median evaluations": f"> {runs.evaluations.max():.0f}"
        if median is None
        else round(median),
        "Mean evaluations": round(mean.value),
        "Mean from": None if mean.low is None else round(mean.low),
        "Mean to": None if mean.high is None else round(mean.high),
        "Capped at": round(cap) if math.isfinite(cap) else None,
    }


def _compare_shares(section: Section, data: MazeData, groups: list[list[str]]) -> None:
    tests = {
        pair: share_difference(*(solved_counts(data.by_condition[name]) for name in pair))
        for pair in chosen_pairs(data.settings, groups)
    }
    estimates = corrected(tests)
    margin = data.margin_of("solved")
    outcomes = {
        pair: MARGIN_OUTCOMES[judge(Claim.within(margin), estimate)] if margin else None
        for pair, estimate in estimates.items()
    }
    sides = {1: "solves it more often than", -1: "solves it less often than"}
    for first, second in sorted(tests, key=lambda pair: tests[pair].p)[:MAX_SENTENCES]:
        estimate = estimates[first, second]
        if side := sides.get(direction(estimate)):
            opening = f"{first} {side} {second}"
        else:
            opening = f"Whether {first} solves it more or less often than {second} is inconclusive"
        finding = f"{opening}: the shares differ by {with_test(estimate)}."
        if outcome := outcomes[first, second]:
            finding += f" Against the margin of \N{PLUS-MINUS SIGN}{margin:g}: {outcome}."
        section.findings.append(finding)
    rows: list[dict[str, Cell]] = [
        {
            "Difference": " minus ".join(pair),
            "Share": test.value,
            **inference_cells(test, estimates[pair]),
            "Against the margin": outcomes[pair],
        }
        for pair, test in tests.items()
    ]
    if rows:
        caption = "Differences in the share of runs solved, between conditions in the same maze."
        section.blocks.append(Table("solved-tests", caption, rows))


def _compare_times(section: Section, data: MazeData, groups: list[list[str]]) -> None:
    """All the conditions in one maze have the same cap, so that a larger budget is no handicap."""
    rivals = [data.of(names).runs for names in groups if len(names) > 1]
    if not rivals:
        return
    times = pd.concat(map(capped_times, rivals), axis="columns")
    questions = data.settings.model_copy(update={"margin": None})
    groups = [names for names in groups if len(names) > 1]
    differences = compare(section, TIME, times, groups, questions, ("slower than", "faster than"))
    section.blocks += paired_table("time-tests", {"evaluations to solve": differences})
    caps = sorted({cap for cap in map(horizon, rivals) if math.isfinite(cap)})
    if caps and any(difference.could_be_significant for difference in differences):
        amounts = listed([f"{cap:,.0f}" for cap in caps])
        section.findings.append(
            f"In those comparisons a run that never solved it counts as {amounts} evaluations, so "
            "a difference may be larger than is shown."
        )


def _draw(data: MazeData, names: list[str], figure: ReportFigure) -> None:
    groups = data.comparable(data.criterion, names) or [names]
    every = figure.panels(len(groups), height=1.7, min_width=1.9, sharex=True, sharey=True)
    labels, legend = short_names(names), []
    least = min(data.by_condition[name].evaluations.min() for name in names)
    for axes, group in zip(every, groups, strict=True):
        for name in group:
            runs, shade = data.by_condition[name], data.colour_of(name)
            times, shares = solving_curve(runs)
            (line,) = axes.step([least / 2, *times], [0, *shares], where="post", color=shade)
            is_censored = np.isin(times, runs.evaluations[runs.solved == 0])
            axes.plot(times[is_censored], shares[is_censored], "|", color=shade, markersize=7)
            legend.append((line, labels[name]))
        maze = data.rules(data.condition(group[0])).maze
        axes.set(title=short(maze.name), ylim=UNIT_AXIS)
        count_evaluations(axes)
    figure.label_left("Share solved")
    figure.legend_below(legend)
