"""Choose each child's parents, within its species."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int32, Key

from mtevo_jax.core import draws
from mtevo_jax.core.dominance import non_dominated_ranks, objectives
from mtevo_jax.core.population import Scores, merit
from mtevo_jax.core.pytree import pytree
from mtevo_jax.core.sums import multiply_add
from mtevo_jax.evolvers.neat.rates import Rates
from mtevo_jax.evolvers.neat.sharing import SLACK
from mtevo_jax.evolvers.neat.species import UNPLACED


@pytree
class Parents:
    """A child that is not a cross has the same parent twice. An elite is not mutated."""

    mother: Int32[Array, "*children"]
    father: Int32[Array, "*children"]
    elite: Bool[Array, "*children"]


def choose_parents(
    key: Key[Array, ""],
    fitness: Float[Array, " places"],
    membership: Int32[Array, " places"],
    children: Int32[Array, " slots"],
    rates: Rates,
) -> Parents:
    """Children come species by species. A parent wins a tournament of two among its best."""
    place, fitness = jnp.arange(len(fitness), dtype=jnp.int32), merit(fitness)
    last_if_empty = jnp.where(membership == UNPLACED, len(place), membership)
    ranked = jnp.lexsort((-fitness, last_if_empty)).astype(jnp.int32)
    sizes = (membership == place[:, None]).sum(axis=1, dtype=jnp.int32)
    pools = multiply_add(rates.survival_fraction, sizes, -SLACK)
    pools = jnp.maximum(jnp.ceil(pools), 1).astype(jnp.int32)

    ends = jnp.cumsum(children, dtype=jnp.int32)
    species = jnp.minimum((ends <= place[:, None]).sum(axis=1, dtype=jnp.int32), len(place) - 1)
    best = (jnp.cumsum(sizes, dtype=jnp.int32) - sizes)[species]
    random_words = draws.words(key, 5, len(place))
    drawn = ranked[best + draws.below(random_words[:4], pools[species])]
    mother, father = jnp.where(fitness[drawn[2:]] > fitness[drawn[:2]], drawn[2:], drawn[:2])

    elite = (place == (ends - children)[species]) & rates.copy_best
    mates = ~elite & (draws.unit(random_words[4]) < rates.crossover_rate)
    mother = jnp.where(elite, ranked[best], mother)
    return Parents(mother, jnp.where(mates, father, mother), elite)


def pareto_standing(scores: Scores) -> Float[Array, " places"]:
    """Higher for an earlier front over the part scores, and within a front for more fitness."""
    ranks, fitness = non_dominated_ranks(objectives(scores)), merit(scores.fitness)
    is_behind = jnp.where(
        ranks[:, None] == ranks, fitness[:, None] < fitness, ranks[:, None] > ranks
    )
    return -is_behind.sum(axis=1, dtype=jnp.int32).astype(jnp.float32)
