"""Arithmetic that is the same on every device, and in a batch of any size."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from mtevo_jax.kernel.fusing import fuse


def ordered_sum(values: Float[Array, "terms *rest"]) -> Float[Array, "*rest"]:
    """Over the first axis, in a fixed order. XLA picks a reduction's order by the whole shape."""
    spare = 2 ** (len(values) - 1).bit_length() - len(values)
    values = jnp.pad(values, [(0, spare)] + [(0, 0)] * (values.ndim - 1))
    while len(values) > 1:
        values = values[: len(values) // 2] + values[len(values) // 2 :]
    return values[0]


def exactly(formula: Callable[..., Array]) -> Callable[..., Array]:
    """A formula of scalars, applied to each element, with every step rounded as IEEE says.

    XLA fuses a product into a sum on some devices, and on a card it divides approximately.
    """
    return jax.jit(jnp.vectorize(fuse(formula)))


divide = exactly(jnp.divide)
multiply = exactly(jnp.multiply)
multiply_add = exactly(lambda a, b, c: a * b + c)
