"""The table that ends a run, and the forecast of a dry one."""

import math
import statistics
import sys
from collections import defaultdict
from collections.abc import Sequence

from mtevo_jax.core.formatting import clock, counted
from mtevo_jax.report.numbers import formatted
from mtevo_jax.results.archives import ADDED, with_shared_offset
from mtevo_jax.results.curves import read_histories
from mtevo_jax.results.folder import ResultsFolder, Row
from mtevo_jax.runner.devices import Device
from mtevo_jax.runner.forecast import Forecast
from mtevo_jax.study.condition import Condition
from mtevo_jax.study.study import Study

MAX_LINES = 200


def summary_table(rows: Sequence[Row], study: Study, folder: ResultsFolder) -> str:
    """Each condition's scores, and then a sentence on each that has runs with no valid score."""
    by_condition = defaultdict(list)
    for row in (rows := with_shared_offset(folder, rows)):
        by_condition[row["condition"]].append(row)
    conditions = {condition.name: condition for condition in study.conditions}

    filled = {column for condition in study.conditions for column in condition.scored_columns}
    headline = [column for column in study.headline if column in filled]
    lines, failures = [["condition", "runs", *headline]], []
    for name, runs in by_condition.items():
        # A second phase's conditions are not among the study's, and have every score.
        condition = conditions.get(name)
        scored = condition.scored_columns if condition else headline
        if failed := [run for run in runs if any(run.get(column) is None for column in scored)]:
            failures.append((name, failed))
        if len(lines) <= MAX_LINES:
            cells = [_cell([run.get(c) for run in runs]) if c in scored else "-" for c in headline]
            lines.append([name, str(len(runs)), *cells])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    table = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]
    if len(by_condition) > MAX_LINES:
        table.append(f"and {len(by_condition) - MAX_LINES:,} more conditions, in runs.csv")

    notes = [
        _describe_failures(name, conditions.get(name), failed, len(by_condition[name]), folder)
        for name, failed in failures[:MAX_LINES]
    ]
    if len(failures) > MAX_LINES:
        notes.append(f"So do runs of {len(failures) - MAX_LINES:,} more conditions.")
    title = "Mean (standard deviation) over " + ("the runs with a valid score" if notes else "runs")
    if added := max((row.get(ADDED, 0) for row in rows), default=0):
        notes.append(f"So that no elite lowers a QD score, qd_offset is raised by {added:.4g}.")
    return "\n".join([title, *table, *([""] if notes else []), *notes])


def forecast_lines(
    found: Forecast, folder: ResultsFolder, device: Device, keep_states: bool
) -> str:
    runs = f"{found.runs:,}, of {counted(found.conditions, 'condition')}"
    if found.later_runs:
        runs += f"; {found.later_runs:,} of them in a second phase"
    early = ", and less if runs reach their `until`" if found.may_end_early else ""
    lines = {
        "Folder": folder.path,
        "Runs": runs,
        "To do": f"{found.runs - found.runs_done:,}",
        "Compilations": f"{found.compilations:,}",
        "Workers": f"{found.workers:,} ({device.description})",
        "Memory": f"about {found.bytes / 2**30:.1f} GB",
        "Time": f"about {clock(found.seconds)}, without the report{early}",
        "Last states": _states_line(found.state_bytes) if keep_states else "not kept",
    }
    table = [f"{name + ':':14}{value}" for name, value in lines.items()]
    return "\n".join([*table, *found.notes])


def _states_line(size: int) -> str:
    if size == 0:
        return "none to keep"
    amount = f"{size / 2**30:.1f} GB" if size >= 2**30 else f"{max(size / 2**20, 0.1):.1f} MB"
    return f"about {amount} before compression; --drop-states keeps none"


def _cell(scores: list[float | None]) -> str:
    values = [score for score in scores if score is not None]
    if not values:
        return "invalid"
    if len(values) == 1:
        text = formatted(values)[0]
    else:
        # Halved, since the spread of scores near the largest float would overflow.
        sd = min(2 * statistics.stdev(value / 2 for value in values), sys.float_info.max)
        text = "{} ({})".format(*formatted([statistics.mean(values), sd], sd))
    return text if len(values) == len(scores) else f"{text} of {len(values)}"


def _describe_failures(
    name: str, condition: Condition | None, failed: list[Row], runs: int, folder: ResultsFolder
) -> str:
    verb = "has" if len(failed) == 1 else "have"
    text = f"{name}: {len(failed):,} of {counted(runs, 'run')} {verb} no valid score."
    if condition is None:
        return text
    lengths = [stage.generations for stage in condition.stages]
    replicates = [run["replicate"] for run in failed]
    never_valid = sum(
        not any(map(math.isfinite, history["best"][-1 - lengths[-1] :]))
        for history in read_histories(folder, name, replicates, ["best"], lengths)
    )
    causes = []
    if never_valid:
        stage = " of the last stage" if len(lengths) > 1 else ""
        causes.append(f"In {never_valid:,}, every evaluation{stage} was invalid (NaN or infinite).")
    if later := len(failed) - never_valid:
        causes.append(
            f"In {later:,}, the champion was given NaN or an infinity when it was scored."
        )
    return " ".join([text, *causes])
