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
    """The fitness of each genome, and the named parts that it was made of.

    Attributes:
        fitness: A float for each genome. Higher is better, and NaN or an infinity is invalid.
        parts: Part scores by name, each shaped like `fitness`. They are recorded in the history,
            and NSGA-II takes them for its objectives.
    """

    fitness: Float[Array, "*individuals"]
    parts: dict[str, Float[Array, "*individuals"]] = field(default_factory=dict)


@pytree
class Population:
    """Genomes with their scores. A single individual has no leading axis.

    Attributes:
        genomes: Any pytree whose leaves have a row for each individual.
        scores: Their `Scores`, in the same order.
    """

    genomes: Genomes
    scores: Scores

    def best(self) -> "Population":
        """Find the fittest individual, or the first of them on a tie.

        Returns:
            A `Population` of that individual, with no leading axis.
        """
        return take(self, jnp.argmax(merit(self.scores.fitness)))


def merit(fitness: Float[Array, "*individuals"]) -> Float[Array, "*individuals"]:
    """Turn fitness into the values by which it ranks, with invalid scores last.

    Args:
        fitness: An array of floats, of any shape.

    Returns:
        The same values, with minus infinity in place of each NaN or infinity.

    Examples:
        >>> import jax.numpy as jnp
        >>> import mtevo_jax as mt
        >>> mt.merit(jnp.array([2.0, jnp.nan, jnp.inf])).tolist()
        [2.0, -inf, -inf]
    """
    # A sort would put -0.0 below 0.0, though they tie.
    return jnp.where(jnp.isfinite(fitness), jnp.where(fitness == 0, 0, fitness), -jnp.inf)
