"""Sort a population into Pareto fronts, on the device."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int32

from mtevo_jax.core.population import Scores


def objectives(scores: Scores) -> Float[Array, "points objectives"]:
    """The part scores, in the order of their names. All are NaN where the fitness is invalid."""
    if len(scores.parts) < 2:
        raise ValueError(
            f"NSGA-II needs two or more part scores, but the problem gives {list(scores.parts)}"
        )
    points = jnp.stack([scores.parts[name] for name in sorted(scores.parts)], axis=1)
    return jnp.where(jnp.isfinite(scores.fitness)[:, None], points, jnp.nan)


def non_dominated_ranks(points: Float[Array, "points objectives"]) -> Int32[Array, " points"]:
    """Sort points into Pareto fronts.

    One point dominates another if it is no lower in any objective, and higher in at least one.

    Args:
        points: A row for each point, and a column for each objective. Higher is better.

    Returns:
        Each point's front: 0 if none dominates it, 1 for the front behind those, and so on. A point
        with a NaN or an infinity is behind all the others.

    Examples:
        >>> import jax.numpy as jnp
        >>> import mtevo_jax as mt
        >>> mt.non_dominated_ranks(jnp.array([[1.0, 3.0], [3.0, 1.0], [1.0, 1.0]])).tolist()
        [0, 0, 1]
    """
    valid = jnp.isfinite(points).all(axis=1, keepdims=True)
    columns = jnp.where(valid, points, -jnp.inf).T
    no_worse = jnp.stack([column[:, None] >= column for column in columns]).all(axis=0)
    beats = no_worse & ~no_worse.T

    def peel(state: tuple[Array, Array]) -> tuple[Array, Array]:
        ranks, left = state
        left = (beats & left[:, None]).any(axis=0)
        return ranks + left, left

    start = jnp.zeros(len(points), jnp.int32), jnp.ones(len(points), bool)
    return lax.while_loop(lambda state: state[1].any(), peel, start)[0]
