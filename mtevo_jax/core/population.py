"""Genomes, their scores, how scores rank, and how a population is divided among islands."""

from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int, Int32

from mtevo_jax.core.pytree import pytree, take

# Any pytree whose leaves have one row for each individual.
Genomes: TypeAlias = Any
Descriptors = Float[Array, "individuals dimensions"]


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


def descriptor_of(scores: Scores, user: str, dimensions: int | None = None) -> Descriptors:
    """Get the descriptors, with NaN where the descriptor or the fitness is invalid.

    `user` names the evolver in error messages, and `dimensions` is the length that it expects.
    """
    if scores.descriptor is None:
        raise ValueError(
            f"{user} needs descriptors, but the scores have none. Give descriptors=True to "
            "grid_problem, foraging_problem or world_problem, or have your problem give "
            "Scores(fitness, descriptor=...)"
        )
    shape = scores.descriptor.shape
    if len(shape) != 2 or dimensions not in (None, shape[1]):
        row = f"a row of {dimensions or 'some'} numbers for each genome"
        raise ValueError(f"{user} needs {row}, but the descriptors have the shape {shape}")
    is_valid = jnp.isfinite(scores.fitness) & jnp.isfinite(scores.descriptor).all(axis=1)
    wide = scores.descriptor.astype(jnp.promote_types(scores.descriptor.dtype, jnp.float32))
    return jnp.where(is_valid[:, None], wide, jnp.nan)


def with_part(scores: Scores, name: str, values: Float[Array, "*individuals"]) -> Scores:
    """Add a part score. A user's part of the same name is renamed `part_NAME`."""
    if name in scores.parts:
        scores = with_part(scores, f"part_{name}", scores.parts[name])
    return replace(scores, parts=scores.parts | {name: values})


def unscored(count: int, dimensions: int) -> Scores:
    """Make placeholder scores of NaN, with descriptors."""
    descriptor = jnp.full((count, dimensions), jnp.nan, jnp.float32)
    return Scores(jnp.full(count, jnp.nan, jnp.float32), descriptor=descriptor)


T = TypeVar("T")


@dataclass(frozen=True)
class Islands:
    """Divides a population into consecutive islands. The first ones take any remainder."""

    population: int
    count: int = 1

    def __post_init__(self) -> None:
        if not 1 <= self.count <= self.population:
            raise ValueError(f"{self.population} individuals cannot fill {self.count} islands")

    @property
    def sizes(self) -> Int[np.ndarray, " islands"]:
        each, remainder = divmod(self.population, self.count)
        return (each + (np.arange(self.count) < remainder)).astype(np.int32)

    @property
    def present(self) -> Bool[np.ndarray, "islands places"]:
        """Which places are filled. A smaller island's last place is empty."""
        return np.arange(self.sizes.max()) < self.sizes[:, None]

    @property
    def members(self) -> Int[np.ndarray, "islands places"]:
        """Indices into the population. An empty place repeats the one before it."""
        return np.cumsum(self.present, dtype=np.int32).reshape(self.present.shape) - 1

    def spread(self, tree: T) -> T:
        """Reshape the axis of individuals into axes of islands and places."""
        if self.present.all():
            return jax.tree.map(lambda x: x.reshape(self.count, -1, *x.shape[1:]), tree)
        return take(tree, self.members)

    def gather(self, tree: T) -> T:
        """Undo `spread`, dropping the empty places."""
        flat = jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), tree)
        return flat if self.present.all() else take(flat, np.flatnonzero(self.present))


def objectives(scores: Scores) -> Float[Array, "points objectives"]:
    """Stack the part scores in name order. A row is NaN where the fitness is invalid."""
    if len(names := list(scores.parts)) < 2:
        raise ValueError(f"NSGA-II needs two or more part scores, but the problem gives {names}")
    points = jnp.stack([scores.parts[name] for name in sorted(names)], axis=1)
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


def invalid_like(scores: Scores) -> Scores:
    """Scores of the same shapes, filled with NaN."""
    return jax.tree.map(lambda values: jnp.full_like(values, jnp.nan), scores)
