"""Check a GPU against the CPU, time it beside the peers, and write the results as Markdown.

It exits with 1 if anything differs that should not. With `--device cpu` it runs a small version of
the same steps, which tests this script and says nothing of a GPU.
"""

import argparse
import itertools
import os
import runpy
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

# Several processes share the GPU. JAX reads this when it starts.
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"

import jax
import numpy as np
import pandas as pd

import mtevo_jax as mt
from mtevo_jax.api.loading import load_study
from mtevo_jax.kernel.fusing import check_launch
from mtevo_jax.registry import PRESETS
from mtevo_jax.runner.devices import usable_cores

LIGHT = Path(__file__).parents[1] / "examples" / "light.py"
QUADRUPED = str(LIGHT.with_name("quadruped.xml"))
BODY_STEPS = 20
BRIEFLY = ("--replicates", "2", "--generations", "5", "--workers", "1")
SWEEP = """
stages = ["both"]
replicates = {replicates}
generations = {generations}
sweep.ga.mutation_rate = {rates}
"""


@dataclass(frozen=True)
class Size:
    kinds: tuple[str, ...]  # of network
    presets: tuple[str, ...]
    conditions: int  # of the sweep
    replicates: int
    generations: int
    batches: tuple[int, ...]  # the runs that are timed at once
    seconds: float  # for each timing
    bodies: tuple[str, ...]  # MuJoCo models
    robots: tuple[int, ...]  # that are timed at once


SIZES = {
    "gpu": Size(
        kinds=("threshold", "graph", "dense", "ctrnn"),
        presets=tuple(PRESETS),
        conditions=100,
        replicates=20,
        generations=200,
        batches=(30, 500),
        seconds=2,
        bodies=("HalfCheetah-v5", "Hopper-v5"),
        robots=(64, 8192),
    ),
    "cpu": Size(("dense",), ("single-tasks",), 2, 2, 5, (1,), 0.1, (QUADRUPED,), (16,)),
}


@dataclass(frozen=True)
class Check:
    subject: str
    result: str
    has_passed: bool


def kernels(device: Any, size: Size) -> Iterator[Check]:
    """Score the same random networks in each world, on the device and on the CPU."""
    for subject, is_whole in {"The launch": False, "A team of threads": True}.items():
        fault = check_launch(device, is_whole)
        yield Check(subject, fault or "works", fault is None)
    worlds = {
        "the grid": mt.grid_problem("both"),
        "foraging": mt.foraging_problem(),
        "Kheperax's maze": mt.maze_problem("kheperax"),
        "the hard maze": mt.maze_problem("hard"),
        "`examples/light.py`": mt.world_problem(runpy.run_path(str(LIGHT))["LightSeeker"](), 4),
    }
    cpu = jax.local_devices(backend="cpu")[0]
    score = jax.jit(lambda key, problem, networks: problem.evaluate(key, networks, None)[0])
    for name, problem in worlds.items():
        for kind in size.kinds:
            with jax.default_device(cpu):
                decoder = mt.network_decoder(kind, problem.ports.inputs, problem.ports.outputs)
                given = (
                    mt.key(1),
                    problem,
                    decoder(jax.random.normal(mt.key(0), (256, decoder.size))),
                )
            count = differing(*(score(*jax.device_put(given, one)) for one in (device, cpu)))
            result = f"{count} scores differ" if count else "the CPU's bits"
            yield Check(f"256 {kind} networks in {name}", result, count == 0)


def differing(scores: Any, others: Any) -> int:
    """The number of floats whose bits differ."""
    pairs = zip(jax.tree.leaves(scores), jax.tree.leaves(others), strict=True)
    return sum(int((np.asarray(a).view("i4") != np.asarray(b).view("i4")).sum()) for a, b in pairs)


def run(study: str, out: Path, device: str, *options: str) -> pd.DataFrame | str:
    """Its `runs.csv` as text, or else the last line of its error."""
    command = [sys.executable, "-m", "mtevo_jax", "run", study, "--no-report", "--drop-states"]
    command += ["--out", str(out), "--device", device, *options]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode or "plain vmap" in done.stderr:
        fallbacks = [line for line in done.stderr.splitlines() if "plain vmap" in line]
        return (fallbacks or done.stderr.splitlines() or ["it was killed"])[-1]
    return pd.read_csv(out / "runs.csv", dtype=str, keep_default_na=False)


def compare(subject: str, found: Any, expected: Any, inexact: set[str]) -> Check:
    """Each of the CPU's rows must be among the device's, but for the `inexact` conditions."""
    if failures := [one for one in (found, expected) if isinstance(one, str)]:
        return Check(subject, failures[0], False)
    rows = set(found.itertuples(index=False))
    others = [row.condition for row in expected.itertuples(index=False) if row not in rows]
    result = f"{len(expected) - len(others)} of {len(expected)} rows equal the CPU's"
    if others:
        result += f"; the rest are of {', '.join(sorted(set(others))[:6])}"
    return Check(subject, result, inexact.issuperset(others))


def presets(device: str, size: Size, folder: Path) -> Iterator[Check]:
    """Compiling is most of their time, so they run side by side."""
    with ThreadPoolExecutor(usable_cores()) as pool:
        jobs = {
            (name, role): pool.submit(run, name, folder / f"{name}-{role}", platform, *BRIEFLY)
            for role, platform in {"device": device, "reference": "cpu"}.items()
            for name in size.presets
        }
    for name in size.presets:
        # evosax's and MJX's arithmetic is XLA's, whose last bits depend on the device.
        inexact = {one.name for one in load_study(name).conditions if one.has_foreign_code}
        rows = (jobs[name, role].result() for role in ("device", "reference"))
        yield compare(f"The preset `{name}`", *rows, inexact)


def sweep(device: str, size: Size, folder: Path) -> Check:
    rates = np.geomspace(0.001, 0.02, size.conditions).round(6).tolist()
    study = folder / "sweep.toml"
    study.write_text(SWEEP.format(rates=rates, **vars(size)))
    started = time.perf_counter()
    found = run(str(study), folder / "sweep", device)
    seconds, names = time.perf_counter() - started, load_study(study).conditions
    ends = "--only", names[0].name, "--only", names[-1].name
    runs = f"{size.conditions * size.replicates:,} runs of {size.generations} generations"
    expected = run(str(study), folder / "sweep-reference", "cpu", *ends)
    return compare(f"A sweep of {runs}, which took {seconds:.0f} s", found, expected, set())


def checks(device: Any, platform: str, size: Size, folder: Path) -> Iterator[Check]:
    """The presets compile while the kernels are checked. The sweep is timed, so it runs alone."""
    with ThreadPoolExecutor(1) as beside:
        compared = beside.submit(list, presets(platform, size, folder))
        yield from kernels(device, size)
        yield from compared.result()
    yield sweep(platform, size, folder)


def timings(size: Size) -> Iterator[str]:
    """The rows of a table. The programs of a row are interleaved."""
    import contenders
    from timing import best_of

    programs = {
        "kernel": contenders.engine_loop,
        "vmap": partial(contenders.engine_loop, fused=False),
        "evosax": contenders.evosax_loop,
    }
    for task in ("avoid", "both")[: len(size.batches)]:
        for runs in size.batches:
            loops, cells = {}, {}
            for name, build in programs.items():
                try:
                    loops[name] = build(task, runs, size.seconds)
                except contenders.Skipped as reason:
                    cells[name] = str(reason)
            for name, timing in best_of(loops).items():
                cells[name] = f"{timing.microseconds_per_generation:,.1f}"
            yield f"| `{task}` | {runs} | {' | '.join(cells[name] for name in programs)} |"


def body_timings(size: Size) -> Iterator[str]:
    """MJX under `vmap`, which a GPU runs today, beside MJX in a kernel with a thread a robot."""

    def steps_a_second(body: Any, robots: int, wrap: Any) -> tuple[float, jax.Array]:
        def episode(actions: jax.Array) -> jax.Array:
            def step(state: Any, own: jax.Array) -> tuple[Any, jax.Array]:
                return (later := body.plain_step(state, own)), later["qpos"]

            return jax.lax.scan(step, body.first_state, actions)[1][0]

        actions = jax.random.uniform(mt.key(0), (robots, BODY_STEPS, body.model.nu), minval=-1)
        run = jax.jit(jax.vmap(wrap(episode)))
        first, started = run(actions).block_until_ready(), time.perf_counter()
        run(actions).block_until_ready()
        return robots * BODY_STEPS / (time.perf_counter() - started), first

    for name, robots in itertools.product(size.bodies if find_spec("mujoco") else (), size.robots):
        body = mt.Mujoco(name).body
        (plain, expected), (fused, found) = (
            steps_a_second(body, robots, wrap) for wrap in (lambda episode: episode, mt.fuse)
        )
        distance = float(abs(found - expected).max())
        yield f"| {Path(name).stem} | {robots:,} | {plain:,.0f} | {fused:,.0f} | {distance:.0e} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=SIZES, default="gpu")
    parser.add_argument("--out", type=Path, default=Path("gpu-check.md"))
    arguments, started = parser.parse_args(), time.perf_counter()
    try:
        device, size = jax.local_devices(backend=arguments.device)[0], SIZES[arguments.device]
    except RuntimeError:
        parser.error("JAX finds no GPU. For a small trial of this script, give --device cpu.")
    lines = [f"### {device.device_kind}, with JAX {jax.__version__} and mtevo-jax {mt.__version__}"]

    def add(*more: str) -> None:
        """At once, so that a crash leaves all that came before it."""
        print(*more, sep="\n", flush=True)
        lines.extend(more)
        arguments.out.write_text("\n".join(lines) + "\n", "utf-8")

    add("", "| Check | Result | Passed |", "|---|---|---|")
    failures = 0
    with tempfile.TemporaryDirectory() as name, jax.default_device(device):
        for check in checks(device, arguments.device, size, Path(name)):
            failures += not check.has_passed
            add(f"| {check.subject} | {check.result} | {'yes' if check.has_passed else '**no**'} |")
        add("", "A run's share of a generation, in microseconds:", "")
        add("| Task | Runs at once | Our kernel | Plain `vmap` | evosax |", "|---|--:|--:|--:|--:|")
        for row in timings(size):
            add(row)
        add("", "MuJoCo's control steps a second. A distance of 0 means that `fuse` fell back.", "")
        add(
            "| Model | Robots | `vmap` | `fuse` | Their distance after a step |",
            "|---|--:|--:|--:|--:|",
        )
        for row in body_timings(size):
            add(row)
    minutes = (time.perf_counter() - started) / 60
    add(
        "",
        f"Checks that failed: {failures}. It took {minutes:.1f} minutes on {usable_cores()} cores.",
    )
    sys.exit(failures > 0)


if __name__ == "__main__":
    main()
