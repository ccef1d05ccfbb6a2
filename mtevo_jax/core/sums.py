"""Sums and quotients that are the same on every device, and in a batch of any size."""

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


@jax.jit
def divide(total: Float[Array, "*shape"], count: Float[Array, ""]) -> Float[Array, "*shape"]:
    """Rounded as IEEE says. XLA multiplies by a reciprocal at times, and on a card approximates."""
    return jnp.vectorize(fuse(jnp.divide))(total, count)
