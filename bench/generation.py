"""One generation in each world, on the device at hand, beside the peers."""

import sys
from argparse import Namespace
from functools import partial
from importlib.util import find_spec
from typing import Any

import contenders
import foraging
import jax
import xor
from neat_python import time_xor
from neat_python_foraging import time_neat_python
from timing import Timing, best_of

from mtevo_jax.runner.batches import LANES_ON_A_CORE
from mtevo_jax.worlds.grid.network import STEPS

TASKS = ("avoid", "both")
YARDSTICKS = {"native_ga": "C, the whole GA", "native_tables": "C, tables, no breeding"}
# On a GPU: the curriculum preset, and a batch that fills it. The peers get what fits.
GPU_RUNS, MAX_PEER_RUNS, GPU_FORAGERS = (30, 2000), 500, 4096


def measure(arguments: Namespace) -> dict[str, Any]:
    on_cpu, grid, skipped = jax.default_backend() == "cpu", {}, {}
    for runs in [arguments.runs] if arguments.runs else [1] if on_cpu else GPU_RUNS:
        peers = min(runs, MAX_PEER_RUNS)
        programs = {
            "kernel": (contenders.engine_loop, runs),
            "plain vmap": (partial(contenders.engine_loop, fused=False), peers),
            "evosax SimpleGA": (contenders.evosax_loop, peers),
        }
        loops = {}
        for name, (build, count) in programs.items():
            print(f"compiling: {name}, {count} at once", file=sys.stderr)
            try:
                loops |= {
                    (task, runs, name, count): build(task, count, arguments.seconds)
                    for task in TASKS
                }
            except contenders.Skipped as reason:
                skipped[name] = str(reason)
        grid |= best_of(loops)
    for source, name in YARDSTICKS.items():
        try:
            grid |= {
                (task, runs, name, 1): one
                for task, one in contenders.time_yardstick(source).items()
            }
        except contenders.Skipped as reason:
            skipped[name] = str(reason)

    print("measuring: NEAT", file=sys.stderr)
    filling = LANES_ON_A_CORE if on_cpu else GPU_FORAGERS
    foragers = max(arguments.runs or 1, filling)
    timing, hidden = foraging.time_foraging(foragers)
    forage, solving = {("NEAT, on-line", foragers): timing}, {("NEAT", 1): xor.time_ours()}
    if find_spec("neat"):
        peers = min(foragers, MAX_PEER_RUNS)
        forage |= {
            (name, peers): one for name, one in time_neat_python(peers, round(hidden)).items()
        }
        solving["neat-python", 1] = time_xor(xor.SETTINGS.population, xor.TIMED_GENERATIONS)
    else:
        skipped["neat-python"] = "it is not installed; pip install '.[bench]'"

    results = []
    for task, runs in dict.fromkeys(key[:2] for key in grid):
        condition = contenders.default_condition(task)
        steps = condition.evaluations.later * condition.world.arena.episodes(task) * STEPS[task]
        results += _rows(
            task, {key[2:]: one for key, one in grid.items() if key[:2] == (task, runs)}, steps
        )
    results += _rows("forage", forage, foraging.STEPS) + _rows("xor", solving, None)
    return {
        "foraging": {"runs": foragers, "hidden_nodes": hidden},
        "results": results,
        "skipped": skipped,
    }


def _rows(
    task: str, timings: dict[tuple[str, int], Timing], steps: int | None
) -> list[dict[str, Any]]:
    """By program and runs in its batch. The first is ours, and a time is one run's share."""
    ours = next(iter(timings.values())).microseconds_per_generation
    return [
        {
            "task": task,
            "program": name,
            "runs": runs,
            "microseconds_per_generation": timing.microseconds_per_generation,
            "robot_steps_per_second": steps and steps / timing.microseconds_per_generation * 1e6,
            "time_over_ours": timing.microseconds_per_generation / ours,
            "compile_seconds": timing.compile_seconds,
        }
        for (name, runs), timing in timings.items()
    ]


def as_text(figures: dict[str, Any]) -> str:
    layout = "{:6} {:25} {:>6} {:>16} {:>18} {:>12} {:>10}"
    headings = (
        "task",
        "program",
        "runs",
        "us a generation",
        "million steps a s",
        "time / ours",
        "compile s",
    )
    lines = [layout.format(*headings)]
    for row in figures["results"]:
        compiling, steps = row["compile_seconds"], row["robot_steps_per_second"]
        lines.append(
            layout.format(
                row["task"],
                row["program"],
                row["runs"],
                f"{row['microseconds_per_generation']:,.1f}",
                "-" if steps is None else f"{steps / 1e6:,.2f}",
                f"{row['time_over_ours']:.2f}",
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
