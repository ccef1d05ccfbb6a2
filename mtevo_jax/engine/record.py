"""What a generation leaves in the history."""

import jax.numpy as jnp
from jaxtyping import Array, Float, Int32

from mtevo_jax.core.population import Scores, merit
from mtevo_jax.core.pytree import pytree, take


@pytree
class Record:
    best: Scores  # of the population's fittest individual
    mean: Float[Array, "*generations"]  # of the population's valid scores
    invalid: Int32[Array, "*generations"]  # evaluations that gave NaN or an infinity


def make_record(population: Scores, evaluated: Scores) -> Record:
    valid = jnp.isfinite(population.fitness)
    total = _ordered_sum(jnp.where(valid, population.fitness, 0))
    return Record(
        best=take(population, jnp.argmax(merit(population.fitness))),
        mean=total / valid.sum(dtype=total.dtype),
        invalid=(~jnp.isfinite(evaluated.fitness)).sum(dtype=jnp.int32),
    )


def _ordered_sum(values: Float[Array, " individuals"]) -> Float[Array, ""]:
    """A sum in a fixed order. XLA picks a reduction's order by the size of the batch."""
    values = jnp.pad(values, (0, 2 ** (len(values) - 1).bit_length() - len(values)))
    while len(values) > 1:
        values = values[: len(values) // 2] + values[len(values) // 2 :]
    return values[0]
