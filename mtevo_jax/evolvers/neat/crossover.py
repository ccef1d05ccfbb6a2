"""Crossover, with genes aligned by innovation number."""

import dataclasses
from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Key

from mtevo_jax.core import draws
from mtevo_jax.core.population import merit
from mtevo_jax.core.pytree import take
from mtevo_jax.evolvers.neat.parents import Parents
from mtevo_jax.networks.graph.few import change_wanted
from mtevo_jax.networks.graph.genomes import Graphs


def cross(
    key: Key[Array, ""], genomes: Graphs, fitness: Float[Array, " genomes"], parents: Parents
) -> Graphs:
    """A matching gene comes from either parent; the rest from the fitter, or else the smaller."""
    mother, father, fitness, size = parents.mother, parents.father, merit(fitness), genomes.genes
    tie = fitness[father] == fitness[mother]
    father_leads = jnp.where(tie, size[father] < size[mother], fitness[father] > fitness[mother])
    lead = take(genomes, jnp.where(father_leads, father, mother))
    node_key, link_key = draws.split(key, 2)
    tosses = (
        draws.words_by_slot(node_key, *lead.nodes.rank.shape),
        draws.words_by_slot(link_key, *lead.links.weight.shape),
    )
    other = jnp.where(father_leads, mother, father)
    return change_wanted(mother != father, partial(_mix, genomes), lead, other, *tosses)


def _mix(
    genomes: Graphs, lead: Graphs, others: Array, node_tosses: Array, link_tosses: Array
) -> Graphs:
    """Each of `lead`, with about half of its matching genes from that other of the `genomes`."""
    other = take(genomes, others)

    def inherit(
        tosses: Array, own: Array, theirs: Array, match: Array
    ) -> Callable[[Array, Array], Array]:
        swaps = (_at(theirs, match) == own) & (tosses & 1 == 1)
        return lambda own, theirs: jnp.where(swaps, _at(theirs, match), own)

    own, theirs = lead.nodes.innovation, other.nodes.innovation
    either = inherit(node_tosses, own, theirs, _find_among_few(theirs, own))
    nodes = dataclasses.replace(
        lead.nodes,
        bias=either(lead.nodes.bias, other.nodes.bias),
        slope=either(lead.nodes.slope, other.nodes.slope),
    )
    own, theirs = lead.links.innovation, other.links.innovation
    either = inherit(link_tosses, own, theirs, _find(theirs, own))
    links = dataclasses.replace(
        lead.links,
        weight=either(lead.links.weight, other.links.weight),
        enabled=either(lead.links.enabled, other.links.enabled),
    )
    return dataclasses.replace(lead, nodes=nodes, links=links)


_find = jax.vmap(partial(jnp.searchsorted, method="scan"))
_at = partial(jnp.take_along_axis, axis=1, mode="clip")


def _find_among_few(numbers: Array, wanted: Array) -> Array:
    """Nodes are not kept in order of number, but there are few enough to try each slot."""

    def try_slot(slot: Array, match: Array) -> Array:
        return jnp.where(numbers[:, slot, None] == wanted, slot, match)

    return jax.lax.fori_loop(
        jnp.int32(0), jnp.int32(numbers.shape[1]), try_slot, jnp.zeros_like(wanted)
    )
