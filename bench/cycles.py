"""A generation of tasks that alternate, beside those tasks alone, as one worker runs them."""

import statistics
from argparse import Namespace
from typing import Any

from pairs import training_seconds

from mtevo_jax.api.loading import load_study

# The study's keys, its tasks, the runs in a batch, and the generations.
CASES = {
    "grid": ({}, ["climb", "avoid"], 1, 1000),
    "grid, 8 runs": ({}, ["climb", "avoid"], 8, 200),
    "foraging": ({"world": "foraging"}, ["pick-up", "deliver"], 16, 40),
}
EVERY = 20


def measure(arguments: Namespace) -> dict[str, Any]:
    rows = []
    for name, (keys, tasks, runs, generations) in CASES.items():
        batches = []
        for stage in [*tasks, {"cycle": tasks, "every": EVERY}]:
            (condition,) = load_study(
                keys | {"stages": [stage], "generations": generations}
            ).conditions
            batches.append([(condition, replicate) for replicate in range(runs)])
        rounds = [[training_seconds(batch) for batch in batches] for _ in range(4)]
        *alone, cycle = (
            1e6 * min(times) / (runs * generations) for times in zip(*rounds, strict=True)
        )
        rows.append({"case": name, "alone": statistics.fmean(alone), "cycle": cycle})
    return {"cycles": rows}


def as_text(figures: dict[str, Any]) -> str:
    lines = [f"{'us a generation':16}{'the tasks alone':>16}{'in a cycle':>12}{'ratio':>7}"]
    lines += [
        f"{row['case']:16}{row['alone']:16,.0f}{row['cycle']:12,.0f}"
        f"{row['cycle'] / row['alone']:7.2f}"
        for row in figures["cycles"]
    ]
    return "\n".join(lines)
