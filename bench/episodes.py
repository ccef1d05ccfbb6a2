"""Users' worlds under `fuse` and under plain `vmap`, in a small batch and in a large one."""

import sys
import time
from argparse import Namespace
from typing import Any

import jax
from timing import ROUNDS
from worlds import World, worlds

import mtevo_jax as mt
from mtevo_jax.core.pytree import program

ROBOTS = {"cpu": (100, 2048), "gpu": (1024, 131_072)}


def measure(arguments: Namespace) -> dict[str, Any]:
    rows = []
    for robots in ROBOTS.get(jax.default_backend(), ROBOTS["gpu"]):
        for name, world in worlds(robots).items():
            print(f"measuring: {name}, {robots} robots", file=sys.stderr)
            rows.append({"world": name, "robots": robots, **compare(world, arguments.seconds)})
    return {"episodes": rows}


def compare(world: World, seconds: float) -> dict[str, float]:
    """The two are interleaved, and each one's best counts."""
    given, calls, figures = jax.device_put(world.arguments), {}, {}
    for name, episode in {"fuse": mt.fuse(world.episode), "vmap": world.episode}.items():
        started = time.perf_counter()
        calls[name] = program(jax.vmap(episode, world.axes)).lower(*given).compile()
        figures[f"{name}_compile_seconds"] = time.perf_counter() - started
    times: dict[str, list[float]] = {name: [] for name in calls}
    while len(times["fuse"]) < 3 or (len(times["fuse"]) < ROUNDS and sum(times["vmap"]) < seconds):
        for name, call in calls.items():
            started = time.perf_counter()
            jax.block_until_ready(call(*given))
            times[name].append(time.perf_counter() - started)
    return figures | {f"{name}_ms": 1e3 * min(each) for name, each in times.items()}


def as_text(figures: dict[str, Any]) -> str:
    layout = "{:18} {:>8} {:>10} {:>10} {:>12} {:>24}"
    lines = [
        layout.format(
            "world", "robots", "fuse ms", "vmap ms", "vmap / fuse", "compile s (fuse, vmap)"
        )
    ]
    for row in figures["episodes"]:
        fused, plain = row["fuse_ms"], row["vmap_ms"]
        compiling = "{fuse_compile_seconds:.1f}, {vmap_compile_seconds:.1f}".format(**row)
        cells = f"{row['robots']:,}", f"{fused:,.2f}", f"{plain:,.2f}", f"{plain / fused:.1f}"
        lines.append(layout.format(row["world"], *cells, compiling))
    return "\n".join(lines)
