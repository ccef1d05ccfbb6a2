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
    """An `Evolver` for any kind of genome, put together from five operators.

    In each generation it selects parents, crosses them in pairs, and mutates the `size` children.
    Parents and children then compete for the places that random newcomers leave. Its state is its
    `Population`.

    An operator is a plain function, a `jax.tree_util.Partial` whose arguments are traced, or any
    callable pytree.

    Attributes:
        sample: `sample(key, count)` gives `count` random genomes.
        crossover: `crossover(key, mothers, fathers)` gives two sets of children, each with one
            child for each pair.
        mutate: `mutate(key, genomes)` gives as many genomes.
        select: `select(key, scores, count)` gives the parents' indices. Ours are `roulette`,
            `tournament` and `crowded_tournament`.
        survive: `survive(key, scores, count)` gives indices into the parents followed by the
            children. Ours are `keep_best` and `keep_fronts`.
        size: The number of individuals in the population.
        newcomers: The number of random genomes that enter in each generation. It is below `size`.
        elites: How many of the best parents are scored again beside the children, while the other
            parents die. This suits noisy scores. With None all the parents compete, and `evolve`
            scores them all again if the problem is not deterministic.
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
            if isinstance(operator, str):
                raise TypeError(
                    f"{name} cannot be the text {operator!r}, as it can in a study file. Give an "
                    "operator itself, such as select=mt.tournament; NSGA-II is "
                    "select=mt.crowded_tournament with survive=mt.keep_fronts"
                )
            if inspect.isfunction(operator):  # a bare function cannot pass through jit
                object.__setattr__(self, name, Partial(operator))

    def init(self, key: Key[Array, ""]) -> Population:
        """Sample a first population.

        Args:
            key: A JAX random key.

        Returns:
            `size` random genomes, whose fitness is NaN until they are scored.
        """
        unscored = Scores(jnp.full(self.size, jnp.nan, jnp.float32), {})
        return Population(result_of(self.sample, key, self.size), unscored)

    def population(self, state: Population) -> Population:
        """Read the population.

        Args:
            state: The evolver's state.

        Returns:
            The state itself.
        """
        return state

    def rescore(self, state: Population, scores: Scores) -> Population:
        """Replace the population's scores.

        Args:
            state: The evolver's state.
            scores: A new score for each member of its population.

        Returns:
            The same genomes with those scores.
        """
        return dataclasses.replace(state, scores=scores)

    def adopt(self, state: Population, population: Population) -> Population:
        """Take in migrants.

        Args:
            state: The evolver's state.
            population: Its population, in which migrants have replaced some members.

        Returns:
            That population, as the new state.
        """
        return population

    def ask(self, key: Key[Array, ""], state: Population) -> tuple[Genomes, Population]:
        """Breed a generation's candidates, as one batch that one evaluation scores.

        Args:
            key: A JAX random key.
            state: The evolver's state.

        Returns:
            The genomes of the children, then the newcomers, then any elites; and the same state.
        """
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
        """Let parents and children compete for the places that the newcomers leave.

        Args:
            key: A JAX random key.
            state: The evolver's state.
            candidates: All the genomes that `ask` gave, in the same order, with their scores.

        Returns:
            The survivors, followed by the newcomers.
        """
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
        """List the operators that give indices, so that their range is checked before a run.

        Returns:
            `select` and `survive`, each with the number of individuals that it picks among.
        """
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
