"""MAP-Elites (Mouret and Clune, 2015) as an evolver, for any kind of genome."""

import dataclasses
import inspect
import sys
from collections.abc import Callable
from typing import Any, ClassVar, TypeVar

import jax
import jax.numpy as jnp
from jax.tree_util import Partial
from jaxtyping import Array, Bool, Int32, Key, ScalarLike

from mtevo_jax.core import draws
from mtevo_jax.core.population import (
    Genomes,
    Population,
    Scores,
    descriptor_of,
    merit,
    unscored,
    with_part,
)
from mtevo_jax.core.pytree import choose, pytree, static, take
from mtevo_jax.core.sums import at_least_32_bits, divide, exactly, ordered_sum, valid_mean
from mtevo_jax.engine.seeding import leading_with
from mtevo_jax.evolvers.map_elites.archive import NAME, Archive, emptied, insert, newcomers
from mtevo_jax.evolvers.map_elites.cells import Grid, Voronoi
from mtevo_jax.inputs.blame import result_of
from mtevo_jax.kernel.fusing import fuse_on_cpu
from mtevo_jax.networks.graph.genomes import Graphs, with_equal_slots
from mtevo_jax.networks.graph.room import with_room

T = TypeVar("T")


@pytree
class MapElites:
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
            if inspect.isfunction(operator := getattr(self, name)):  # it cannot pass through jit
                object.__setattr__(self, name, Partial(operator))

    def init(self, key: Key[Array, ""]) -> Archive:
        """Sample a first batch.

        Args:
            key: A JAX random key.

        Returns:
            A state that holds `batch` random genomes, which enter the archive when they are scored.
        """
        genomes = result_of(self.sample, key, self.batch)
        first = Population(genomes, unscored(self.batch, len(self.cells.ranges)))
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
        return dataclasses.replace(state, elites=Population(first, state.elites.scores))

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
        """Begin a stage, with an archive that is filled anew from the population.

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
        scores = dataclasses.replace(scores, descriptor=descriptor)
        members = Population(state.elites.genomes, scores)
        # Where two meet, the earlier scores decide, so that the new ones choose nothing.
        entrants = Archive(members, state.samples + 1, state.standing)
        moved = insert(emptied(members, self.cells.count), self.cells, entrants)
        standing = mean(moved.standing, moved.elites.scores.fitness, moved.samples)
        return dataclasses.replace(moved, standing=standing)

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

    def has_survivors(self, state: Archive) -> bool:
        """Say that the elites outlive a generation, so that `evolve` scores them again under noise.

        Args:
            state: The evolver's state.

        Returns:
            True.
        """
        return True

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
        return {
            "coverage": divide(filled, jnp.float32(self.cells.count)),
            "qd_score": ordered_sum(gains),
        }

    def make_room(self, tree: T) -> tuple[T, int]:
        """Grow the arrays of graph genomes if they are full, or might be, as under `jit`.

        Args:
            tree: A pytree that holds one state, and any other genomes.

        Returns:
            That pytree, and the number of generations that are sure to fit in it.
        """
        parts: list[Any] = jax.tree.leaves(tree, is_leaf=lambda part: isinstance(part, Archive))
        (genomes,) = (part.elites.genomes for part in parts if isinstance(part, Archive))
        if not isinstance(genomes, Graphs):
            return tree, sys.maxsize
        tree, _, generations = with_room(tree, genomes)
        return tree, generations


@fuse_on_cpu
def _draw_cells(
    key: Key[Array, ""], is_filled: Bool[Array, " cells"], rows: int, count: int
) -> Int32[Array, "rows count"]:
    so_far = jnp.cumsum(is_filled | ~is_filled.any(), dtype=jnp.int32)
    ranks = draws.below(draws.words(key, rows, count), so_far[-1])
    return jnp.searchsorted(so_far, ranks, side="right", method="scan").astype(jnp.int32)


# Each term is divided first, so that no difference of two huge scores overflows.
_running_mean = exactly(lambda mean, new, count: mean + (new / count - mean / count))
_lower_bound = exactly(lambda mean, noise, count: mean - 2 * noise / jnp.sqrt(count))
