"""The axis of runs in a batch: stacking it, mapping over it, and bringing it to the host."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import jax
import numpy as np

from mtevo_jax.core.compilation import program
from mtevo_jax.core.pytree import take
from mtevo_jax.study.course import Call


@dataclass(frozen=True)
class RunsAxis:
    """Several runs are mapped. A lone one is not: `vmap` would slow its gathers and loops."""

    width: int

    def stack(self, trees: list[Any]) -> Any:
        """On the host, since JAX would compile a program for each number of runs."""

        def stacked(*leaves: Any) -> np.ndarray:
            return np.asarray(without_keys(leaves) if _is_key(leaves[0]) else leaves)

        return self.place(jax.tree.map(stacked, *trees), like=trees[0])

    def place(self, rows: Any, like: Any) -> Any:
        """From the host to the device. `like` shows which leaves are keys."""
        placed = jax.device_put(take(rows, 0) if self.width == 1 else rows)
        return jax.tree.map(
            lambda model, leaf: (
                jax.random.wrap_key_data(leaf, dtype=model.dtype) if _is_key(model) else leaf
            ),
            like,
            placed,
        )

    def fetch(self, tree: Any) -> Any:
        """On the host, and always with an axis of runs."""
        return take(jax.device_get(without_keys(tree)), None if self.width == 1 else slice(None))

    def compiled(self, function: Callable[..., Any], shared: int = 0) -> Any:
        """The last `shared` arguments are the same for every run."""
        return _compiled(function, shared, mapped=self.width > 1)


def make_calls(calls: Sequence[Call], runs: int, width: int) -> list[Any]:
    """The results of that many runs' calls. Those of one function and shape are made at once.

    They are filled up as if there were `width` runs, so that no other size is compiled.
    """
    alike: dict[Hashable, list[int]] = {}
    for number, (function, arguments) in enumerate(calls):
        leaves, structure = jax.tree.flatten(arguments)
        shapes = tuple(getattr(leaf, "shape", ()) for leaf in leaves)
        alike.setdefault((function, structure, shapes), []).append(number)
    results: dict[int, Any] = {}
    for numbers in alike.values():
        axis = RunsAxis(-(-len(numbers) // runs) * width)
        given = [calls[n].arguments for n in numbers]
        stacked = axis.stack(given + given[-1:] * (axis.width - len(given)))
        found = axis.fetch(axis.compiled(calls[numbers[0]].function)(*stacked))
        for row, number in enumerate(numbers):
            results[number] = take(found, row)
    return [results[number] for number in range(len(calls))]


def without_keys(tree: Any) -> Any:
    """NumPy cannot hold a key, only its words."""
    return jax.tree.map(lambda leaf: jax.random.key_data(leaf) if _is_key(leaf) else leaf, tree)


def _is_key(leaf: Any) -> bool:
    return hasattr(leaf, "dtype") and jax.numpy.issubdtype(leaf.dtype, jax.dtypes.prng_key)


@cache
def _compiled(function: Callable[..., Any], shared: int, *, mapped: bool) -> Any:
    def over_runs(*arguments: Any) -> Any:
        axes = (0,) * (len(arguments) - shared) + (None,) * shared
        return jax.vmap(function, axes)(*arguments)

    return program(over_runs if mapped else function)
