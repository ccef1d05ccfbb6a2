"""Measure a generation in each world on the device at hand, and the grid's beside baselines."""

import argparse
import json
import os
import platform
import sys
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

TASKS = ("avoid", "both")
OURS = "packed rollout"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")
    parser.add_argument("--runs", type=int, default=1, help="runs in one batch; raise it on a GPU")
    parser.add_argument("--seconds", type=float, default=1.5, help="time spent on each figure")
    arguments = parser.parse_args()
    if arguments.runs < 1 or not arguments.seconds > 0:
        parser.error("--runs and --seconds must be positive")

    # One thread, as each worker of a study has, and as the yardstick has. JAX reads it on import.
    os.environ["PJRT_NPROC"] = "1"
    report = measure(arguments.runs, arguments.seconds)
    print(json.dumps(report, indent=1) if arguments.json else as_table(report))


def measure(runs: int, seconds: float) -> dict[str, Any]:
    import contenders
    import foraging
    import jax

    from mtevo_jax.grid.packed import packed_rollout
    from mtevo_jax.grid.readable import readable_rollout
    from mtevo_jax.grid.rules import STEPS

    def each_task(time_task: Callable[..., Any], **options: Any) -> dict[str, Any]:
        return {task: time_task(task, runs, seconds, **options) for task in TASKS}

    programs = {
        OURS: partial(each_task, contenders.time_engine, rollout=packed_rollout),
        "readable rollout": partial(each_task, contenders.time_engine, rollout=readable_rollout),
        "evosax SimpleGA": partial(each_task, contenders.time_evosax),
        "C yardstick": contenders.time_yardstick,
    }
    timings, skipped = {}, {}
    for name, time_program in programs.items():
        print(f"measuring: {name}", file=sys.stderr)
        try:
            timings[name] = time_program()
        except contenders.Skipped as reason:
            skipped[name] = str(reason)

    results = []
    for task in TASKS:
        condition = contenders.default_condition(task)
        steps = contenders.evaluations(condition) * condition.arena.episodes(task) * STEPS[task]
        for name, timing in timings.items():
            microseconds = timing[task].microseconds_per_generation
            results.append(
                {
                    "task": task,
                    "program": name,
                    "microseconds_per_generation": microseconds,
                    "robot_steps_per_second": steps / microseconds * 1e6,
                    "time_over_packed": microseconds
                    / timings[OURS][task].microseconds_per_generation,
                    "compile_seconds": timing[task].compile_seconds,
                }
            )
    print("measuring: foraging", file=sys.stderr)
    foragers = max(runs, foraging.CONDITION.runs_on_a_core())
    timing, hidden = foraging.time_foraging(foragers)
    results.append(
        {
            "task": "forage",
            "program": "NEAT, on-line",
            "microseconds_per_generation": timing.microseconds_per_generation,
            "robot_steps_per_second": foraging.STEPS / timing.microseconds_per_generation * 1e6,
            "time_over_packed": None,
            "compile_seconds": timing.compile_seconds,
        }
    )
    device = jax.devices()[0]
    return {
        "device": f"{processor()}, one thread" if device.platform == "cpu" else device.device_kind,
        "jax": version("jax"),
        "runs": runs,
        "foraging": {"runs": foragers, "hidden_nodes": hidden},
        "results": results,
        "skipped": skipped,
    }


def processor() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.split(":")[1].strip() for line in lines if line.startswith("model name")]
    return names[0] if names else platform.machine()


def as_table(report: dict[str, Any]) -> str:
    layout = "{:6} {:17} {:>16} {:>20} {:>13} {:>10}"
    lines = [
        f"{report['device']}; JAX {report['jax']}; runs in a batch: {report['runs']}",
        layout.format(
            "task", "program", "us a generation", "million steps a s", "time / packed", "compile s"
        ),
    ]
    for row in report["results"]:
        compiling, ratio = row["compile_seconds"], row["time_over_packed"]
        lines.append(
            layout.format(
                row["task"],
                row["program"],
                f"{row['microseconds_per_generation']:,.0f}",
                f"{row['robot_steps_per_second'] / 1e6:,.1f}",
                "-" if ratio is None else f"{ratio:.2f}",
                "-" if compiling is None else f"{compiling:.1f}",
            )
        )
    lines.append(
        "forage: {runs} runs in a batch, {hidden_nodes:.1f} hidden nodes".format(
            **report["foraging"]
        )
    )
    lines += [f"skipped {name}: {reason}" for name, reason in report["skipped"].items()]
    return "\n".join(lines)


if __name__ == "__main__":
    main()
