"""The genetic algorithm, and its operators for selection and survival."""

from collections.abc import Callable
from dataclasses import replace

import jax
import jax.numpy as jnp
from jax import lax
from jax.tree_util import Partial
from jaxtyping import Array, Float, Int32, Key

from mtevo_jax.core import draws, population
from mtevo_jax.core.arithmetic import at_least_32_bits, divide, headroom
from mtevo_jax.core.population import Genomes, Population, Scores, merit
from mtevo_jax.core.protocols import Evolver, IndexOperator
from mtevo_jax.core.pytree import as_pytree, bind, concatenate, pytree, static, take
from mtevo_jax.engine.islands import bound, split_among
from mtevo_jax.evolvers.ga.settings import GA, GASettings
from mtevo_jax.inputs.code import Code
from mtevo_jax.inputs.errors import ConformanceError, named_with_line, result_of
from mtevo_jax.kernel.fusing import fuse_whole
from mtevo_jax.networks import vectors
from mtevo_jax.networks.files import Variation
from mtevo_jax.study.condition import BuiltEvolver, EvolverContext

Indices = Int32[Array, " count"]
Selection = Callable[..., Array]  # of a key, scores and a count, it gives that many indices


def roulette(key: Key[Array, ""], scores: Scores, count: int) -> Indices:
    """Select parents at random, with replacement, in proportion to their fitness.

    If any fitness is negative, all are raised until the lowest is 0. If all are then 0, the draw is
    uniform. An invalid score is drawn only when no score is valid.

    Args:
        key: A JAX random key.
        scores: The scores of the individuals to choose from.
        count: The number of parents to pick.

    Returns:
        The parents' indices, which may repeat.
    """
    return _spin(key, scores.fitness, count)


@fuse_whole
def _spin(key: Key[Array, ""], fitness: Float[Array, " individuals"], count: int) -> Indices:
    wheel = jnp.cumsum(_tickets(fitness), dtype=jnp.int32).astype(jnp.float32)
    spins = draws.unit(draws.words(key, count)) * wheel[-1]
    # Comparing every pair is one kernel, but its cost grows with the square.
    method = "compare_all" if len(wheel) <= 256 else "scan"
    return jnp.searchsorted(wheel, spins, side="right", method=method).astype(jnp.int32)


def tournament(key: Key[Array, ""], scores: Scores, count: int, size: int = 4) -> Indices:
    """Select each parent as the fittest of a few individuals, drawn with replacement.

    Args:
        key: A JAX random key.
        scores: The scores of the individuals to choose from.
        count: The number of parents to pick.
        size: The number of individuals in each tournament.

    Returns:
        The parents' indices, which may repeat.
    """
    entrants = draws.below(draws.words(key, count, size), len(scores.fitness))
    return entrants[jnp.arange(count), jnp.argmax(merit(scores.fitness)[entrants], axis=1)]


def keep_best(key: Key[Array, ""], scores: Scores, count: int) -> Indices:
    """Pick the fittest individuals as the survivors. An invalid score ranks last.

    Args:
        key: A JAX random key, which is not used.
        scores: The scores of the individuals to choose from.
        count: The number of survivors.

    Returns:
        The survivors' indices, best first. On a tie the lower index goes first.

    Examples:
        >>> import jax.numpy as jnp
        >>> import mtevo_jax as mt
        >>> scores = mt.Scores(jnp.array([0.2, jnp.nan, 0.9, 0.5]))
        >>> mt.keep_best(mt.key(0), scores, 2).tolist()
        [2, 3]
    """
    return lax.top_k(merit(scores.fitness), count)[1]


def _tickets(fitness: Float[Array, " individuals"]) -> Int32[Array, " individuals"]:
    """Each individual's share of the wheel as an integer, so that sums are exact."""
    valid = jnp.isfinite(fitness)
    share = at_least_32_bits(jnp.where(valid, fitness, 0))
    share *= headroom(share)
    share = jnp.where(valid, share - jnp.minimum(share.min(), 0), 0)
    largest = share.max()
    max_tickets = 2.0 ** (30 - len(fitness).bit_length())
    tickets = (share * _inverse_power_of_two(largest) * max_tickets).astype(jnp.int32)
    return jnp.where(largest > 0, tickets, valid | ~valid.any())


def _inverse_power_of_two(value: Float[Array, ""]) -> Float[Array, ""]:
    """The power of two that scales `value` into [1, 2), so that scaling rounds nothing."""
    limits = jnp.finfo(value.dtype)
    exponent = lax.bitcast_convert_type(value, f"int{limits.bits}") >> limits.nmant
    highest = 2 * limits.maxexp - 2
    inverse = jnp.clip(highest - exponent, 1, highest)
    return lax.bitcast_convert_type(inverse << limits.nmant, value.dtype)


def crowded_tournament(key: Key[Array, ""], scores: Scores, count: int) -> Indices:
    """Select parents as NSGA-II does, with the part scores as the objectives.

    Of two individuals drawn at random, the one on the better front wins. On the same front, the one
    with the larger crowding distance wins. A genome whose fitness or any part is invalid ranks
    last. Use it as a `GeneticAlgorithm`'s `select`, with `survive=keep_fronts`.

    Args:
        key: A JAX random key.
        scores: The scores of the individuals to choose from. They need two or more parts.
        count: The number of parents to pick.

    Returns:
        The parents' indices, which may repeat.
    """
    ranks, room = _ranks_and_crowding(scores)
    a, b = draws.below(draws.words(key, 2, count), len(ranks))
    return jnp.where(jnp.where(ranks[a] == ranks[b], room[a] >= room[b], ranks[a] < ranks[b]), a, b)


def keep_fronts(key: Key[Array, ""], scores: Scores, count: int) -> Indices:
    """Pick survivors as NSGA-II does, with the part scores as the objectives.

    It keeps whole fronts, best first. Of the front that does not fit, it keeps those with the
    largest crowding distance. A genome whose fitness or any part is invalid ranks last.

    Args:
        key: A JAX random key, which is not used.
        scores: The scores of the individuals to choose from. They need two or more parts.
        count: The number of survivors.

    Returns:
        The survivors' indices, best first.
    """
    ranks, room = _ranks_and_crowding(scores)
    return jnp.lexsort((-room, ranks))[:count].astype(jnp.int32)


def crowding_distances(
    points: Float[Array, "points objectives"], ranks: Int32[Array, " points"]
) -> Float[Array, " points"]:
    """Sum the gaps between each point's neighbours on its front, over the front's span.

    A front's two ends in an objective get infinity. The exception is an objective in which the
    whole front ties while another varies, since its ends would be arbitrary.
    """
    points = at_least_32_bits(jnp.where(jnp.isfinite(points).all(axis=1)[:, None], points, 0))
    points *= headroom(points)
    highest = jax.ops.segment_max(points, ranks, len(points))
    spans = (highest - jax.ops.segment_min(points, ranks, len(points)))[ranks]
    counts = (spans > 0) | (spans == 0).all(axis=1, keepdims=True)

    total = jnp.zeros(len(points), points.dtype)
    for column, span, counted in zip(points.T, spans.T, counts.T, strict=True):
        order = jnp.lexsort((column, ranks))
        values, fronts = column[order], ranks[order]
        padded = jnp.pad(fronts, 1, constant_values=-1)
        inside = (padded[:-2] == fronts) & (padded[2:] == fronts)
        widths = jnp.roll(values, -1) - jnp.roll(values, 1)
        gaps = jnp.where(inside, divide(widths, jnp.where(span > 0, span, 1)[order]), jnp.inf)
        total = total.at[order].add(jnp.where(counted[order], gaps, 0))
    return total


def _ranks_and_crowding(scores: Scores) -> tuple[Array, Array]:
    points = population.objectives(scores)
    ranks = population.non_dominated_ranks(points)
    return ranks, crowding_distances(points, ranks)


@pytree
class GeneticAlgorithm(Evolver):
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
    select: Selection = roulette
    survive: Selection = keep_best
    size: int = static(default=100)
    newcomers: int = static(default=10)
    elites: int | None = static(default=None)

    def __post_init__(self) -> None:
        if not 0 <= self.newcomers < self.size:
            wanted = f"from 0 to size - 1 = {self.size - 1}"
            raise ValueError(f"newcomers must be {wanted}, not {self.newcomers}")
        for name, operator in vars(self).items():
            if isinstance(operator, str):
                raise TypeError(
                    f"{name} cannot be the text {operator!r}. Give an operator, such as "
                    "mt.tournament; NSGA-II is select=mt.crowded_tournament, survive=mt.keep_fronts"
                )
            object.__setattr__(self, name, as_pytree(operator))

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
        return replace(state, scores=scores)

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
        mothers, fathers = take(state.genomes, parents[0::2]), take(state.genomes, parents[1::2])
        daughters, sons = result_of(self.crossover, crossover_key, mothers, fathers)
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

    def has_survivors(self, state: Population) -> bool:
        """Say whether parents compete with their old scores.

        Args:
            state: The evolver's state.

        Returns:
            True unless it has `elites`, which `ask` gives to be scored again.
        """
        return self.elites is None

    def index_operators(self) -> list[IndexOperator]:
        """List the operators that give indices, so that their range is checked before a run.

        Returns:
            `select` and `survive`, each with the number of individuals that it picks among.
        """
        rivals = self.size + (self.size if self.elites is None else self.elites)
        select = IndexOperator(self.select, self.size, Partial(type(self)._parents, self))
        return [select, IndexOperator(self.survive, rivals, Partial(type(self)._survivors, self))]

    def _parents(self, key: Key[Array, ""], scores: Scores) -> Array:
        return _indices(self.select, key, scores, self.size + self.size % 2)

    def _survivors(self, key: Key[Array, ""], rivals: Scores) -> Array:
        return _indices(self.survive, key, rivals, self.size - self.newcomers)


def _indices(operator: Selection, key: Key[Array, ""], scores: Scores, count: int) -> Array:
    indices = jnp.asarray(result_of(operator, key, scores, count))
    if indices.shape != (count,) or indices.dtype.kind not in "iu":
        fault = f"should give {count} indices, not {indices.dtype} of shape {indices.shape}"
        raise ConformanceError(f"{named_with_line(operator)} {fault}.")
    return indices


def build_ga(settings: GA, context: EvolverContext) -> BuiltEvolver:
    """Breed the networks themselves if their kind has operators, and otherwise real vectors."""
    ga, network, ports = settings.ga, context.network, context.ports
    variation, decode, rates = network.variation(ports), None, {"rate": ga.mutation_rate}
    if variation is None:
        operators = vectors.uniform_crossover, vectors.perturb_each_gene, vectors.perturb_one_gene
        variation = Variation(vectors.random_vectors(network, ports), *operators)
        decode, rates["sd"] = network.decoder(ports), ga.mutation_sd
    usual = variation.mutate_each_gene if ga.mutation_per == "gene" else variation.mutate_one_gene
    crossover = Partial(variation.crossover, rate=ga.crossover_rate)
    mutate = bound(ga.mutate) if isinstance(ga.mutate, Code) else Partial(usual, **rates)
    select, survive = _selection(ga), keep_fronts if ga.select == "nsga-ii" else keep_best

    def of_size(size: int) -> GeneticAlgorithm:
        sizes = size, ga.newcomers_of(size), ga.elites_of(size) if context.is_noisy else None
        return GeneticAlgorithm(variation.sample, crossover, mutate, select, survive, *sizes)

    return BuiltEvolver(split_among(of_size, ga.population, context.islands), decode)


def _selection(ga: GASettings) -> Selection:
    if isinstance(ga.select, Code):
        return bound(ga.select)
    if ga.select == "tournament":
        return bind(tournament, {"size": ga.tournament_size})
    return crowded_tournament if ga.select == "nsga-ii" else roulette
