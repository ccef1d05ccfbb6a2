"""NSGA-II (Deb et al., 2002), as two operators that take the part scores for objectives.

A genome whose fitness or any part is invalid ranks behind all the others.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int32, Key

from mtevo_jax.core import draws
from mtevo_jax.core.dominance import non_dominated_ranks, objectives
from mtevo_jax.core.population import Scores
from mtevo_jax.core.sums import at_least_32_bits, divide, headroom


def crowded_tournament(key: Key[Array, ""], scores: Scores, count: int) -> Int32[Array, " count"]:
    """Select parents as NSGA-II does, with the part scores as the objectives.

    Of two individuals drawn at random, the one on the better front wins. On the same front, the one
    with the larger crowding distance wins. A genome whose fitness or any part is invalid ranks
    last. Use it as a `GeneticAlgorithm`'s `select`, with `survive=keep_fronts`.

    Args:
        key: A JAX random key.
        scores: The scores of the individuals to choose from. They need two or more parts.
        count: The number of parents to pick.

    Returns:
        The parents' indices, which may repeat.
    """
    ranks, room = _standing(scores)
    one, other = draws.below(draws.words(key, 2, count), len(ranks))
    wins = jnp.where(
        ranks[one] == ranks[other], room[one] >= room[other], ranks[one] < ranks[other]
    )
    return jnp.where(wins, one, other)


def keep_fronts(key: Key[Array, ""], scores: Scores, count: int) -> Int32[Array, " count"]:
    """Pick survivors as NSGA-II does, with the part scores as the objectives.

    It keeps whole fronts, best first. Of the front that does not fit, it keeps those with the
    largest crowding distance. A genome whose fitness or any part is invalid ranks last.

    Args:
        key: A JAX random key, which is not used.
        scores: The scores of the individuals to choose from. They need two or more parts.
        count: The number of survivors.

    Returns:
        The survivors' indices, best first.
    """
    ranks, room = _standing(scores)
    return jnp.lexsort((-room, ranks))[:count].astype(jnp.int32)


def crowding_distances(
    points: Float[Array, "points objectives"], ranks: Int32[Array, " points"]
) -> Float[Array, " points"]:
    """The gaps between a point's neighbours on its front, each as a share of the front's span.

    A front's two ends in an objective have infinite room, unless all the front ties in that
    objective and not in another: which points are then the ends is an accident of their order.
    """
    points = at_least_32_bits(jnp.where(jnp.isfinite(points).all(axis=1)[:, None], points, 0))
    points *= headroom(points)
    highest = jax.ops.segment_max(points, ranks, len(points))
    spans = (highest - jax.ops.segment_min(points, ranks, len(points)))[ranks]
    counts = (spans > 0) | (spans == 0).all(axis=1, keepdims=True)

    total = jnp.zeros(len(points), points.dtype)
    for column, span, counted in zip(points.T, spans.T, counts.T, strict=True):
        order = jnp.lexsort((column, ranks))
        values, fronts = column[order], ranks[order]
        padded = jnp.pad(fronts, 1, constant_values=-1)
        inside = (padded[:-2] == fronts) & (padded[2:] == fronts)
        widths = jnp.roll(values, -1) - jnp.roll(values, 1)
        gaps = jnp.where(inside, divide(widths, jnp.where(span > 0, span, 1)[order]), jnp.inf)
        total = total.at[order].add(jnp.where(counted[order], gaps, 0))
    return total


def _standing(scores: Scores) -> tuple[Array, Array]:
    points = objectives(scores)
    ranks = non_dominated_ranks(points)
    return ranks, crowding_distances(points, ranks)
