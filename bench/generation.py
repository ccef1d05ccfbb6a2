"""One generation in each world, on the device at hand, beside the peers."""

import sys
from argparse import Namespace
from functools import partial
from importlib.util import find_spec
from typing import Any

import contenders
import foraging
import xor
from mtevo_jax.grid.packed import packed_rollout
from mtevo_jax.grid.readable import readable_rollout
from neat_python import time_xor
from neat_python_foraging import time_neat_python
from timing import Timing, best_of

from mtevo_jax.grid.rules import STEPS

TASKS = ("avoid", "both")


def measure(arguments: Namespace) -> dict[str, Any]:
    programs = {
        "packed rollout": partial(contenders.engine_loop, rollout=packed_rollout),
        "readable rollout": partial(contenders.engine_loop, rollout=readable_rollout),
        "evosax SimpleGA": contenders.evosax_loop,
    }
    loops, skipped = {}, {}
    for name, build in programs.items():
        print(f"compiling: {name}", file=sys.stderr)
        try:
            loops |= {
                (task, name): build(task, arguments.runs, arguments.seconds) for task in TASKS
            }
        except contenders.Skipped as reason:
            skipped[name] = str(reason)
    grid = best_of(loops)
    try:
        grid |= {(task, "C yardstick"): one for task, one in contenders.time_yardstick().items()}
    except contenders.Skipped as reason:
        skipped["C yardstick"] = str(reason)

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
        results += _rows(
            task, {name: one for (its, name), one in grid.items() if its == task}, steps
        )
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
