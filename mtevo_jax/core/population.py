"""Genomes, their scores, and the one order in which scores rank."""

from dataclasses import field
from typing import Any, TypeAlias

import jax.numpy as jnp
from jaxtyping import Array, Float

from mtevo_jax.core.pytree import pytree, take

# Any pytree whose leaves have one row for each individual.
Genomes: TypeAlias = Any


@pytree
class Scores:
    """Fitness, where higher is better, and the named parts that it was made of."""

    fitness: Float[Array, "*individuals"]
    parts: dict[str, Float[Array, "*individuals"]] = field(default_factory=dict)


@pytree
class Population:
    """Genomes with their scores. A single individual has no leading axis."""

    genomes: Genomes
    scores: Scores

    def best(self) -> "Population":
        """The fittest individual; the first of them on a tie."""
        return take(self, jnp.argmax(merit(self.scores.fitness)))


def merit(fitness: Float[Array, "*individuals"]) -> Float[Array, "*individuals"]:
    """Fitness as it ranks: NaN and infinite scores are invalid, and come last."""
    # A sort would put -0.0 below 0.0, though they tie.
    return jnp.where(jnp.isfinite(fitness), jnp.where(fitness == 0, 0, fitness), -jnp.inf)
