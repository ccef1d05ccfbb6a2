"""What any world's report says of a measure: each condition's mean, and its failed runs."""

from collections.abc import Sequence

import pandas as pd

from mtevo_jax.core.formatting import counted
from mtevo_jax.report.data import PENALTY, TEST, ReportData, is_within
from mtevo_jax.report.document import Cell, Section
from mtevo_jax.report.numbers import formatted
from mtevo_jax.report.scores import (
    INVALID,
    count_invalid,
    invalid_runs,
    ranking,
    valid,
    valid_means,
)
from mtevo_jax.report.statistics import mean_estimate, standard_deviation
from mtevo_jax.report.wording import MAX_LISTED, interval_cells, listed, with_interval
from mtevo_jax.results.run import INVALID_TRIALS
from mtevo_jax.study.parts import TASK

INVALID_HEADING = "No valid score"
MAX_WITH_INTERVALS = 3


def add_means(section: Section, data: ReportData, measure: str, names: Sequence[str]) -> None:
    """Describe those conditions' scores, and call none the best."""
    label = data.standing(measure)
    table = data.measure(measure)[names].dropna(axis="columns", how="all")
    failing = list(table.columns[(table == INVALID).any()])
    section.findings += [_describe_failures(table[name], label) for name in failing[:MAX_LISTED]]
    if len(failing) > MAX_LISTED:
        total = counted(int((table == INVALID).sum(axis=None)), "run")
        section.findings.append(
            f"In all, {total} of {len(failing):,} conditions have no valid {label}."
        )

    runs = data.runs[data.runs.condition.isin(names)]
    counts = runs.filter([f"{column}_{INVALID_TRIALS}" for column in data.columns[measure]])
    if count := int(counts.sum().sum()):
        section.findings.append(
            f"The {label} leaves out {counted(count, 'trial')} that gave NaN or an infinity, in "
            f"{counted(int(counts.any(axis=1).sum()), 'run')}. It is the mean of the others."
        )

    differing = data.scoring_differences(measure, list(table.columns))
    if differing:
        section.gaps.append(_why_not_compared(data, label, differing))
    sound = table.drop(columns=failing)
    if sound.empty:
        return
    which = " Those are the conditions whose runs are all valid." if failing else ""
    if not failing and (sound.fillna(0) == 0).all(axis=None):
        section.findings.append(f"No run scored anything but 0 on {label}.")
    elif sound.shape[1] <= MAX_LISTED:
        section.findings.append(f"Mean {label} is {list_means(sound)}.")
    elif not differing:
        section.findings.append(f"Mean {label} {_describe_range(sound)}.{which}")


def list_means(table: pd.DataFrame) -> str:
    """Each column's mean and name. Only a few are readable with their intervals."""
    if table.shape[1] <= MAX_WITH_INTERVALS:
        means = [_mean_of(table[name]) for name in table]
    else:
        values = valid_means(table)
        means = formatted(list(values), values.max() / 10 - values.min() / 10)
    return listed([f"{text} for {name}" for text, name in zip(means, table, strict=True)])


def summary_cells(scores: pd.Series) -> dict[str, Cell]:
    """The mean of a condition's valid scores, and the number of runs that have none."""
    sample = valid(scores)
    estimate = mean_estimate(sample)
    return {
        "n": len(sample),
        INVALID_HEADING: count_invalid(scores) or None,
        "Mean": estimate.value if len(sample) else None,
        "SD": standard_deviation(sample) if len(sample) > 1 else None,
        **interval_cells(estimate),
    }


def _mean_of(scores: pd.Series) -> str:
    return with_interval(mean_estimate(valid(scores)))


def _describe_failures(scores: pd.Series, label: str) -> str:
    text = f"In {scores.name}, {invalid_runs(scores)} for {label}."
    if len(rest := valid(scores)):
        text += f" The mean of the other {len(rest):,} alone is {_mean_of(scores)}."
    return text


def _describe_range(table: pd.DataFrame) -> str:
    """With no intervals, which would flatter means that were picked for being extreme."""
    best, *_, worst = ranking(table)
    low, high = valid_means(table)[[worst, best]]
    lowest, highest = formatted([low, high], high / 10 - low / 10)
    if lowest == highest:
        return f"is {highest} in every condition"
    return f"ranges from {lowest} for {worst} to {highest} for {best}"


def _why_not_compared(data: ReportData, label: str, differing: list[str]) -> str:
    if differing == [TASK]:
        reason = "they are scored on different tasks"
    elif differing == [PENALTY]:
        reason = f"their scores are net of different values of {PENALTY}"
    else:
        reason = (
            f"they differ in {listed(differing)}, so each has a test of its own, and a better "
            "controller cannot be told from an easier test"
        )
    text = f"Which condition is best on {label}: {reason}. Only those scored alike are compared."
    if data.arena_table and any(is_within(key, data.arena_table) for key in differing):
        if TEST in data.columns:
            return f"{text} See {data.label(TEST)}, which is taken in the test_arena for all."
        return f"{text} Set test_arena to score them all in one arena."
    return text
