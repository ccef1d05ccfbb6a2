"""Time a compiled loop of generations."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from mtevo_jax.core.compilation import program

MOST_GENERATIONS = 1000  # in one call
REPEATS = 3


@dataclass(frozen=True)
class Timing:
    microseconds_per_generation: float
    compile_seconds: float | None


def time_loop(loop: Callable[[Any, Any], Any], state: Any, runs: int, seconds: float) -> Timing:
    """`loop(state, generations)` gives the next state. The best of a few repeats counts.

    With several runs, `state` has an axis of runs, and the time is each run's share.
    """
    started = time.perf_counter()
    mapped = loop if runs == 1 else jax.vmap(loop, in_axes=(0, None))
    compiled = program(mapped).lower(state, np.int32(1)).compile()
    compile_seconds = time.perf_counter() - started

    def seconds_each(generations: int) -> float:
        nonlocal state
        started = time.perf_counter()
        state = jax.block_until_ready(compiled(state, np.int32(generations)))
        return (time.perf_counter() - started) / generations

    seconds_each(1)  # the first call also loads the program
    generations = int(np.clip(seconds / REPEATS / seconds_each(3), 1, MOST_GENERATIONS))
    best = min(seconds_each(generations) for _ in range(REPEATS))
    return Timing(best * 1e6 / runs, compile_seconds)
