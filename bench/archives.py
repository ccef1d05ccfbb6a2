"""What ten times the cells, the batch or the walls costs, in Kheperax's MAP-Elites example."""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import jax
import numpy as np
from timing import Loop, best_of

import mtevo_jax as mt
from mtevo_jax.engine.stage import begin_stage, step
from mtevo_jax.worlds.maze.files import maze_text
from mtevo_jax.worlds.maze.mazes import STANDARD

DECODER = mt.network_decoder("dense", 5, 2, activation="relu")
# By what grows: its sizes, and the settings at one of them.
SERIES = {
    "grid cells": ([2500, 25_000, 250_000], lambda n: {"grid": [50, n // 50]}),
    "CVT cells": ([250, 2500, 25_000], lambda n: {"cvt": n}),
    "batch": ([205, 2050, 20_500], lambda n: {"grid": [50, 50], "batch": n}),
    "walls": ([11, 110, 1100], lambda n: {"grid": [50, 50], "pieces": n // 11}),
    "novelty's population": ([25, 250, 2500], lambda n: {"population": n}),
}


def measure(arguments: argparse.Namespace) -> dict[str, Any]:
    rows = []
    for name, (sizes, settings) in SERIES.items():
        loops = {size: _loop(arguments.seconds / 10, **settings(size)) for size in sizes}
        rows += [
            {"of": name, "size": size, "bytes": loops[size].bytes, **vars(timing)}
            for size, timing in best_of(loops).items()
        ]
    return {"archives": rows}


def as_text(report: dict[str, Any]) -> str:
    return "\n".join(
        f"{row['of']:22}{row['size']:>8,}{row['microseconds_per_generation'] / 1e3:10.2f} ms"
        f"{row['bytes'] / 2**20:9.2f} MB{row['compile_seconds']:6.1f} s to compile"
        for row in report["archives"]
    )


def _loop(seconds: float, pieces: int = 1, population: int = 0, **settings: Any) -> Loop:
    """Each wall is cut into that many pieces, so that the maze stays the same."""
    maze, shares = STANDARD["kheperax"], np.linspace(0, 1, pieces + 1)[:, None]
    cuts = [first + shares * (last - first) for first, last in np.reshape(maze.walls, (-1, 2, 2))]
    walls = np.vstack([np.hstack([points[:-1], points[1:]]) for points in cuts]).tolist()
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "maze.csv")).write_text(
            maze_text(maze.model_copy(update={"walls": walls}))
        )
        world = mt.maze_problem(path)
    search: Any = mt.map_elites(world.descriptors, DECODER.size, **{"batch": 2048} | settings)
    if population:
        search = mt.NoveltySearch(mt.vector_ga(DECODER.size, population=population))
    key, problem = mt.key(0), mt.Decoded(world, DECODER)

    def loop(state: Any, generations: Any) -> Any:
        return jax.lax.fori_loop(
            0, generations, lambda _, s: step(key, search, problem, s)[0], state
        )

    return Loop(loop, jax.jit(begin_stage)(key, search, problem, search.init(key))[0], 1, seconds)
