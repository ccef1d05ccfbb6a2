"""Time a compiled loop of generations."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import jax
import numpy as np

from mtevo_jax.core.pytree import program

MAX_GENERATIONS = 1000  # in one call
REPEATS = 3
ROUNDS = 10

K = TypeVar("K")


@dataclass(frozen=True)
class Timing:
    microseconds_per_generation: float
    compile_seconds: float | None


class Loop:
    """`loop(state, generations)` gives the next state. A sample takes about `seconds`.

    With several runs, `state` has an axis of runs, and the time is each run's share.
    """

    def __init__(
        self, loop: Callable[[Any, Any], Any], state: Any, runs: int, seconds: float
    ) -> None:
        started = time.perf_counter()
        mapped = loop if runs == 1 else jax.vmap(loop, in_axes=(0, None))
        self._compiled = program(mapped).lower(state, np.int32(1)).compile()
        self._compile_seconds, self._state, self._runs = time.perf_counter() - started, state, runs
        self._seconds_each(1)  # the first call also loads the program
        self._generations = int(np.clip(seconds / self._seconds_each(3), 1, MAX_GENERATIONS))

    @property
    def bytes(self) -> int:
        """Of its arguments, its results and its working memory, as XLA counts them."""
        sizes = self._compiled.memory_analysis()
        return sizes.argument_size_in_bytes + sizes.output_size_in_bytes + sizes.temp_size_in_bytes

    def sample(self) -> Timing:
        return Timing(
            1e6 * self._seconds_each(self._generations) / self._runs, self._compile_seconds
        )

    def _seconds_each(self, generations: int) -> float:
        started = time.perf_counter()
        self._state = jax.block_until_ready(self._compiled(self._state, np.int32(generations)))
        return (time.perf_counter() - started) / generations


def best_of(loops: Mapping[K, Loop]) -> dict[K, Timing]:
    """They are interleaved, so that a machine's drifting speed favours none."""
    rounds = [{name: loop.sample() for name, loop in loops.items()} for _ in range(ROUNDS)]
    return {
        name: min((one[name] for one in rounds), key=lambda t: t.microseconds_per_generation)
        for name in loops
    }
