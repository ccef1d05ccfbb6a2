"""Judge one island's species, and share the next generation out among them."""

import dataclasses

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int32

from mtevo_jax.core.population import merit
from mtevo_jax.core.pytree import choose, take
from mtevo_jax.core.sums import (
    at_least_32_bits,
    divide,
    headroom,
    multiply,
    multiply_add,
    ordered_sum,
    unscaled,
)
from mtevo_jax.evolvers.neat.rates import Rates
from mtevo_jax.evolvers.neat.species import UNPLACED, Achievements, Species
from mtevo_jax.networks.graph.genomes import Graphs

# Products such as 0.1 x 30 must not cross a whole number by rounding.
SLACK = 1e-4


def judge(
    species: Species,
    genomes: Graphs,
    fitness: Float[Array, " places"],
    membership: Int32[Array, " places"],
    rates: Rates,
) -> tuple[Species, Float[Array, " slots"], Bool[Array, " slots"]]:
    """Enter this generation's achievements. Also gives each species' score, and whether it lives.

    An invalid fitness counts as 0, or as the lowest if any is negative.
    """
    slot = jnp.arange(len(membership))
    belongs, used = membership == slot[:, None], slot < species.count
    ranked = at_least_32_bits(jnp.where(membership == UNPLACED, -jnp.inf, merit(fitness)))
    scale = headroom(ranked)
    floor = jnp.minimum(jnp.where(jnp.isfinite(ranked), ranked, 0).min(), 0) * scale
    totals = ordered_sum(jnp.where(belongs, jnp.maximum(ranked * scale, floor), 0).T)
    mean = divide(totals, jnp.maximum(belongs.sum(axis=1, dtype=jnp.int32), 1))

    young = species.age < multiply_add(rates.young_age_fraction, rates.max_stagnation, -SLACK)
    old = species.age > multiply_add(rates.old_age_fraction, rates.max_stagnation, SLACK)
    factor = jnp.where(young, rates.young_boost, jnp.where(old, rates.old_penalty, 1))
    score = jnp.where(used, multiply(mean - floor, factor), 0).astype(ranked.dtype)

    own = jnp.where(belongs, ranked, -jnp.inf)
    best, before = own.max(axis=1), species.achievements
    best_member = jnp.argmax(belongs & (own == best[:, None]), axis=1)
    fitter = (best > before.best_fitness) | (before.best_score == -jnp.inf)
    # Unlike the share, the score that must improve does not depend on the other species.
    standing = unscaled(score + floor, scale)
    holds_best = slot == membership[jnp.argmax(ranked)]
    after = Achievements(
        best_fitness=jnp.maximum(best, before.best_fitness),
        best_score=jnp.where(used, jnp.maximum(standing, before.best_score), -jnp.inf),
        stagnant_for=jnp.where(fitter | (standing > before.best_score), 0, before.stagnant_for + 1),
        holds_best_ever=jnp.where(
            ranked.max() > species.best_ever, holds_best, before.holds_best_ever
        ),
    )
    protected = holds_best | (after.holds_best_ever & rates.protect_best_ever)
    judged = dataclasses.replace(
        species,
        representatives=choose(fitter, take(genomes, best_member), species.representatives),
        age=species.age + 1,
        achievements=after,
        best_ever=jnp.maximum(ranked.max(), species.best_ever),
    )
    lives = used & (protected | (after.stagnant_for < rates.max_stagnation))
    # Where no species has a score, those with a valid member still come before those with none.
    return judged, jnp.where((lives & (score > 0)).any(), score, jnp.isfinite(best)), lives


def share_out(
    children: Int32[Array, ""], score: Float[Array, " slots"], lives: Bool[Array, " slots"]
) -> Int32[Array, " slots"]:
    """In proportion to score, or evenly if all are 0. The largest remainders round up."""
    score = jnp.where(lives, score, 0)
    score = jnp.where(score.max() > 0, divide(score, score.max()), lives)
    exact = multiply(divide(score, ordered_sum(score)), children)
    whole = jnp.floor(exact).astype(jnp.int32)
    remainder = jnp.where(score > 0, exact - whole, -1)
    place = jnp.argsort(jnp.argsort(-remainder, stable=True))
    return whole + (place < children - whole.sum(dtype=jnp.int32))
