"""The archive of elites, and how a batch of candidates enters it."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int32

from mtevo_jax.core.population import Population, descriptor_of, merit
from mtevo_jax.core.pytree import pytree, take
from mtevo_jax.evolvers.map_elites.cells import Grid, Voronoi

NAME = "MAP-Elites"


@pytree
class Archive:
    """A row for each cell. An empty cell has NaN scores, and a genome that only fills its place."""

    elites: Population
    samples: Int32[Array, "*cells"]  # each one's evaluations; its descriptor is their mean
    standing: Float[Array, "*cells"]  # its mean fitness in those, by which it holds its cell

    @property
    def is_filled(self) -> Bool[Array, "*cells"]:
        return self.samples > 0


def newcomers(members: Population) -> Archive:
    """Genomes that have been scored once, with a row for each."""
    fitness = members.scores.fitness
    return Archive(members, jnp.ones(len(fitness), jnp.int32), fitness)


def emptied(members: Population, cells: int) -> Archive:
    """An archive with no elite, for genomes and scores like those."""
    rows = take(members, jnp.arange(cells, dtype=jnp.int32) % len(members.scores.fitness))
    unknown = jax.tree.map(lambda score: jnp.full_like(score, jnp.nan), rows.scores)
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
