"""Each world with each evolver and kind of network, as one worker of a study runs them."""

import sys
import time
from argparse import Namespace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from mtevo_jax.api.loading import load_study
from mtevo_jax.runner.batches import Run
from mtevo_jax.runner.training import Training, proceed

LIGHT = f"{Path(__file__).parents[1]}/examples/light.py:LightSeeker"
# The study's keys, the robot's steps in one evaluation, the runs in a batch, and the generations.
WORLDS = {
    "grid": ({"stages": "both"}, 15 * 20, 1, 300),
    "foraging": ({"world": "foraging"}, 1000, 32, 10),
    "light": ({"world": LIGHT}, 16 * 100, 1, 50),
}
STRATEGY = {"evosax": "Sep_CMA_ES", "population": 16}
PAIRS = [
    ("ga", "threshold"),
    ("ga", "dense"),
    ("ga", "ctrnn"),
    ("ga", "graph"),
    ("neat", "graph"),
    (STRATEGY, "dense"),
]


def measure(arguments: Namespace) -> dict[str, Any]:
    rows = []
    for world, (keys, steps, runs, generations) in WORLDS.items():
        for evolver, kind in PAIRS:
            if evolver is STRATEGY and not find_spec("evosax"):
                continue
            name = "Sep_CMA_ES" if evolver is STRATEGY else evolver
            print(f"measuring: {world}, {name}, {kind}", file=sys.stderr)
            parts = {"evolver": evolver, "network": {"kind": kind}, "generations": generations}
            (condition,) = load_study(keys | parts).conditions
            width = arguments.runs or runs
            batch = [(condition, replicate) for replicate in range(width)]
            first, *later = (training_seconds(batch) for _ in range(3))
            each = min(later) / (width * generations)
            rows.append(
                {
                    "world": world,
                    "evolver": name,
                    "network": kind,
                    "microseconds_per_generation": 1e6 * each,
                    "robot_steps_per_second": condition.evaluations.later * steps / each,
                    "compile_seconds": first - min(later),
                }
            )
    return {"pairs": rows}


def training_seconds(runs: list[Run]) -> float:
    """Of the generations after the first population."""
    training = Training(runs, len(runs), seed=0)
    proceed([training])
    started = time.perf_counter()
    while not training.is_over:
        proceed([training])
    return time.perf_counter() - started


def as_text(figures: dict[str, Any]) -> str:
    lines = [
        f"{'world':9}{'evolver':11}{'network':10}{'us a generation':>16}{'million steps a s':>19}"
        f"{'compile s':>11}"
    ]
    lines += [
        f"{row['world']:9}{row['evolver']:11}{row['network']:10}"
        f"{row['microseconds_per_generation']:16,.0f}{row['robot_steps_per_second'] / 1e6:19,.1f}"
        f"{row['compile_seconds']:11.1f}"
        for row in figures["pairs"]
    ]
    return "\n".join(lines)
