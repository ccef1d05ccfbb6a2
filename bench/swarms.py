"""E-pucks beside the Enki simulator: speed, the published controller's cost, and infrared readings.

Both sides run the same number of trials on one core. Enki comes from `apt install libenki-dev`.
"""

import io
import shutil
import subprocess
import tempfile
import time
from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import numpy as np

import mtevo_jax as mt
from mtevo_jax.networks.dense import DenseFile
from mtevo_jax.papers.gauci.verdict import PUBLISHED
from mtevo_jax.worlds.swarm.world import TOP_READING

# Robots, steps and trials. Enki takes minutes for a trial of the last, so that one is shortened.
SIZES = [(10, 1800, 200), (100, 1800, 32), (1000, 10, 32)]
ROUNDS = 3
CROWD = mt.Swarm(mt.Team(12), "infrared", area_per_robot=400.0, walls=True)
CROWDS = 40


def build(name: str, folder: Path) -> Path | None:
    """Compile one of the programs beside this file, or give None if Enki is not installed."""
    source, program = Path(__file__).with_name(f"{name}.cpp"), folder / name
    command = ["g++", "-O3", "-march=native", source, "-lenki", "-o", program]
    if shutil.which("g++") is None or subprocess.run(command, capture_output=True).returncode:
        return None
    return program


def numbers(program: Path, *arguments: Any, given: str = "") -> np.ndarray:
    command = [program, *map(str, arguments)]
    printed = subprocess.run(command, input=given, text=True, capture_output=True, check=True)
    return np.loadtxt(io.StringIO(printed.stdout))


def measure(arguments: Namespace) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        swarm, infrared = (build(name, Path(folder)) for name in ("enki_swarm", "enki_infrared"))
        rows = [side_by_side(swarm, *size) for size in SIZES]
        return {"swarms": rows, "infrared": infrared and infrared_errors(infrared)}


def side_by_side(enki: Path | None, robots: int, steps: int, trials: int) -> dict[str, Any]:
    problem = mt.world_problem(mt.Swarm(mt.Team(robots), steps=steps), trials)
    networks = mt.take(DenseFile.model_validate(PUBLISHED).genome(), None)
    started = time.perf_counter()
    run = jax.jit(lambda problem, networks: problem.each_trial(mt.key(0), networks)["fitness"])
    run = run.lower(problem, networks).compile()
    row = {"robots": robots, "compile_seconds": time.perf_counter() - started}
    costs, seconds = {}, {"ours": [], "enki": []}
    for _ in range(ROUNDS):
        started = time.perf_counter()
        costs["ours"] = -np.asarray(run(problem, networks)[0], float)
        seconds["ours"].append(time.perf_counter() - started)
        if enki and sum(seconds["enki"]) < 20:
            *costs["enki"], spent = numbers(enki, robots, steps, trials)
            seconds["enki"].append(spent)
    for side, own in costs.items():
        row[side] = robots * steps * trials / min(seconds[side])
        row[f"{side}_cost"] = [np.mean(own), 1.96 * np.std(own, ddof=1) / np.sqrt(trials)]
    return row


def crowds(count: int) -> Any:
    """States of robots that stand close to each other and to walls, and some of which touch."""

    def crowd(key: jax.Array) -> Any:
        state = CROWD.start(key)
        x, y = state["x"], state["y"]
        # Half of them are drawn together, and then pushed just clear of each other.
        x, y = (p.at[::2].multiply(0.3) for p in (x, y))
        x, y = jax.lax.fori_loop(0, 200, lambda _, p: mt.push_apart(*p, 3.705), (x, y))
        return state | {"x": x.clip(-30.9, 30.9), "y": y.clip(-30.9, 30.9)}

    return jax.jit(jax.vmap(mt.fuse(crowd)))(jax.random.split(mt.key(0), count))


def enki_readings(program: Path, state: Any) -> np.ndarray:
    """Each sensor's response without noise, and the mean and the sd of its reading."""
    poses = np.column_stack([state["x"], state["y"], state["heading"]]).astype(float)
    given = "\n".join(" ".join(map(repr, pose)) for pose in poses.tolist())
    side = (CROWD.area_per_robot * CROWD.team.size) ** 0.5
    return numbers(program, side, given=given).reshape(len(poses), 8, 3)


def infrared_errors(program: Path) -> dict[str, float]:
    states = crowds(CROWDS)
    ours = jax.jit(jax.vmap(mt.fuse(replace(CROWD, infrared_noise=0.0).sense)))(states)
    theirs = np.array([enki_readings(program, mt.take(states, n))[..., 0] for n in range(CROWDS)])
    errors = abs(np.asarray(ours) - theirs.clip(0, TOP_READING))[(theirs != 0) | (ours != 0)]
    return {"readings": errors.size, "median": float(np.median(errors)), "most": errors.max()}


def as_text(figures: dict[str, Any]) -> str:
    lines = [
        f"{'robots':>6}{'ours':>13}{'Enki':>11}{'ratio':>7}{'compile, s':>12}"
        f"  robot steps a second; then the mean costs, with 95% intervals"
    ]
    for row in figures["swarms"]:
        enki = (
            f"{row['enki']:11,.0f}{row['ours'] / row['enki']:7.1f}" if "enki" in row else " " * 18
        )
        costs = [
            f"{row[k][0]:.3e} ± {row[k][1]:.1e}" for k in ("ours_cost", "enki_cost") if k in row
        ]
        lines.append(
            f"{row['robots']:6,}{row['ours']:13,.0f}{enki}{row['compile_seconds']:12.1f}  "
            + "; ".join(costs)
        )
    if not (found := figures["infrared"]):
        return "\n".join([*lines, "Enki is not installed, so it was not run."])
    lines.append(
        f"Of {found['readings']:,} infrared readings that are not 0, the median is "
        f"{found['median']:.4f} from Enki's, and the farthest {found['most']:.3f}."
    )
    return "\n".join(lines)
