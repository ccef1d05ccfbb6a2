"""The table that ends a run."""

import statistics
from collections import defaultdict
from collections.abc import Sequence

from mtevo_jax.results.folder import Row


def summary_table(rows: Sequence[Row], columns: Sequence[str]) -> str:
    by_condition = defaultdict(list)
    for row in rows:
        by_condition[row["condition"]].append(row)

    lines = [["condition", "runs", *columns]]
    for name, runs in by_condition.items():
        cells = [_mean_and_sd([run[c] for run in runs if run[c] is not None]) for c in columns]
        lines.append([name, str(len(runs)), *cells])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    table = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]
    return "\n".join(["Mean (standard deviation) over runs", *table])


def _mean_and_sd(values: list[float]) -> str:
    if not values:
        return "-"
    mean = f"{statistics.fmean(values):.3f}"
    return f"{mean} ({statistics.stdev(values):.3f})" if len(values) > 1 else mean
