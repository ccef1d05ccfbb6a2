"""Compile a whole program, and learn what can be learnt of a function by tracing it."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax.interpreters.partial_eval import dce_jaxpr

# XLA stops at 256-bit vectors unless asked. Processors without wider ones ignore this.
COMPILER_OPTIONS = {"xla_cpu_prefer_vector_width": 512}


def program(function: Callable[..., Any]) -> Any:
    """`jax.jit` for the outermost function; JAX takes compiler options nowhere else."""
    return jax.jit(function, compiler_options=COMPILER_OPTIONS)


T = TypeVar("T")


def depends_on_first(function: Callable[..., Any], first: Any, *others: Any) -> bool:
    """Whether any array of `first` reaches the result of `function(first, *others)`."""
    jaxpr = jax.make_jaxpr(function)(first, *others).jaxpr
    _, used = dce_jaxpr(jaxpr, [True] * len(jaxpr.outvars))
    return any(used[: len(jax.tree.leaves(first))])


def widened(step: Callable[[T], T], start: T) -> T:
    """`start`, in types that hold whatever any number of steps make of it.

    A compiled loop must keep its types, where a Python loop lets a state that starts at `0` take
    fractions.
    """
    start = jax.tree.map(jnp.asarray, start)
    while True:
        wider = jax.tree.map(
            lambda old, new: (
                old.astype(jnp.result_type(old.dtype, new.dtype)) if old.dtype != new.dtype else old
            ),
            start,
            jax.eval_shape(step, start),
        )
        if _types(wider) == _types(start):
            return start
        start = wider


def in_types_of(model: T, tree: T) -> T:
    """For the result of a step from a state that is `widened`, where this loses nothing."""
    return jax.tree.map(lambda old, new: jnp.asarray(new, old.dtype), model, tree)


def _types(tree: Any) -> list[Any]:
    return [leaf.dtype for leaf in jax.tree.leaves(tree)]
