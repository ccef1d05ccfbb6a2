"""Genomes, their scores, and the one order in which scores rank."""

from dataclasses import field, replace
from typing import Any, TypeAlias

import jax.numpy as jnp
from jaxtyping import Array, Float

from mtevo_jax.core.pytree import pytree, take

# Any pytree whose leaves have one row for each individual.
Genomes: TypeAlias = Any


@pytree
class Scores:
    """The fitness of each genome, the named parts that it was made of, and how it behaved.

    Attributes:
        fitness: A float for each genome. Higher is better, and NaN or an infinity is invalid.
        parts: Part scores by name, each shaped like `fitness`. They are recorded in the history,
            and NSGA-II takes them for its objectives.
        descriptor: A row of floats for each genome, which says how it behaved, such as where its
            robot ended. MAP-Elites and novelty search need it.
    """

    fitness: Float[Array, "*individuals"]
    parts: dict[str, Float[Array, "*individuals"]] = field(default_factory=dict)
    descriptor: Float[Array, "*individuals dimensions"] | None = None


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


def descriptor_of(
    scores: Scores, user: str, dimensions: int | None = None
) -> Float[Array, "individuals dimensions"]:
    """The descriptors, with NaN for each individual that has an invalid one or an invalid fitness.

    `user` names the evolver that needs them, and `dimensions` is how many it expects.
    """
    if scores.descriptor is None:
        raise ValueError(
            f"{user} needs descriptors, but the scores have none. Give descriptors=True to "
            "grid_problem or foraging_problem, or have your problem give "
            "Scores(fitness, descriptor=...)"
        )
    shape = scores.descriptor.shape
    if len(shape) != 2 or dimensions not in (None, shape[1]):
        raise ValueError(
            f"{user} needs a row of {dimensions or 'some'} numbers for each genome, but the "
            f"descriptors have the shape {shape}"
        )
    is_valid = jnp.isfinite(scores.fitness) & jnp.isfinite(scores.descriptor).all(axis=1)
    wide = scores.descriptor.astype(jnp.promote_types(scores.descriptor.dtype, jnp.float32))
    return jnp.where(is_valid[:, None], wide, jnp.nan)


def with_part(scores: Scores, name: str, values: Float[Array, "*individuals"]) -> Scores:
    """With one more part score. A user's part of that name becomes `part_NAME`."""
    if name in scores.parts:
        scores = with_part(scores, f"part_{name}", scores.parts[name])
    return replace(scores, parts=scores.parts | {name: values})


def unscored(count: int, dimensions: int) -> Scores:
    """Scores with descriptors, all of which are invalid."""
    return Scores(
        jnp.full(count, jnp.nan, jnp.float32),
        descriptor=jnp.full((count, dimensions), jnp.nan, jnp.float32),
    )
