"""One generation in each world, on the device at hand, beside the peers."""

import sys
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any

import contenders
import foraging
import xor
from neat_python import time_xor
from neat_python_foraging import time_neat_python
from timing import Timing

from mtevo_jax.grid.packed import packed_rollout
from mtevo_jax.grid.readable import readable_rollout
from mtevo_jax.grid.rules import STEPS

TASKS = ("avoid", "both")


def measure(arguments: Namespace) -> dict[str, Any]:
    def each_task(time_task: Callable[..., Timing], **options: Any) -> dict[str, Timing]:
        return {
            task: time_task(task, arguments.runs, arguments.seconds, **options) for task in TASKS
        }

    programs = {
        "packed rollout": partial(each_task, contenders.time_engine, rollout=packed_rollout),
        "readable rollout": partial(each_task, contenders.time_engine, rollout=readable_rollout),
        "evosax SimpleGA": partial(each_task, contenders.time_evosax),
        "C yardstick": contenders.time_yardstick,
    }
    grid, skipped = {}, {}
    for name, time_program in programs.items():
        print(f"measuring: {name}", file=sys.stderr)
        try:
            grid[name] = time_program()
        except contenders.Skipped as reason:
            skipped[name] = str(reason)

    print("measuring: NEAT", file=sys.stderr)
    foragers = max(arguments.runs, foraging.CONDITION.runs_on_a_core())
    timing, hidden = foraging.time_foraging(foragers)
    forage, solving = {"NEAT, on-line": timing}, {"NEAT": xor.time_ours()}
    if find_spec("neat"):
        forage |= time_neat_python(foragers, round(hidden))
        solving["neat-python"] = time_xor(xor.SETTINGS.population, xor.TIMED_GENERATIONS)
    else:
        skipped["neat-python"] = "it is not installed; pip install '.[bench]'"

    results = []
    for task in TASKS:
        condition = contenders.default_condition(task)
        steps = contenders.evaluations(condition) * condition.arena.episodes(task) * STEPS[task]
        results += _rows(task, {name: timing[task] for name, timing in grid.items()}, steps)
    results += _rows("forage", forage, foraging.STEPS) + _rows("xor", solving, None)
    return {
        "foraging": {"runs": foragers, "hidden_nodes": hidden},
        "results": results,
        "skipped": skipped,
    }


def _rows(task: str, timings: dict[str, Timing], steps: int | None) -> list[dict[str, Any]]:
    """The first is ours."""
    ours = next(iter(timings.values())).microseconds_per_generation
    return [
        {
            "task": task,
            "program": name,
            "microseconds_per_generation": timing.microseconds_per_generation,
            "robot_steps_per_second": steps and steps / timing.microseconds_per_generation * 1e6,
            "time_over_packed": timing.microseconds_per_generation / ours,
            "compile_seconds": timing.compile_seconds,
        }
        for name, timing in timings.items()
    ]


def as_text(figures: dict[str, Any]) -> str:
    layout = "{:6} {:25} {:>16} {:>18} {:>12} {:>10}"
    headings = "task", "program", "us a generation", "million steps a s", "time / ours", "compile s"
    lines = [layout.format(*headings)]
    for row in figures["results"]:
        compiling, steps = row["compile_seconds"], row["robot_steps_per_second"]
        lines.append(
            layout.format(
                row["task"],
                row["program"],
                f"{row['microseconds_per_generation']:,.0f}",
                "-" if steps is None else f"{steps / 1e6:,.2f}",
                f"{row['time_over_packed']:.2f}",
                "-" if compiling is None else f"{compiling:.1f}",
            )
        )
    lines.append(
        "forage: {runs} runs in a batch, {hidden_nodes:.1f} hidden nodes".format(
            **figures["foraging"]
        )
    )
    lines += [f"skipped {name}: {reason}" for name, reason in figures["skipped"].items()]
    return "\n".join(lines)
