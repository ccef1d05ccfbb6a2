"""How genomes get their structure: the first ones, new links and nodes, and lost links."""

import dataclasses
from functools import partial
from typing import Protocol, Self, TypeVar

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Int32, Key

from mtevo_jax.core import draws
from mtevo_jax.core.pytree import choose
from mtevo_jax.networks.graph.few import change_wanted
from mtevo_jax.networks.graph.genomes import FREE, Graphs, Links, Nodes

# In place of a link's source, this marks the node that splits a link.
SPLIT = -1


class Numbering(Protocol):
    """What gives each new gene its innovation number."""

    def has_room(self, numbers: int) -> Bool[Array, ""]: ...

    def number(
        self, wanted: Array, first: Array, second: Array, span: int
    ) -> tuple[Self, Int32[Array, " genomes"]]:
        """The first of `span` numbers for each wanted change, which two ids identify."""


N = TypeVar("N", bound=Numbering)


def first_genomes(key: Key[Array, ""], count: int, inputs: int, outputs: int) -> Graphs:
    """Weights and slopes are uniform in [-1, 1), and biases in [0, 1). No slot is spare."""
    weight_key, node_key = draws.split(key, 2)
    bias_words, slope_words = draws.words(node_key, 2, count, outputs)
    node = jnp.tile(jnp.arange(outputs, dtype=jnp.int32), (count, 1))
    link = jnp.tile(jnp.arange(inputs * outputs, dtype=jnp.int32), (count, 1))
    return Graphs(
        Nodes(inputs + node, node, draws.unit(bias_words), draws.signed_unit(slope_words)),
        Links(
            innovation=inputs + outputs + link,
            source=link % inputs,
            target=link // inputs,
            weight=draws.signed_unit(draws.words(weight_key, *link.shape)),
            enabled=jnp.ones(link.shape, bool),
            split=jnp.zeros(link.shape, bool),
        ),
        node_count=jnp.full(count, outputs, jnp.int32),
        link_count=jnp.full(count, inputs * outputs, jnp.int32),
        inputs=inputs,
        outputs=outputs,
    )


def add_links(
    key: Key[Array, ""], genomes: Graphs, wanted: Bool[Array, " genomes"], numbering: N
) -> tuple[Graphs, N, Int32[Array, ""]]:
    """Add a link chosen uniformly among the missing ones, recurrent ones too."""
    links, inputs = genomes.links, genomes.inputs
    which, weight = draws.words(key, 2, len(wanted))
    sources = inputs + genomes.node_count
    missing = genomes.node_count * sources - genomes.link_count
    taken = jnp.where(
        links.innovation == FREE, FREE, links.target * sources[:, None] + links.source
    )
    target, source = jnp.divmod(
        _nth_missing(taken, draws.below(which, jnp.maximum(missing, 1))), sources
    )

    wanted &= missing > 0
    fits = (genomes.link_count < genomes.link_slots) & numbering.has_room(len(wanted))
    adds = wanted & fits
    source_id = jnp.where(source < inputs, source, _at(genomes.nodes.innovation, source - inputs))
    target_id = _at(genomes.nodes.innovation, target)
    numbering, number = numbering.number(adds, source_id, target_id, span=1)
    new = adds, number, source, target, draws.signed_unit(weight)
    links = change_wanted(adds, _insert, links, *new)
    grown = dataclasses.replace(genomes, links=links, link_count=genomes.link_count + adds)
    return grown, numbering, (wanted & ~fits).sum(dtype=jnp.int32)


def add_nodes(
    key: Key[Array, ""], genomes: Graphs, wanted: Bool[Array, " genomes"], numbering: N
) -> tuple[Graphs, N, Int32[Array, ""]]:
    """Split an enabled link: weight 1 in, its weight out, and the node just before its target."""
    nodes, links, slot = genomes.nodes, genomes.links, genomes.node_count
    which, bias = draws.words(key, 2, len(wanted))
    so_far = jnp.cumsum(links.enabled & ~links.split, axis=1, dtype=jnp.int32)
    nth = draws.below(which, jnp.maximum(so_far[:, -1], 1))
    chosen = (so_far <= nth[:, None]).sum(axis=1, dtype=jnp.int32)

    wanted &= so_far[:, -1] > 0
    fits = (slot < genomes.node_slots) & (genomes.link_count + 2 <= genomes.link_slots)
    fits &= numbering.has_room(3 * len(wanted))
    adds = wanted & fits
    numbering, number = numbering.number(
        adds, jnp.full_like(slot, SPLIT), _at(links.innovation, chosen), span=3
    )

    rank = _at(nodes.rank, _at(links.target, chosen))
    moves_up = adds[:, None] & (nodes.rank >= rank[:, None]) & (nodes.innovation != FREE)
    new = Nodes(number, rank, draws.signed_unit(bias), jnp.zeros(len(slot), jnp.float32))
    nodes = choose(
        adds[:, None] & (jnp.arange(genomes.node_slots) == slot[:, None]),
        jax.tree.map(lambda value: value[:, None], new),
        dataclasses.replace(nodes, rank=nodes.rank + moves_up),
    )
    links = change_wanted(adds, partial(_split, genomes.inputs), links, adds, chosen, number, slot)
    grown = dataclasses.replace(
        genomes,
        nodes=nodes,
        links=links,
        node_count=slot + adds,
        link_count=genomes.link_count + 2 * adds,
    )
    return grown, numbering, (wanted & ~fits).sum(dtype=jnp.int32)


def remove_links(
    key: Key[Array, ""], genomes: Graphs, allowed: Bool[Array, " genomes"], rate: ArrayLike
) -> Graphs:
    """With probability `rate`, disable one of a genome's enabled links."""
    links = genomes.links
    whether, which = draws.words(key, 2, len(allowed))
    so_far = jnp.cumsum(links.enabled, axis=1, dtype=jnp.int32)
    nth = draws.below(which, jnp.maximum(so_far[:, -1], 1))
    goes = (allowed & (draws.unit(whether) < rate))[:, None] & (so_far == nth[:, None] + 1)
    return dataclasses.replace(
        genomes, links=dataclasses.replace(links, enabled=links.enabled & ~goes)
    )


def _split(
    inputs: int, links: Links, adds: Array, chosen: Array, number: Array, slot: Array
) -> Links:
    """Replace each chosen link by two, through the new node in that slot."""
    old = jax.tree.map(lambda column: _at(column, chosen), links)
    is_old = adds[:, None] & (jnp.arange(links.weight.shape[1]) == chosen[:, None])
    links = dataclasses.replace(links, enabled=links.enabled & ~is_old, split=links.split | is_old)
    links = _insert(links, adds, number + 1, old.source, slot, jnp.ones_like(old.weight))
    return _insert(links, adds, number + 2, inputs + slot, old.target, old.weight)


def _nth_missing(
    taken: Int32[Array, "genomes links"], nth: Int32[Array, " genomes"]
) -> Int32[Array, " genomes"]:
    """The nth number that is not taken: skip as many as are taken up to it, until it settles."""

    def skip(state: tuple[Array, Array]) -> tuple[Array, Array]:
        return nth + (taken <= state[0][:, None]).sum(axis=1, dtype=jnp.int32), state[0]

    return lax.while_loop(lambda state: (state[0] != state[1]).any(), skip, (nth, nth - 1))[0]


def _insert(
    links: Links, adds: Array, number: Array, source: Array, target: Array, weight: Array
) -> Links:
    """Put a new link in its place in the order of innovation."""
    new = Links(number, source, target, weight, jnp.ones_like(adds), jnp.zeros_like(adds))
    slot = jnp.arange(links.weight.shape[1])
    place = jnp.where(adds, (links.innovation < number[:, None]).sum(axis=1), len(slot))[:, None]

    def insert(column: Array, value: Array) -> Array:
        later = jnp.where(slot == place, value[:, None], jnp.roll(column, 1, axis=1))
        return jnp.where(slot < place, column, later)

    return jax.tree.map(insert, links, new)


def _at(rows: Array, index: Int32[Array, " genomes"]) -> Array:
    return jnp.take_along_axis(rows, index[:, None], axis=1, mode="clip")[:, 0]
