"""Keep XLA's CPU compiler from fusing what runs faster apart."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import lax

T = TypeVar("T")


def apart(function: Callable[..., T], *operands: Any) -> T:
    """`function(*operands)`, with its operands and its result each computed once, into memory.

    A fused loop recomputes a value at each use, is only as many lanes wide as its widest type
    allows, and is not vectorised at all across a pad or a concatenation. JAX 0.10 drops an
    `optimization_barrier` before it fuses, but keeps a branch that the barrier decides. On a GPU
    a branch would wait for the host, so there this is a plain call.
    """
    call = jax.jit(lambda *operands: function(*operands))  # so that three uses share one trace
    shapes = call.eval_shape(*operands)

    def never(*_: Any) -> T:
        return jax.tree.map(lambda leaf: jnp.zeros(leaf.shape, leaf.dtype), shapes)

    def in_a_branch(*operands: Any) -> T:
        return lax.cond(lax.optimization_barrier(jnp.array(True)), call, never, *operands)

    return lax.platform_dependent(*operands, cpu=in_a_branch, default=call)
