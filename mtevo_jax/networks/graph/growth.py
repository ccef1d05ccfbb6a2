"""How graphs get their structure: first genomes, new links and nodes, and room for those."""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Protocol, Self, TypeVar, runtime_checkable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Int32, Key, ScalarLike

from mtevo_jax.core import draws
from mtevo_jax.core.pytree import choose, pytree, static
from mtevo_jax.networks.graph.network import FREE, GraphDecoder, Graphs, Links, Nodes
from mtevo_jax.networks.graph.settings import MAX_NODES
from mtevo_jax.networks.vectors import ExactRandomVectors, stepped

SPARE_NODES = 22  # that a growing genome's arrays have room for at first
SPARE_LINKS = 74


# In place of a link's source, this marks the node that splits a link.
SPLIT = -1


@runtime_checkable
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
    """Find the nth number that is not taken, by skipping taken ones until it settles."""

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


T = TypeVar("T")

SMALL_POPULATION = 128


def change_wanted(
    wanted: Bool[Array, " children"], change: Callable[..., T], rows: T, *arguments: Any
) -> T:
    """Apply `change(rows, *arguments)`, which must leave the unwanted rows as they are.

    Few children change in a generation. So only the wanted rows are visited, except in a large
    population in a kernel or on a GPU, whose rows are all changed at once.
    """

    def change_one(child: Array, rows: T) -> T:
        own = jax.tree.map(lambda x: lax.dynamic_slice_in_dim(x, child, 1), (rows, *arguments))
        put_back = partial(lax.dynamic_update_slice_in_dim, start_index=child, axis=0)
        return jax.tree.map(put_back, rows, change(*own))

    def from_a_list() -> T:
        """Searching for each wanted row from the start would take quadratic time."""
        so_far = jnp.cumsum(wanted, dtype=jnp.int32)

        def change_nth(number: Array, rows: T) -> T:
            return change_one(jnp.searchsorted(so_far, number + 1).astype(jnp.int32), rows)

        return lax.fori_loop(jnp.int32(0), so_far[-1], change_nth, rows)

    if len(wanted) <= SMALL_POPULATION:
        return from_a_list()
    return lax.platform_dependent(cpu=from_a_list, default=lambda: change(rows, *arguments))


@pytree
class RandomGraphs:
    """Samples graphs of a fixed shape with normal weights, in arrays with room to grow."""

    decoder: GraphDecoder
    spare_nodes: int = static(default=SPARE_NODES)

    def __call__(self, key: Key[Array, ""], count: int) -> Graphs:
        graphs = self.decoder(ExactRandomVectors(self.decoder.size)(key, count))
        spare_links = SPARE_LINKS + 3 * (self.spare_nodes - SPARE_NODES)
        return graphs.with_slots(
            graphs.node_slots + self.spare_nodes, graphs.link_slots + spare_links
        )


def mutate_graphs(
    key: Key[Array, ""],
    genomes: Graphs,
    *,
    rate: ScalarLike,
    sd: ScalarLike,
    add_link_rate: ScalarLike,
    add_node_rate: ScalarLike,
) -> Graphs:
    """Grow graphs by mutation alone, for an evolver that never crosses them.

    Each weight and bias takes a normal step with probability `rate`. Then a link or a node may be
    added.
    """
    weight_key, bias_key, whether_key, link_key, node_key = draws.split(key, 5)

    def mutated(key: Array, values: Array, numbers: Array) -> Array:
        # A gene's draw follows its slot, so the size of the arrays changes nothing.
        slots = jnp.arange(values.shape[1], dtype=jnp.int32)
        whether, how = jax.vmap(jax.vmap(draws.nth_word, (0, None)), (0, None))(
            draws.words(key, 2, len(values), 2), slots
        )
        mutates = (draws.unit(whether) < jnp.float32(rate)) & (numbers != FREE)
        return jnp.where(mutates, stepped(values, how, jnp.float32(sd)), values)

    nodes, links = genomes.nodes, genomes.links
    genomes = dataclasses.replace(
        genomes,
        nodes=dataclasses.replace(nodes, bias=mutated(bias_key, nodes.bias, nodes.innovation)),
        links=dataclasses.replace(
            links, weight=mutated(weight_key, links.weight, links.innovation)
        ),
    )
    chance = draws.unit(draws.words(whether_key, 2, len(genomes.node_count)))
    wants_link, wants_node = (
        chance < jnp.array([add_link_rate, add_node_rate], jnp.float32)[:, None]
    )
    genomes, numbering, _ = add_links(link_key, genomes, wants_link, OwnNumbers.of(genomes))
    return add_nodes(node_key, genomes, wants_node, numbering)[0]


@pytree
class OwnNumbers:
    """Numbers each genome's genes separately, which suffices without crossover."""

    unused: Int32[Array, " genomes"]  # each one's next number

    @classmethod
    def of(cls, genomes: Graphs) -> "OwnNumbers":
        numbers = jnp.concatenate([genomes.nodes.innovation, genomes.links.innovation], axis=1)
        return cls(1 + jnp.where(numbers == FREE, 0, numbers).max(axis=1))

    def has_room(self, numbers: int) -> Bool[Array, ""]:
        return jnp.array(True)

    def number(
        self, wanted: Array, first: Any, second: Any, span: int
    ) -> tuple["OwnNumbers", Int32[Array, " genomes"]]:
        return OwnNumbers(jnp.where(wanted, self.unused + span, self.unused)), self.unused


TRACED_GENERATIONS = 10  # that the arrays grow by when their contents are traced


class Usage(NamedTuple):
    """How full one kind of array is."""

    counts: Any  # of the slots in use, in each of its rows
    slots: int
    most: int  # that one generation can add


def with_room(tree: T, genomes: Graphs, *others: Usage) -> tuple[T, list[int], int]:
    """Enlarge all the graphs in `tree`, if the arrays of `genomes` are full.

    Also returns the sizes that the other arrays should have, and the number of generations that are
    sure to fit.
    """
    needs = [
        Usage(genomes.node_count, genomes.node_slots, 1),
        Usage(genomes.link_count, genomes.link_slots, 3),
        *others,
    ]
    is_traced = isinstance(genomes.node_count, jax.core.Tracer)  # then they are taken to be full
    wanted = [(need.slots if is_traced else int(np.max(need.counts))) + need.most for need in needs]
    # Each new size is compiled, so once one array must grow, all that are over half full do.
    full = [count > need.slots for count, need in zip(wanted, needs, strict=True)]
    is_full = any(full[1:] if genomes.node_slots == MAX_NODES else full)
    sizes = [
        max(2 * need.slots, count) if is_full and 2 * count > need.slots else need.slots
        for count, need in zip(wanted, needs, strict=True)
    ]
    if is_traced:
        sizes = [need.slots + TRACED_GENERATIONS * need.most for need in needs]
    # Past this a network could not be saved. A full genome gets no more nodes.
    sizes[0] = min(sizes[0], MAX_NODES)
    if sizes[:2] != [genomes.node_slots, genomes.link_slots]:
        tree = jax.tree.map(
            lambda part: part.with_slots(*sizes[:2]) if isinstance(part, Graphs) else part,
            tree,
            is_leaf=lambda part: isinstance(part, Graphs),
        )
    room = [
        1 + (size - count) // need.most
        for size, count, need in zip(sizes, wanted, needs, strict=True)
    ]
    return tree, sizes[2:], min(room[1:] if sizes[0] == MAX_NODES else room)
