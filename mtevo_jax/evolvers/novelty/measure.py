"""Novelty: the mean distance to the nearest other descriptors."""

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from mtevo_jax.core.sums import at_least_32_bits
from mtevo_jax.evolvers.novelty.neighbours import mean_distances


def novelty(
    descriptors: ArrayLike, others: ArrayLike | None = None, neighbours: int = 15
) -> Float[Array, " points"]:
    """Measure how far each descriptor lies from its nearest neighbours.

    It has the same bits on every device. In a few dimensions, most pairs are never compared.

    Args:
        descriptors: A row for each point.
        others: The points among which to seek the neighbours. By default they are the other rows
            of `descriptors`. A row with a NaN or an infinity is no neighbour.
        neighbours: How many to take. If there are fewer, it takes them all.

    Returns:
        Each point's mean Euclidean distance to those. It is 0 for a point with no neighbour, and
        NaN for one with a NaN or an infinity.

    Examples:
        >>> import mtevo_jax as mt
        >>> mt.novelty([[0, 0], [3, 4], [3, 5]], neighbours=1).tolist()
        [5.0, 1.0, 1.0]
    """
    points = at_least_32_bits(jnp.asarray(descriptors))
    crowd = points if others is None else at_least_32_bits(jnp.asarray(others))
    if points.ndim != 2 or crowd.shape[1:] != points.shape[1:] or neighbours < 1:
        raise ValueError(
            "novelty takes rows of one length, and at least one neighbour; not the shapes "
            f"{points.shape} and {crowd.shape}, and {neighbours}"
        )
    return novelty_among(points, crowd, neighbours, includes_them=others is None)


def novelty_among(
    points: Float[Array, "points dimensions"],
    crowd: Float[Array, "crowd dimensions"],
    neighbours: int,
    includes_them: bool,
) -> Float[Array, " points"]:
    """If the crowd `includes_them`, a point's nearest is itself, and is left out."""
    dtype = jnp.promote_types(points.dtype, crowd.dtype)
    # Halved, which rounds nothing, so that no difference overflows.
    halves, crowd = points.astype(dtype) / 2, crowd.astype(dtype) / 2
    found = 2 * mean_distances(halves, crowd, neighbours, includes_them)
    return jnp.where(jnp.isfinite(points).all(axis=1), found, jnp.nan)
