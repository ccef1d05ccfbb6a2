"""Kheperax's MAP-Elites example, beside Kheperax with QDax; and our archives beside pyribs's."""

import argparse
import json
import subprocess
from pathlib import Path
from typing import Any

import jax
import numpy as np
from scipy import stats
from timing import Loop, best_of

import mtevo_jax as mt
from mtevo_jax.api.loading import load_study
from mtevo_jax.engine.stage import begin_stage, step
from mtevo_jax.runner.plan import RunPlan

PLAN = RunPlan.of(load_study("illumination").conditions[0], 0, 0)
SEARCH, PROBLEM = PLAN.evolvers[0], PLAN.stages[0].problem
STEPS = SEARCH.batch * PROBLEM.problem.world.steps
CONTROLLERS, NEAR = 512, 0.001
SQUARE = [(0, 1), (0, 1)]


def measure(arguments: argparse.Namespace) -> dict[str, Any]:
    """Without a peer, only our own speed."""
    figures: dict[str, Any] = {"seconds_per_batch": _our_seconds(arguments.seconds)}
    if arguments.peer:
        ask = _asker(arguments.peer)
        theirs = ask("search", seeds=arguments.seeds, batches=arguments.batches)
        figures["seconds_per_batch"] = min(
            figures["seconds_per_batch"], _our_seconds(arguments.seconds)
        )
        figures["peer_seconds_per_batch"] = min(theirs.pop("seconds"))
        figures["controllers_that_agree"] = _agreeing(ask("episodes", count=CONTROLLERS))
        figures["searches"] = _searches(theirs, arguments.seeds, arguments.batches)
        case = insertions(20_000, 1000, 500)
        figures["pyribs"] = _like_pyribs(case, ask("archives", **case))
    return {"mazes": figures}


def as_text(report: dict[str, Any]) -> str:
    figures = report["mazes"]
    ours = figures["seconds_per_batch"]
    lines = [
        "Kheperax's MAP-Elites example, search included",
        f"  mtevo-jax: {_speed(ours)}",
    ]
    if theirs := figures.get("peer_seconds_per_batch"):
        lines += [
            f"  Kheperax with QDax: {_speed(theirs)}, {theirs / ours:.0f} times as long",
            f"  {figures['controllers_that_agree']} of {CONTROLLERS} controllers end within {NEAR}",
            *(f"  {name}: {text}" for name, text in figures["searches"].items()),
            *(f"  pyribs, {name}: {value}" for name, value in figures["pyribs"].items()),
        ]
    else:
        lines.append("  For the peers, give --peer the Python that has kheperax and ribs.")
    return "\n".join(lines)


def insertions(count: int, batch: int, cvt: int) -> dict[str, Any]:
    """Candidates with many ties in fitness, many of them on the borders of cells."""
    rng = np.random.default_rng(0)
    points = rng.uniform(0, 1, (count, 2)).round(3)
    points[::2] = points[::2] / 5  # crowded, so that cells are fought over
    return {
        "fitness": rng.integers(0, 5, count).tolist(),
        "descriptors": points.round(3).tolist(),
        "batch": batch,
        "centres": mt.map_elites(SQUARE, 1, cvt=cvt).cells.centres.tolist(),
    }


def _speed(seconds: float) -> str:
    return f"{1e3 * seconds:,.1f} ms a batch, {STEPS / seconds / 1e6:.2f} million steps a second"


def _asker(python: Path) -> Any:
    def ask(job: str, **request: Any) -> dict[str, Any]:
        command = [python, Path(__file__).with_name("kheperax_peer.py")]
        text = json.dumps(request | {"job": job})
        return json.loads(subprocess.check_output(command, input=text, text=True))

    return ask


def _our_seconds(seconds: float) -> float:
    def loop(state: Any, generations: Any) -> Any:
        return jax.lax.fori_loop(
            0, generations, lambda _, s: step(key, SEARCH, PROBLEM, s)[0], state
        )

    key = mt.key(0)
    state, _ = jax.jit(begin_stage)(key, SEARCH, PROBLEM, SEARCH.init(key))
    return best_of({0: Loop(loop, state, 1, seconds / 5)})[0].microseconds_per_generation / 1e6


def _agreeing(theirs: dict[str, Any]) -> int:
    scores, _ = PROBLEM.evaluate(mt.key(0), jax.numpy.array(theirs["vectors"]), None)
    return int(
        (np.linalg.norm(scores.descriptor - np.array(theirs["descriptors"]), axis=1) < NEAR).sum()
    )


def _searches(theirs: dict[str, list[float]], seeds: int, batches: int) -> dict[str, str]:
    stages = [mt.Stage(PROBLEM, batches)]
    runs = [mt.evolve(mt.key(seed), SEARCH, stages)[0].history.evolver for seed in range(seeds)]

    def interval(values: list[float]) -> str:
        low, high = stats.ttest_1samp(values, 0).confidence_interval()
        return f"{np.mean(values):.4g} [{low:.4g}, {high:.4g}]"

    return {
        name: f"ours {interval([float(run[name][-1]) for run in runs])}, theirs {interval(values)}"
        for name, values in theirs.items()
    }


def _like_pyribs(case: dict[str, Any], theirs: dict[str, Any]) -> dict[str, Any]:
    points, batch, found = np.float32(case["descriptors"]), case["batch"], {}
    numbers = np.arange(len(points), dtype=np.float32)[:, None]
    offered = numbers, mt.Scores(np.float32(case["fitness"]), descriptor=points)
    for name, cells in {"grid": {"grid": [50, 50]}, "cvt": {"cvt": len(case["centres"])}}.items():
        search = mt.map_elites(SQUARE, 1, **cells)
        state, tell = mt.init(mt.key(0), search), jax.jit(mt.tell)
        for first in range(0, len(points), batch):
            state = tell(mt.key(0), search, state, *mt.take(offered, slice(first, first + batch)))
        elites = jax.device_get(search.population(state))
        ours = {(cell, elites.genomes[cell, 0]) for cell in np.flatnonzero(state.is_filled)}
        others = set(map(tuple, theirs[name]))
        found[name] = (
            f"{len(ours & others):,} cells have the same elite, and {len(ours ^ others)} differ"
        )
    error = np.abs(mt.novelty(points[:batch], points[batch:]) - np.array(theirs["novelty"])).max()
    return found | {"novelty": f"the largest difference is {error:.1e}"}
