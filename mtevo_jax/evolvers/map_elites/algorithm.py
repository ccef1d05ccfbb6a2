"""MAP-Elites (Mouret and Clune, 2015): the evolver and its archive, for any kind of genome."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import lru_cache
from typing import Any, ClassVar, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.tree_util import Partial
from jaxtyping import Array, Bool, Float, Float32, Int32, Key, ScalarLike

from mtevo_jax.core import draws, population
from mtevo_jax.core.arithmetic import at_least_32_bits, divide, exactly, ordered_sum, valid_mean
from mtevo_jax.core.population import Genomes, Population, Scores, descriptor_of, merit, with_part
from mtevo_jax.core.protocols import Evolver, leading_with
from mtevo_jax.core.pytree import as_pytree, choose, pytree, static, take
from mtevo_jax.core.seeds import named_generator
from mtevo_jax.evolvers.map_elites.settings import MapElitesEvolver, MapElitesSettings
from mtevo_jax.inputs.errors import InputError, result_of
from mtevo_jax.inputs.model import explained
from mtevo_jax.kernel.fusing import fuse, fuse_whole
from mtevo_jax.networks.graph.growth import RandomGraphs, mutate_graphs, part_of, with_room
from mtevo_jax.networks.graph.network import Graphs, with_equal_slots
from mtevo_jax.networks.vectors import perturb_along_lines, random_vectors
from mtevo_jax.study.condition import BuiltEvolver, EvolverContext

SAMPLES_IN_A_CELL, MIN_SAMPLES, LLOYD_STEPS = 25, 20_000, 20

Ranges = Float32[np.ndarray | Array, "dimensions 2"]

NAME = "MAP-Elites"


# The cells of an archive


@pytree
class Grid:
    """Equal boxes, numbered with the last dimension changing fastest.

    A descriptor on a border belongs to the cell above it, and one outside its range to the nearest.
    """

    ranges: Ranges
    borders: list[Float[np.ndarray | Array, " _"]]  # between the cells of each dimension

    @property
    def shape(self) -> list[int]:
        return [len(borders) + 1 for borders in self.borders]

    @property
    def count(self) -> int:
        return int(np.prod(self.shape))

    def index(self, descriptors: Float[Array, "points dimensions"]) -> Int32[Array, " points"]:
        return jax.vmap(fuse(Grid._index), (None, 0))(self, descriptors)

    def _index(self, descriptor: Float[Array, " dimensions"]) -> Int32[Array, ""]:
        index = jnp.int32(0)
        for value, borders in zip(descriptor, self.borders, strict=True):
            # Rounded as the descriptor was, so that 0.7 lies on the border at 0.7.
            place = jnp.searchsorted(borders.astype(value.dtype), value, side="right")
            index = index * (len(borders) + 1) + place.astype(jnp.int32)
        return index

    def layout(self) -> dict[str, Any]:
        """What a stored archive says of its cells."""
        return {"shape": self.shape}


@pytree
class Voronoi:
    """A cell is all that is nearest to its centre, with each range scaled to run from 0 to 1.

    A descriptor outside its range is first moved to the range's end. A tie goes to the first cell.
    """

    ranges: Ranges
    centres: Float32[np.ndarray | Array, "cells dimensions"]  # in those scaled ranges

    @property
    def count(self) -> int:
        return len(self.centres)

    def index(self, descriptors: Float[Array, "points dimensions"]) -> Int32[Array, " points"]:
        return jax.vmap(fuse(Voronoi._index), (None, 0))(self, descriptors)

    def _index(self, descriptor: Float[Array, " dimensions"]) -> Int32[Array, ""]:
        low, high = jnp.asarray(self.ranges).T
        point = jnp.clip((descriptor - low) / (high - low), 0, 1).astype(jnp.float32)

        def visit(nearest: tuple[Array, Array], cell: Any) -> tuple[tuple[Array, Array], None]:
            (least, index), (number, centre) = nearest, cell
            squared = jnp.square(point - centre).sum()
            is_nearer = squared < least
            return (jnp.where(is_nearer, squared, least), jnp.where(is_nearer, number, index)), None

        cells = jnp.arange(self.count, dtype=jnp.int32), self.centres
        return lax.scan(visit, (jnp.float32(jnp.inf), jnp.int32(0)), cells)[0][1]

    def layout(self) -> dict[str, Any]:
        """What a stored archive says of its cells."""
        low, high = np.transpose(self.ranges)
        return {"centres": (low + self.centres * (high - low)).astype(str).astype(float).tolist()}


def make_cells(ranges: Sequence[Sequence[float]], sizes: list[int], is_cvt: bool) -> Grid | Voronoi:
    """Make a grid or a centroidal Voronoi tessellation (CVT).

    `sizes` has the grid's cells along each dimension, or else the number of CVT cells.
    """
    ends = np.array(ranges, np.float32)
    edges = list(map(_edges, ranges, [1] * len(ends) if is_cvt else sizes))
    if not all((np.diff(row.astype(np.float32)) > 0).all() for row in edges):
        raise InputError("a descriptor's cells are too narrow for 32 bits. Shift it nearer to 0.")
    if is_cvt:
        return Voronoi(ends, even_centres(sizes[0], len(ends)))
    return Grid(ends, [row[1:-1] for row in edges])


def _edges(span: Sequence[float], cells: int) -> Float[np.ndarray, " edges"]:
    """Compute the cells' edges in whole numbers from the ends as written, to round only once."""
    (a, b), (c, d) = (Fraction(str(end)).as_integer_ratio() for end in span)
    return np.array([(a * d * (cells - n) + c * b * n) / (b * d * cells) for n in range(cells + 1)])


@lru_cache(maxsize=8)
def even_centres(count: int, dimensions: int) -> Float32[np.ndarray, "count dimensions"]:
    """A centroidal Voronoi tessellation of the unit cube, by Lloyd's method from a fixed seed."""
    from scipy.spatial import KDTree

    rng = named_generator(0, "centres", count, dimensions)
    samples = rng.random((max(SAMPLES_IN_A_CELL * count, MIN_SAMPLES), dimensions))
    centres = samples[:count].copy()
    for _ in range(LLOYD_STEPS):
        # In many dimensions an exact search is slow, and a near miss does no harm.
        nearest = KDTree(centres).query(samples, eps=max(dimensions - 3, 0) / 4)[1]
        members = np.bincount(nearest, minlength=count)
        sums = np.column_stack([np.bincount(nearest, column, count) for column in samples.T])
        centres[members > 0] = sums[members > 0] / members[members > 0, None]
    return centres.astype(np.float32)


# The search


@pytree
class Archive:
    """A row for each cell. An empty cell has NaN scores, and a genome that only fills its place."""

    elites: Population
    samples: Int32[Array, "*cells"]  # how often each elite has been scored
    standing: Float[Array, "*cells"]  # its mean fitness, which candidates must beat

    @property
    def is_filled(self) -> Bool[Array, "*cells"]:
        return self.samples > 0


def newcomers(members: Population) -> Archive:
    """Make candidates for `insert` of genomes that have been scored once."""
    fitness = members.scores.fitness
    return Archive(members, jnp.ones(len(fitness), jnp.int32), fitness)


def emptied(members: Population, cells: int) -> Archive:
    """An empty archive for genomes and scores of those shapes."""
    rows = take(members, jnp.arange(cells, dtype=jnp.int32) % len(members.scores.fitness))
    unknown = population.invalid_like(rows.scores)
    return Archive(Population(rows.genomes, unknown), jnp.zeros(cells, jnp.int32), unknown.fitness)


def insert(archive: Archive, cells: Grid | Voronoi, candidates: Archive) -> Archive:
    """Each cell takes its fittest candidate, if that is fitter than its elite.

    Of equal candidates the first wins. Only maxima and minima decide, so the order in which a
    device visits the candidates cannot matter.
    """
    descriptors = descriptor_of(candidates.elites.scores, NAME, len(cells.ranges))
    is_valid, count = ~jnp.isnan(descriptors[:, 0]), len(descriptors)
    cell = cells.index(jnp.where(is_valid[:, None], descriptors, 0))
    fitness = jnp.where(is_valid, merit(candidates.standing), -jnp.inf)
    held = merit(archive.standing)
    is_best = (fitness > held[cell]) & (fitness == held.at[cell].max(fitness)[cell])

    place = jnp.arange(count, dtype=jnp.int32)
    first = jnp.full(cells.count, count, jnp.int32).at[cell].min(jnp.where(is_best, place, count))
    # A candidate that loses goes past the last cell, where it changes nothing.
    target = jnp.where(first[cell] == place, cell, cells.count)
    return jax.tree.map(lambda old, new: old.at[target].set(new, mode="drop"), archive, candidates)


T = TypeVar("T")


@pytree
class MapElites(Evolver):
    """An `Evolver` that keeps the fittest genome of each cell, and mutates those. See `map_elites`.

    Its first population is a batch of random genomes. Once that is scored, its population is its
    archive: a row for each cell, with NaN scores where the cell is empty. To breed another kind of
    genome, give it your own `sample` and `mutate` with `dataclasses.replace`.

    Attributes:
        sample: `sample(key, count)` gives `count` random genomes.
        mutate: `mutate(key, genomes)` gives as many genomes.
        cells: What finds each descriptor's cell.
        batch: The number of candidates in a generation.
        qd_offset: What is added to each elite's fitness in the QD score.
        takes_mates: Whether `mutate` also takes a second elite for each genome, after the genomes.
    """

    sample: Callable[..., Genomes]
    mutate: Callable[..., Genomes]
    cells: Grid | Voronoi
    batch: int = static()
    qd_offset: ScalarLike = 0.0
    takes_mates: bool = static(default=False)
    is_retested: ClassVar[bool] = True  # so under noise, `evolve` calls `refresh` after `tell`

    def __post_init__(self) -> None:
        for name in ("sample", "mutate"):
            object.__setattr__(self, name, as_pytree(getattr(self, name)))

    def init(self, key: Key[Array, ""]) -> Archive:
        """Sample a first batch.

        Args:
            key: A JAX random key.

        Returns:
            A state that holds `batch` random genomes, which enter the archive when they are scored.
        """
        genomes = result_of(self.sample, key, self.batch)
        first = Population(genomes, population.unscored(self.batch, len(self.cells.ranges)))
        return Archive(first, jnp.zeros(self.batch, jnp.int32), first.scores.fitness)

    def start_from(self, state: Archive, genomes: Genomes) -> Archive:
        """Start from known solutions.

        Args:
            state: The state that `init` gave.
            genomes: The solutions, with a row for each.

        Returns:
            A first state, whose batch begins with them.
        """
        first = leading_with(*with_equal_slots([genomes, state.elites.genomes]))
        return replace(state, elites=Population(first, state.elites.scores))

    def population(self, state: Archive) -> Population:
        """Read the elites.

        Args:
            state: The evolver's state.

        Returns:
            A row for each cell, or else the first batch if that has not been scored.
        """
        return state.elites

    def archived(self, state: Archive) -> Population:
        """Read the archive.

        Args:
            state: The evolver's state.

        Returns:
            The elites. Their part `samples` counts how often each has been scored.
        """
        samples = jnp.where(state.is_filled, state.samples, jnp.nan).astype(jnp.float32)
        return Population(state.elites.genomes, with_part(state.elites.scores, "samples", samples))

    def rescore(self, state: Archive, scores: Scores) -> Archive:
        """Begin a stage, with an archive that is filled again from the population.

        Args:
            state: The evolver's state.
            scores: A new score for each member of its population.

        Returns:
            The state with each of those genomes in the cell of its new descriptor.
        """
        descriptor_of(scores, NAME, len(self.cells.ranges))
        members = Population(state.elites.genomes, scores)
        return insert(emptied(members, self.cells.count), self.cells, newcomers(members))

    def refresh(self, state: Archive, scores: Scores) -> Archive:
        """Take in one more noisy evaluation of each elite.

        Args:
            state: The evolver's state.
            scores: A new score for each cell's genome.

        Returns:
            The state in which each elite shows those scores, but has its mean descriptor and lies
            in that cell. It competes by its mean fitness. One with an invalid score is dropped.
        """

        def mean(old: Any, new: Any, samples: Array) -> Array:
            count = samples.reshape(-1, *[1] * (old.ndim - 1))
            return _running_mean(at_least_32_bits(old), new, count).astype(old.dtype)

        # An empty cell's scores stay NaN, so its genome does not enter.
        descriptor = mean(state.elites.scores.descriptor, scores.descriptor, state.samples + 1)
        scores = replace(scores, descriptor=descriptor)
        members = Population(state.elites.genomes, scores)
        # Where two elites meet, their earlier scores decide, so the new scores stay unbiased.
        entrants = Archive(members, state.samples + 1, state.standing)
        moved = insert(emptied(members, self.cells.count), self.cells, entrants)
        standing = mean(moved.standing, moved.elites.scores.fitness, moved.samples)
        return replace(moved, standing=standing)

    def recommend(self, state: Archive) -> Population:
        """Name the champion under noise, without regard to the scores that the elites show.

        Args:
            state: The state that `refresh` gave.

        Returns:
            The elite whose earlier scores have the highest mean, less about two standard errors.
        """
        latest = at_least_32_bits(state.elites.scores.fitness)
        count = jnp.maximum(state.samples - 1, 1)
        earlier = _running_mean(at_least_32_bits(state.standing), latest, -count)
        noise = valid_mean(jnp.abs(latest - earlier))
        return take(state.elites, jnp.argmax(merit(_lower_bound(earlier, noise, count))))

    def ask(self, key: Key[Array, ""], state: Archive) -> tuple[Genomes, Archive]:
        """Mutate elites that are drawn uniformly, or random genomes while there is none.

        Args:
            key: A JAX random key.
            state: The evolver's state.

        Returns:
            The genomes of `batch` children, and the same state.
        """
        select_key, mutate_key = draws.split(key, 2)
        chosen = _draw_cells(select_key, state.is_filled, 1 + self.takes_mates, self.batch)
        parents = [take(state.elites.genomes, rows) for rows in chosen]
        return result_of(self.mutate, mutate_key, *parents), state

    def tell(self, key: Key[Array, ""], state: Archive, candidates: Population) -> Archive:
        """Give each cell its fittest candidate, if that is fitter than its elite.

        Args:
            key: A JAX random key, which is not used.
            state: The evolver's state.
            candidates: Any number of genomes, with their scores and descriptors.

        Returns:
            The next state.
        """
        return insert(state, self.cells, newcomers(candidates))

    def describe(self, state: Archive) -> dict[str, Array]:
        """Measure the archive, for the history.

        Args:
            state: The evolver's state.

        Returns:
            `coverage`, the share of the cells that are filled, and `qd_score`, the sum over those
            of the fitness plus `qd_offset`.
        """
        fitness = at_least_32_bits(state.elites.scores.fitness)
        gains = choose(state.is_filled, fitness + self.qd_offset, jnp.zeros_like(fitness))
        filled = state.is_filled.sum(dtype=jnp.int32).astype(jnp.float32)
        coverage = divide(filled, jnp.float32(self.cells.count))
        return {"coverage": coverage, "qd_score": ordered_sum(gains)}

    def make_room(self, tree: T) -> tuple[T, int]:
        """Grow the arrays of graph genomes if they are full, or might be, as under `jit`.

        Args:
            tree: A pytree that holds one state, and any other genomes.

        Returns:
            That pytree, and the number of generations that are sure to fit in it.
        """
        if not isinstance(genomes := part_of(tree, Archive).elites.genomes, Graphs):
            return tree, sys.maxsize
        tree, _, generations = with_room(tree, genomes)
        return tree, generations


@fuse_whole
def _draw_cells(
    key: Key[Array, ""], is_filled: Bool[Array, " cells"], rows: int, count: int
) -> Int32[Array, "rows count"]:
    so_far = jnp.cumsum(is_filled | ~is_filled.any(), dtype=jnp.int32)
    ranks = draws.below(draws.words(key, rows, count), so_far[-1])
    return jnp.searchsorted(so_far, ranks, side="right", method="scan").astype(jnp.int32)


# Each term is divided first, so that no difference of two huge scores overflows.
_running_mean = exactly(lambda mean, new, count: mean + (new / count - mean / count))
_lower_bound = exactly(lambda mean, noise, count: mean - 2 * noise / jnp.sqrt(count))

THRESHOLD_RATE = 0.01  # the default mutation rate of threshold networks


def build_map_elites(part: MapElitesEvolver, context: EvolverContext) -> BuiltEvolver:
    settings = part.map_elites
    ranges = settings.ranges or [[port.low, port.high] for port in context.descriptors]
    if not ranges:
        remedy = "Give the problem descriptors, as in {'x': (0, 1)}, or set map_elites.ranges."
        raise InputError(f"MAP-Elites needs the range of each dimension. {remedy}")
    with explained("MAP-Elites"):
        settings.check_dimensions(len(context.descriptors or ranges))
    cells = make_cells(ranges, settings.sizes(len(ranges)), settings.cvt is not None)
    sample, mutate, decode = _operators(settings, context)
    offset = context.qd_offset if settings.qd_offset is None else settings.qd_offset
    evolver = MapElites(sample, mutate, cells, settings.batch, offset, settings.line_sd > 0)
    return BuiltEvolver(evolver, decode, {"ranges": ranges, "qd_offset": offset} | cells.layout())


def _operators(settings: MapElitesSettings, context: EvolverContext) -> tuple[Any, Any, Any]:
    """The sampler, the mutation, and a decoder unless the genomes are networks."""
    network, rate, sd = context.network, settings.mutation_rate, settings.mutation_sd
    if variation := network.variation(context.ports):
        rate = THRESHOLD_RATE if rate is None else rate
        return variation.sample, Partial(variation.mutate_each_gene, rate=rate), None
    decoder = network.decoder(context.ports)
    if settings.grows(network):
        growth = {"add_link_rate": settings.add_link_rate, "add_node_rate": settings.add_node_rate}
        mutate = Partial(mutate_graphs, rate=1.0 if rate is None else rate, sd=sd, **growth)
        return RandomGraphs(decoder), mutate, None
    mutate = Partial(perturb_along_lines, rate=rate, sd=sd, line_sd=settings.line_sd)
    return random_vectors(network, context.ports), mutate, decoder
