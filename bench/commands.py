"""Whole commands, as a user runs them: each with --no-report, into a new folder."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from argparse import Namespace
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import contenders
import loky
import psutil

SHORT, LONG, TRIES = 1000, 11_000, 3


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float  # at the peak, of the command and its workers together


def run(*arguments: object, cache: str) -> Cost:
    print(f"measuring: mtevo run {' '.join(map(str, arguments))}", file=sys.stderr)
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "mtevo_jax", "run", *map(str, arguments)]
        environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": cache}
        environment["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
        environment["JAX_ENABLE_COMPILATION_CACHE"] = "true"
        started, peak = time.perf_counter(), 0
        process = psutil.Popen(
            [*command, "--no-report", "--out", out],
            env=environment,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, sum(p.memory_info().rss for p in [process, *process.children()]))
                process.wait(0.5)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command)
        return Cost(time.perf_counter() - started, peak / 2**20)


def measure(arguments: Namespace) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as cache:

        def microseconds(preset: str, condition: str) -> float:
            options = "--only", condition, "--replicates", 2, "--workers", 1, "--generations"
            long, short = (run(preset, *options, n, cache=cache).seconds for n in (LONG, SHORT))
            return 1e6 * (long - short) / (2 * (LONG - SHORT))

        first, second = (run("curriculum", "--generations", 10, cache=cache) for _ in range(2))
        figures = {"first_seconds": first.seconds, "second_seconds": second.seconds}
        yardstick = {}
        with suppress(contenders.Skipped):
            yardstick = contenders.time_yardstick()
        for task, study in {
            "avoid": ("single-tasks", "avoid"),
            "both": ("curriculum", "joint"),
        }.items():
            figures[f"{task}_us"] = statistics.median(microseconds(*study) for _ in range(TRIES))
            if yardstick:
                theirs = yardstick[task].microseconds_per_generation
                figures[f"{task}_over_yardstick"] = figures[f"{task}_us"] / theirs
        for workers in range(1, min(loky.cpu_count(), 2) + 1):
            whole = run("curriculum", "--workers", workers, cache=cache)
            figures[f"curriculum_on_{workers}_seconds"] = whole.seconds
            figures[f"curriculum_on_{workers}_megabytes"] = whole.megabytes
    return {"commands": figures}


def as_text(figures: dict[str, Any]) -> str:
    (named,) = figures.values()
    return "\n".join(f"{name.replace('_', ' '):40}{value:10,.2f}" for name, value in named.items())
