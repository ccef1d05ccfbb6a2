"""The speed on all the cores over that on one, from Python and in a study of a single run."""

import os
import subprocess
import sys
import tempfile
import time
from argparse import Namespace
from typing import Any

import commands
import loky

TRIES = 3
RUNS, GENERATIONS = 8, 300
LONG_RUN = "illumination", "--replicates", 1, "--generations", 5000


def measure(arguments: Namespace) -> dict[str, Any]:
    cores, seconds = loky.cpu_count(), dict[str, list[float]]()
    with tempfile.TemporaryDirectory() as cache:
        # The first tries also compile, and the best of each counts.
        for _ in range(TRIES):
            for name, threads, options in [("one", 1, ["--workers", 1]), ("all", cores, [])]:
                settings = os.environ | {"PJRT_NPROC": str(threads)}
                said = subprocess.check_output([sys.executable, __file__], env=settings)
                seconds.setdefault(f"vmap_on_{name}", []).append(float(said))
                study = commands.run(*LONG_RUN, *options, cache=cache)
                seconds.setdefault(f"study_on_{name}", []).append(study.seconds)
    return {"cores": {"cores": cores} | {name: min(each) for name, each in seconds.items()}}


def as_text(figures: dict[str, Any]) -> str:
    found, layout = figures["cores"], "{:48} {:>12} {:>12} {:>8}"
    lines = [layout.format("work", "s on 1 core", f"on {found['cores']}", "speed-up")]
    for name, work in {
        "vmap": f"jit(vmap(evolve)), {RUNS} runs of avoid",
        "study": " ".join(map(str, LONG_RUN)),
    }.items():
        one, every = found[f"{name}_on_one"], found[f"{name}_on_all"]
        lines.append(layout.format(work, f"{one:.2f}", f"{every:.2f}", f"{one / every:.2f}"))
    return "\n".join(lines)


def time_evolve() -> float:
    """XLA sizes its pool of threads once, so each number of them needs a process."""
    import jax

    import mtevo_jax as mt

    ga, stages = mt.grid_ga(), [mt.Stage(mt.grid_problem("avoid"), GENERATIONS)]
    runs = jax.jit(jax.vmap(lambda key: mt.evolve(key, ga, stages)))
    keys = jax.random.split(mt.key(0), RUNS)
    jax.block_until_ready(runs(keys))
    started = time.perf_counter()
    jax.block_until_ready(runs(keys))
    return time.perf_counter() - started


if __name__ == "__main__":
    print(time_evolve())
