"""What a generation leaves in the history."""

import jax.numpy as jnp
from jaxtyping import Array, Float, Int32

from mtevo_jax.core.population import Scores, merit
from mtevo_jax.core.pytree import pytree, take
from mtevo_jax.core.sums import ordered_mean


@pytree
class Record:
    best: Scores  # of the population's fittest individual
    mean: Float[Array, "*generations"]  # of the population's valid scores
    invalid: Int32[Array, "*generations"]  # evaluations that gave NaN or an infinity
    evolver: dict[str, Array]  # whatever it says of itself


def make_record(population: Scores, evaluated: Scores, evolver: dict[str, Array]) -> Record:
    valid = jnp.isfinite(population.fitness)
    return Record(
        best=take(population, jnp.argmax(merit(population.fitness))),
        mean=ordered_mean(jnp.where(valid, population.fitness, 0), valid.sum(dtype=jnp.int32)),
        invalid=(~jnp.isfinite(evaluated.fitness)).sum(dtype=jnp.int32),
        evolver=evolver,
    )
