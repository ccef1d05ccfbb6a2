"""A network's outputs, each from 0 to 1, as an action of one of gymnax's spaces."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float32

from mtevo_jax.core.formatting import shortest
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.networks.control import within
from mtevo_jax.networks.ports import Port


def output_count(space: Any) -> int:
    return int(space.n) if _is_discrete(space) else math.prod(space.shape)


def action_of(outputs: Float32[Array, " outputs"], space: Any) -> Array:
    """The highest output picks a discrete action. In a box, each is scaled to its bounds."""
    dtype = jnp.result_type(getattr(space, "dtype", int if _is_discrete(space) else float))
    if _is_discrete(space):
        return outputs.argmax().astype(dtype)
    action = within(outputs.reshape(space.shape), *_bounds(space))
    return action if jnp.issubdtype(dtype, jnp.floating) else jnp.round(action).astype(dtype)


def action_ports(space: Any) -> tuple[tuple[Port, ...], str | None]:
    """The actions and the rounding with which a `Driver` does what `action_of` does."""
    names = [f"action {number}" for number in range(output_count(space))]
    if _is_discrete(space):
        return tuple(Port(name, is_switch=True) for name in names), "highest"
    lows, highs = (map(shortest, np.broadcast_to(one, space.shape).flat) for one in _bounds(space))
    is_real = jnp.issubdtype(getattr(space, "dtype", float), jnp.floating)
    return tuple(map(Port, names, lows, highs)), None if is_real else "whole"


def _bounds(box: Any) -> tuple[Array, Array]:
    """Many environments write the largest float for a bound that they do not have."""
    limit = jnp.finfo(jnp.float32).max / 2
    has_low, has_high = jnp.abs(box.low) < limit, jnp.abs(box.high) < limit
    return jnp.where(has_low, box.low, -jnp.inf), jnp.where(has_high, box.high, jnp.inf)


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
