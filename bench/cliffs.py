"""Where `fuse` might lose to `vmap`: in time, in memory, and in the time to compile."""

import sys
import time
from argparse import Namespace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from episodes import compare
from jax import Array, lax
from programs import PROGRAMS
from worlds import World

import mtevo_jax as mt

OPERATIONS, WIDTHS = (250, 2000), (3, 8, 16, 32, 64)


def long_steps(operations: int, gain: Array, start: Array) -> Array:
    def step(x: Array, _: None) -> tuple[Array, None]:
        v = x
        for n in range(operations // 5):
            if n % 4:
                v, x = (x * x * 0.1 - v * (0.01 * n)) / (1.5 + jnp.abs(x)), v
            else:
                v, x = jnp.tanh(x * gain + jnp.roll(v, 1)) * 0.9, v
        return x + v * 0.1, None

    return lax.scan(step, start, length=100)[0]


def with_frames(stride: Array) -> tuple[Array, Array]:
    """A score, and frames that only a replay would use."""

    def step(counts: Array, t: Array) -> tuple[Array, Array]:
        counts = counts.at[(t * stride) % 32, t % 32].add(1.0)
        return counts, counts

    counts, frames = lax.scan(step, jnp.zeros((32, 32)), jnp.arange(500))
    return counts[0].sum(), frames


def measure(arguments: Namespace) -> dict[str, Any]:
    times = {}
    for name, program in PROGRAMS.items():
        print(f"measuring: {name}", file=sys.stderr)
        world = World(program.episode, tuple(program.arguments()), program.axes)
        times[name] = compare(world, arguments.seconds)
    compiling = {}
    for operations in OPERATIONS:
        for width in WIDTHS:
            print(f"compiling: {operations} operations on {width} numbers", file=sys.stderr)
            episode, given = partial(long_steps, operations), [jnp.ones((64, width))] * 2
            both = [_compile_seconds(f, given) for f in (mt.fuse(episode), episode)]
            compiling[f"{operations} operations on {width} numbers"] = both
    memory = [_temporary_megabytes(f) for f in (mt.fuse(with_frames), with_frames)]
    return {"cliffs": {"times": times, "compile_seconds": compiling, "megabytes": memory}}


def _compile_seconds(episode: Any, given: list[Array]) -> float:
    started = time.process_time()
    jax.jit(jax.vmap(episode)).lower(*given).compile()
    return time.process_time() - started


def _temporary_megabytes(episode: Any) -> float:
    scores = jax.jit(lambda strides: jax.vmap(episode)(strides)[0]).lower(jnp.arange(256))
    return scores.compile().memory_analysis().temp_size_in_bytes / 2**20


def as_text(figures: dict[str, Any]) -> str:
    found = figures["cliffs"]
    rows = {f"{name}, ms": (row["fuse_ms"], row["vmap_ms"]) for name, row in found["times"].items()}
    rows |= {f"compiling {name}, s": both for name, both in found["compile_seconds"].items()}
    rows["memory with a dropped result, MB"] = found["megabytes"]
    lines = [f"{'':48} {'fuse':>8} {'vmap':>8} {'fuse / vmap':>12}"]
    lines += [f"{name:48} {a:8.2f} {b:8.2f} {a / b:12.2f}" for name, (a, b) in rows.items()]
    return "\n".join(lines)
