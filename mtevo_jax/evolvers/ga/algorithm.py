"""The genetic algorithm: an evolver put together from five operators."""

import dataclasses
import inspect
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax.tree_util import Partial
from jaxtyping import Array, Key

from mtevo_jax.core import draws
from mtevo_jax.core.population import Genomes, Population, Scores
from mtevo_jax.core.protocols import IndexOperator
from mtevo_jax.core.pytree import concatenate, pytree, static, take
from mtevo_jax.evolvers.ga.selection import keep_best, roulette
from mtevo_jax.inputs.blame import named_with_line, result_of
from mtevo_jax.inputs.errors import ConformanceError


@pytree
class GeneticAlgorithm:
    """Its state is the population. It knows genomes only through its operators.

    An operator is a plain function, a `jax.tree_util.Partial` whose arguments are traced, or
    any callable pytree:

    - `sample(key, count)` gives random genomes;
    - `crossover(key, mothers, fathers)` gives two children for each pair;
    - `mutate(key, genomes)` gives as many genomes;
    - `select(key, scores, count)` gives the parents' indices;
    - `survive(key, scores, count)` gives indices into the parents followed by the children.

    Under noise an old score means little, so the engine scores the parents again in each
    generation. With `elites` only that many of the best are, and the other parents die.
    """

    sample: Callable[..., Genomes]
    crossover: Callable[..., tuple[Genomes, Genomes]]
    mutate: Callable[..., Genomes]
    select: Callable[..., Array] = roulette
    survive: Callable[..., Array] = keep_best
    size: int = static(default=100)
    newcomers: int = static(default=10)
    elites: int | None = static(default=None)

    def __post_init__(self) -> None:
        if not 0 <= self.newcomers < self.size:
            raise ValueError(
                f"newcomers must be from 0 to size - 1 = {self.size - 1}, not {self.newcomers}"
            )
        for name, operator in vars(self).items():
            if inspect.isfunction(operator):  # a bare function cannot pass through jit
                object.__setattr__(self, name, Partial(operator))

    def init(self, key: Key[Array, ""]) -> Population:
        unscored = Scores(jnp.full(self.size, jnp.nan, jnp.float32), {})
        return Population(result_of(self.sample, key, self.size), unscored)

    def population(self, state: Population) -> Population:
        return state

    def rescore(self, state: Population, scores: Scores) -> Population:
        return dataclasses.replace(state, scores=scores)

    def adopt(self, state: Population, population: Population) -> Population:
        return population

    def ask(self, key: Key[Array, ""], state: Population) -> tuple[Genomes, Population]:
        """The children, then the newcomers: one batch, so that one rollout scores them all."""
        select_key, crossover_key, mutate_key, sample_key = draws.split(key, 4)
        parents = self._parents(select_key, state.scores)
        daughters, sons = result_of(
            self.crossover,
            crossover_key,
            take(state.genomes, parents[0::2]),
            take(state.genomes, parents[1::2]),
        )
        children = take(concatenate(daughters, sons), slice(self.size))
        candidates = result_of(self.mutate, mutate_key, children)
        if type(candidates) is not type(children) and not isinstance(children, jax.Array):
            raise ValueError(f"mutate should give a {type(children).__name__}, as it was given")
        if self.newcomers:
            candidates = concatenate(candidates, self.sample(sample_key, self.newcomers))
        if self.elites:
            best = _indices(self.survive, sample_key, state.scores, self.elites)
            candidates = concatenate(candidates, take(state.genomes, best))
        return candidates, state

    def tell(self, key: Key[Array, ""], state: Population, candidates: Population) -> Population:
        """Parents and children compete for the places that the newcomers leave."""
        others = self.size + self.newcomers
        if (shape := candidates.scores.fitness.shape) != (asked := (others + (self.elites or 0),)):
            raise ValueError(f"tell takes the scores of all that ask gave, {asked}, not {shape}")
        parents = state if self.elites is None else take(candidates, slice(others, None))
        everyone, count = concatenate(parents, candidates), len(parents.scores.fitness) + self.size
        rivals = take(everyone.scores, slice(count))
        survivors = self._survivors(key, rivals)
        survivors = jnp.where(survivors < 0, survivors + count, survivors)  # as in NumPy
        newcomers = count + jnp.arange(self.newcomers, dtype=survivors.dtype)
        return take(everyone, jnp.concatenate([survivors, newcomers]))

    def index_operators(self) -> list[IndexOperator]:
        rivals = self.size + (self.size if self.elites is None else self.elites)
        return [
            IndexOperator(self.select, self.size, Partial(GeneticAlgorithm._parents, self)),
            IndexOperator(self.survive, rivals, Partial(GeneticAlgorithm._survivors, self)),
        ]

    def _parents(self, key: Key[Array, ""], scores: Scores) -> Array:
        return _indices(self.select, key, scores, self.size + self.size % 2)

    def _survivors(self, key: Key[Array, ""], rivals: Scores) -> Array:
        return _indices(self.survive, key, rivals, self.size - self.newcomers)


def _indices(
    operator: Callable[..., Array], key: Key[Array, ""], scores: Scores, count: int
) -> Array:
    indices = jnp.asarray(result_of(operator, key, scores, count))
    if indices.shape != (count,) or indices.dtype.kind not in "iu":
        raise ConformanceError(
            f"{named_with_line(operator)} should give {count} indices, not {indices.dtype} of "
            f"shape {indices.shape}."
        )
    return indices
