"""The table that ends a run, and the forecast of a dry one."""

import statistics
from collections import defaultdict
from collections.abc import Sequence

from mtevo_jax.core.words import clock, counted
from mtevo_jax.results.folder import ResultsFolder, Row
from mtevo_jax.study.devices import Device
from mtevo_jax.study.forecast import Forecast

MOST_LINES = 200


def summary_table(rows: Sequence[Row], columns: Sequence[str]) -> str:
    by_condition = defaultdict(list)
    for row in rows:
        by_condition[row["condition"]].append(row)

    lines = [["condition", "runs", *columns]]
    for name, runs in list(by_condition.items())[:MOST_LINES]:
        cells = [_mean_and_sd([run[c] for run in runs if run[c] is not None]) for c in columns]
        lines.append([name, str(len(runs)), *cells])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    table = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]
    if len(by_condition) > MOST_LINES:
        table.append(f"and {len(by_condition) - MOST_LINES:,} more conditions, in runs.csv")
    return "\n".join(["Mean (standard deviation) over runs", *table])


def forecast_lines(found: Forecast, folder: ResultsFolder, device: Device) -> str:
    runs = f"{found.runs:,}, of {counted(found.conditions, 'condition')}"
    if found.later_runs:
        runs += f"; {found.later_runs:,} of them in a second phase"
    lines = {
        "Folder": folder.path,
        "Runs": runs,
        "To do": f"{found.runs - found.runs_done:,}",
        "Compilations": f"{found.compilations:,}",
        "Workers": f"{found.workers:,} ({device.description})",
        "Memory": f"about {found.bytes / 2**30:.1f} GB",
        "Time": f"about {clock(found.seconds)}, without the report",
    }
    return "\n".join(f"{name + ':':14}{value}" for name, value in lines.items())


def _mean_and_sd(values: list[float]) -> str:
    if not values:
        return "-"
    mean = f"{statistics.fmean(values):.3f}"
    return f"{mean} ({statistics.stdev(values):.3f})" if len(values) > 1 else mean
