"""Arithmetic that gives the same bits on every device, and in a batch of any size."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Real, Shaped

from mtevo_jax.kernel.fusing import fuse

# Enough for a sum of 2^24 terms, with a factor of some hundreds on top.
ROOM = 2.0**32


def ordered_sum(values: Float[Array, "terms *rest"]) -> Float[Array, "*rest"]:
    """Sum over the first axis in a fixed order. XLA's order depends on the whole shape."""
    spare = 2 ** (len(values) - 1).bit_length() - len(values)
    values = jnp.pad(values, [(0, spare)] + [(0, 0)] * (values.ndim - 1))
    while len(values) > 1:
        values = values[: len(values) // 2] + values[len(values) // 2 :]
    return values[0]


def headroom(values: Float[Array, "terms *rest"]) -> Float[Array, "*rest"]:
    """A scale factor that keeps sums of the finite values from overflow and underflow.

    It is 1 unless the values are near a limit of their dtype. Otherwise it is a power of two, so
    scaling is exact.
    """
    limits = jnp.finfo(values.dtype)
    largest = jnp.where(jnp.isfinite(values), jnp.abs(values), 0).max(axis=0)
    up = jnp.where(largest < limits.tiny * ROOM, ROOM, 1)
    return jnp.where(largest > limits.max / ROOM, 1 / ROOM, up).astype(values.dtype)


def unscaled(values: Float[Array, "*any"], factor: Float[Array, "*#any"]) -> Float[Array, "*any"]:
    """Undo a scaling by `headroom`, and keep finite values finite."""
    largest = jnp.finfo(values.dtype).max
    inverse = jnp.where(factor == 1, 1, jnp.where(factor < 1, ROOM, 1 / ROOM))
    return jnp.where(jnp.isfinite(values), jnp.clip(values * inverse, -largest, largest), values)


def at_least_32_bits(values: Real[Array, "*shape"]) -> Float[Array, "*shape"]:
    return values.astype(jnp.promote_types(values.dtype, jnp.float32))


def ordered_mean(values: Real[Array, "terms *rest"], count: ArrayLike) -> Float[Array, "*rest"]:
    """`ordered_sum` divided by `count`. It is finite if the values are."""
    values = at_least_32_bits(values)
    factor = headroom(values)
    return unscaled(divide(ordered_sum(values * factor), jnp.asarray(count, values.dtype)), factor)


def valid_mean(values: Shaped[Array, "terms *rest"]) -> Float[Array, "*rest"]:
    """`ordered_mean` of the finite values, or NaN if there are none."""
    is_valid = jnp.isfinite(values)
    return ordered_mean(jnp.where(is_valid, values, 0), is_valid.sum(axis=0, dtype=jnp.int32))


def exactly(formula: Callable[..., Array]) -> Callable[..., Array]:
    """Vectorise a formula of scalars, with every operation rounded as IEEE 754 specifies.

    XLA fuses multiply-adds on some devices, and divides approximately on a GPU.
    """
    return jax.jit(jnp.vectorize(fuse(formula)))


divide = exactly(jnp.divide)
multiply = exactly(jnp.multiply)
multiply_add = exactly(lambda a, b, c: a * b + c)
