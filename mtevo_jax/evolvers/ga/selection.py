"""Who breeds, and who survives. Both return indices."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int32, Key

from mtevo_jax.core import draws
from mtevo_jax.core.population import Scores, merit
from mtevo_jax.core.sums import at_least_32_bits, headroom
from mtevo_jax.kernel.fusing import fuse_on_cpu


def roulette(key: Key[Array, ""], scores: Scores, count: int) -> Int32[Array, " count"]:
    """Select parents at random, with replacement, in proportion to their fitness.

    If any fitness is negative, all are raised until the lowest is 0. If all are then 0, the draw is
    uniform. An invalid score is drawn only when no score is valid.

    Args:
        key: A JAX random key.
        scores: The scores of the individuals to choose from.
        count: The number of parents to pick.

    Returns:
        The parents' indices, which may repeat.
    """
    return _spin(key, scores.fitness, count)


@fuse_on_cpu
def _spin(
    key: Key[Array, ""], fitness: Float[Array, " individuals"], count: int
) -> Int32[Array, " count"]:
    wheel = jnp.cumsum(_tickets(fitness), dtype=jnp.int32).astype(jnp.float32)
    spins = draws.unit(draws.words(key, count)) * wheel[-1]
    # Comparing every pair is one kernel, but its cost grows with the square.
    method = "compare_all" if len(wheel) <= 256 else "scan"
    return jnp.searchsorted(wheel, spins, side="right", method=method).astype(jnp.int32)


def tournament(
    key: Key[Array, ""], scores: Scores, count: int, size: int = 4
) -> Int32[Array, " count"]:
    """Select each parent as the fittest of a few individuals, drawn with replacement.

    Args:
        key: A JAX random key.
        scores: The scores of the individuals to choose from.
        count: The number of parents to pick.
        size: The number of individuals in each tournament.

    Returns:
        The parents' indices, which may repeat.
    """
    entrants = draws.below(draws.words(key, count, size), len(scores.fitness))
    return entrants[jnp.arange(count), jnp.argmax(merit(scores.fitness)[entrants], axis=1)]


def keep_best(key: Key[Array, ""], scores: Scores, count: int) -> Int32[Array, " count"]:
    """Pick the fittest individuals as the survivors. An invalid score ranks last.

    Args:
        key: A JAX random key, which is not used.
        scores: The scores of the individuals to choose from.
        count: The number of survivors.

    Returns:
        The survivors' indices, best first. On a tie the lower index goes first.

    Examples:
        >>> import jax.numpy as jnp
        >>> import mtevo_jax as mt
        >>> scores = mt.Scores(jnp.array([0.2, jnp.nan, 0.9, 0.5]))
        >>> mt.keep_best(mt.key(0), scores, 2).tolist()
        [2, 3]
    """
    return lax.top_k(merit(scores.fitness), count)[1]


def _tickets(fitness: Float[Array, " individuals"]) -> Int32[Array, " individuals"]:
    """Shares of the wheel as integers, whose sum is the same in any order and on any device."""
    valid = jnp.isfinite(fitness)
    share = at_least_32_bits(jnp.where(valid, fitness, 0))
    share *= headroom(share)
    share = jnp.where(valid, share - jnp.minimum(share.min(), 0), 0)
    largest = share.max()
    max_tickets = 2.0 ** (30 - len(fitness).bit_length())
    tickets = (share * _inverse_power_of_two(largest) * max_tickets).astype(jnp.int32)
    return jnp.where(largest > 0, tickets, valid | ~valid.any())


def _inverse_power_of_two(value: Float[Array, ""]) -> Float[Array, ""]:
    """The power of two that scales `value` into [1, 2), so that scaling rounds nothing."""
    limits = jnp.finfo(value.dtype)
    exponent = lax.bitcast_convert_type(value, f"int{limits.bits}") >> limits.nmant
    highest = 2 * limits.maxexp - 2
    inverse = jnp.clip(highest - exponent, 1, highest)
    return lax.bitcast_convert_type(inverse << limits.nmant, value.dtype)
