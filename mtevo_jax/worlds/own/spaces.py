"""A network's outputs, each from 0 to 1, as an action of one of gymnax's spaces."""

import math
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Float32

from mtevo_jax.inputs.errors import InputError

# The nearest that an output comes to 0 or 1, where it stands for an action with no bound.
NEAREST_END = 2.0**-24


def output_count(space: Any) -> int:
    return int(space.n) if _is_discrete(space) else math.prod(space.shape)


def action_of(outputs: Float32[Array, " outputs"], space: Any) -> Array:
    """The highest output picks a discrete action. In a box, each is scaled to its bounds.

    With no bound an action is its output's logit, and with one it lies the output's odds from it.
    """
    dtype = jnp.result_type(getattr(space, "dtype", int if _is_discrete(space) else float))
    if _is_discrete(space):
        return outputs.argmax().astype(dtype)
    shares, low, high = outputs.reshape(space.shape), space.low, space.high
    inside = jnp.clip(shares, NEAREST_END, 1 - NEAREST_END)
    odds = inside / (1 - inside)
    # Many environments write the largest float for a bound that they do not have.
    has_low, has_high = (jnp.abs(one) < jnp.finfo(jnp.float32).max / 2 for one in (low, high))
    open_ended = jnp.where(has_low, low + odds, jnp.where(has_high, high - 1 / odds, jnp.log(odds)))
    action = jnp.where(has_low & has_high, low + shares * (high - low), open_ended)
    return action if jnp.issubdtype(dtype, jnp.floating) else jnp.round(action).astype(dtype)


def _is_discrete(space: Any) -> bool:
    """And if not, it is a box."""
    if hasattr(space, "n") and not getattr(space, "shape", ()):
        return True
    if all(hasattr(space, name) for name in ("low", "high", "shape")):
        return False
    raise InputError(
        f"a network can act in a Discrete or a Box space, but this is a {type(space).__name__}. "
        "Give Gymnax a policy(genome, observation) that makes the action."
    )
