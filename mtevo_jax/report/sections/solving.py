"""How often and how soon runs solve their task, where they record `solved` and `evaluations`."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from mtevo_jax.core.formatting import counted
from mtevo_jax.report import plots
from mtevo_jax.report.comparisons import Comparison, chosen_pairs, comparison_table, conclude, holm
from mtevo_jax.report.data import Measure, ReportData
from mtevo_jax.report.document import MAX_LISTED, Section, listed
from mtevo_jax.report.figures import ReportFigure, short_names
from mtevo_jax.report.sections.differences import compare
from mtevo_jax.report.statistics import mean_estimate, share_difference, share_of
from mtevo_jax.study.study import titles_of

METHOD = (
    "Shares of runs solved have Clopper and Pearson's intervals, and their differences Newcombe's. "
    "Times count the whole solving generation. Unsolved runs are censored: medians are Kaplan "
    "and Meier's, and means cap each time at the fewest evaluations of an unsolved run."
)
TIME = "the evaluations needed to solve it"


def horizon(runs: pd.DataFrame) -> float:
    """The evaluations up to which it is known of every run whether it had been solved."""
    unsolved = runs.evaluations[runs.solved == 0]
    return float(unsolved.min()) if len(unsolved) else math.inf


def capped_times(runs: pd.DataFrame) -> pd.DataFrame:
    """Tabulate each run's evaluations until it was solved.

    By replicate and condition, up to their horizon. The mean of those is the restricted mean.
    """
    capped = runs.assign(time=runs.evaluations.clip(upper=horizon(runs)))
    return capped.pivot(index="replicate", columns="condition", values="time")


def solving_curve(runs: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Numbers of evaluations, and Kaplan and Meier's estimate of the share solved by each."""
    times = stats.CensoredData.right_censored(runs.evaluations, runs.solved == 0)
    curve = stats.ecdf(times).cdf
    return curve.quantiles, curve.probabilities


def median_time(runs: pd.DataFrame) -> float | None:
    """The evaluations by which half were solved; None if they never were."""
    times, shares = solving_curve(runs)
    reached = times[shares >= 0.5 - 1e-9]
    return float(reached[0]) if len(reached) else None


def solving_section(data: ReportData) -> Section:
    section = Section("Solving the task")
    names = [name for name in data.tabled if "solved" in data.conditions[name].measures.titles]
    if not names:
        return section
    section.method, section.leads = METHOD, data.study.report.primary in (None, "solved")
    rows = [_row(name, data.by_condition[name]) for name in names]
    if len(names) <= MAX_LISTED:
        each = [f"{r['Solved']} of {counted(r['Runs'], 'run')} of {r['Condition']}" for r in rows]
        text = f"The task was solved in {listed(each)}."
    else:
        (low, worst), *_, (high, best) = sorted((row["Share"], row["Condition"]) for row in rows)
        text = f"The share of runs solved is from {low:.2f} for {worst} to {high:.2f} for {best}."
    section.findings, section.answer = [text], [text]
    caption = "The share of runs solved, with its 95% interval, and the evaluations that they took."
    section.say(METHOD)
    section.table("solved", caption, rows)
    if shown := [name for name in data.featured.conditions if name in names]:
        caption = "The share of runs solved so far. A tick marks runs that ended unsolved."
        section.plot("solved", caption, _draw, data.featured, shown)
    data = data.of(names)
    label = titles_of(data.study.conditions)["solved"]
    share = data.measure("solved", label, ["solved"], data.world.scoring)
    shares = share_differences(data.runs, chosen_pairs(data.study.report, share.groups(names)))
    section.answer += conclude(section, share.standing, shares, margin=share.margin)
    caption = "Differences in the share of runs solved, between conditions with the same task."
    comparison_table(section, "solved-tests", {"solved": shares}, caption, share.margin)
    _compare_times(section, data, share)
    return section


def share_differences(runs: pd.DataFrame, pairs: Sequence[tuple[str, str]]) -> list[Comparison]:
    solved = dict(iter(runs.groupby("condition").solved))
    tests = {pair: share_difference(*map(solved.__getitem__, pair)) for pair in pairs}
    return holm(Comparison.of(*pair, test, "the difference") for pair, test in tests.items())


def _compare_times(section: Section, data: ReportData, share: Measure) -> None:
    """All the conditions with one task have the same cap, so a larger budget is no handicap."""
    rivals = [data.of(names).runs for names in share.groups(data.conditions)]
    scores = pd.concat(map(capped_times, rivals), axis="columns")
    times = replace(share, label=TIME, scores=scores, role=None, margin=None)
    family = compare(section, data, times, ("slower than", "faster than"))
    comparison_table(section, "time-tests", {"evaluations to solve": family})
    caps = sorted({cap for cap in map(horizon, rivals) if math.isfinite(cap)})
    if caps and not all(comparison.obstacle for comparison in family):
        counts = f"counts as {listed([f'{cap:,.0f}' for cap in caps])} evaluations"
        caveat = f"a run that never solved it {counts}, so a difference may be larger than is shown"
        section.findings.append(f"In those comparisons {caveat}.")


def _row(name: str, runs: pd.DataFrame) -> dict[str, Any]:
    share, median, cap = share_of(runs.solved), median_time(runs), horizon(runs)
    mean = mean_estimate(capped_times(runs)[name])
    means = {"Mean evaluations": mean.value, "Mean from": mean.low, "Mean to": mean.high}
    row = {"Condition": name, "Runs": len(runs), "Solved": int(runs.solved.sum())}
    row |= {"Share": share.value, **share.cells}
    row["Median evaluations"] = round(median) if median else f"> {runs.evaluations.max():.0f}"
    row |= {heading: value and round(value) for heading, value in means.items()}
    return row | {"Capped at": round(cap) if math.isfinite(cap) else None}


def _draw(data: ReportData, names: list[str], figure: ReportFigure) -> None:
    groups = data.criterion.groups(names) or [names]
    every = figure.panels(len(groups), height=1.7, min_width=1.9, sharex=True, sharey=True)
    labels, least = short_names(names), data.of(names).runs.evaluations.min()
    for axes, group in zip(every, groups, strict=True):
        for name in group:
            runs, shade = data.by_condition[name], data.colour_of(name)
            times, shares = solving_curve(runs)
            (line,) = axes.step([least / 2, *times], [0, *shares], where="post", color=shade)
            is_censored = np.isin(times, runs.evaluations[runs.solved == 0])
            axes.plot(times[is_censored], shares[is_censored], "|", color=shade, markersize=7)
            figure.key[labels[name]] = line
        first = data.conditions[group[0]]
        axes.set(title=first.world.task_title(first.stages[-1].task), ylim=plots.UNIT_AXIS)
        plots.count_evaluations(axes)
    figure.label_left("Share solved")
