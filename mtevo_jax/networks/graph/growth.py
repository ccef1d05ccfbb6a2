"""How graphs grow: innovation numbers, first genomes, mutations, and room in their arrays."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Self, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Int32, Key, ScalarLike

from mtevo_jax.core import draws
from mtevo_jax.core.pytree import choose, pytree, take
from mtevo_jax.networks.graph.network import FREE, GraphDecoder, Graphs, Links, Nodes, newest_of
from mtevo_jax.networks.graph.settings import MAX_NODES
from mtevo_jax.networks.vectors import ExactRandomVectors, stepped

SPARE_NODES = 22  # that a growing genome's arrays have room for at first

SPLIT = -1  # in place of a link's source, it marks the node that splits a link
NOTHING = -2  # an unused entry of the register

Flags = Bool[Array, " genomes"]
Numbers = Int32[Array, " genomes"]

at_slots = partial(jnp.take_along_axis, axis=1, mode="clip")


# Innovation numbers


@pytree
class Register:
    """Entry n says what innovation n is: (source id, target id), or (SPLIT, a link's number).

    The three numbers from a node's on are the node, its link in and its link out. Those links are
    in every genome that has the node, so they are never looked up and need no entries. Nor do the
    genes that every genome starts with.
    """

    first: Int32[Array, "*runs entries"]
    second: Int32[Array, "*runs entries"]
    count: Int32[Array, "*runs"]

    @property
    def capacity(self) -> int:
        return self.first.shape[-1]

    def with_capacity(self, capacity: int) -> "Register":
        padding = [(0, 0)] * (self.first.ndim - 1) + [(0, capacity - self.capacity)]
        padded = partial(jnp.pad, pad_width=padding, constant_values=NOTHING)
        return Register(padded(self.first), padded(self.second), self.count)

    def has_room(self, numbers: int) -> Bool[Array, ""]:
        return self.count + numbers <= self.capacity

    def number(self, wanted: Flags, first: Array, second: Array, span: int) -> tuple[Self, Numbers]:
        """Number each wanted change, which two ids identify. A new one takes `span` numbers."""
        entry = jnp.arange(self.capacity, dtype=jnp.int32)

        # Few children change in a generation, so their changes are looked up one at a time.
        def look_up(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            waiting, numbers, count = state
            child = jnp.argmax(waiting)
            matches = (self.first == first[child]) & (self.second == second[child])
            known = jnp.max(jnp.where(matches, entry, -1))
            alike = waiting & (first == first[child]) & (second == second[child])
            numbers = jnp.where(alike, jnp.where(known < 0, count, known), numbers)
            return waiting & ~alike, numbers, jnp.where(known < 0, count + span, count)

        start = wanted, jnp.full(wanted.shape, self.capacity, jnp.int32), self.count
        _, numbers, count = lax.while_loop(lambda state: state[0].any(), look_up, start)
        return self.with_entries(numbers, first, second, count), numbers

    def with_entries(self, numbers: Array, first: Array, second: Array, count: Array) -> Self:
        """Record what those numbers stand for. A number past the capacity is skipped."""
        first = self.first.at[numbers].set(first, mode="drop")
        return type(self)(first, self.second.at[numbers].set(second, mode="drop"), count)


def new_register(taken: int, capacity: int) -> Register:
    empty = jnp.full(capacity, NOTHING, jnp.int32)
    return Register(empty, empty, jnp.int32(taken))


def renumbered(given: Graphs, register: Register) -> tuple[Graphs, Register]:
    """Number the genes of networks that a run starts from, so that they can breed in it.

    A gene that every first genome has gets its usual number, and any other gene a new one.
    """
    nodes, links, inputs, outputs = given.nodes, given.links, given.inputs, given.outputs
    node_slot = jnp.arange(given.node_slots, dtype=jnp.int32)
    has_node = node_slot < given.node_count[:, None]
    has_link = jnp.arange(given.link_slots) < given.link_count[:, None]
    is_usual = (links.source < inputs) & (links.target < outputs)

    is_new = jnp.hstack([has_node & (node_slot >= outputs), has_link & ~is_usual])
    new = register.count + jnp.cumsum(is_new, dtype=jnp.int32).reshape(is_new.shape) - 1
    new_nodes, new_links = new[:, : given.node_slots], new[:, given.node_slots :]
    ids = jnp.where(node_slot < outputs, inputs + node_slot, new_nodes)
    usual = inputs + outputs + links.target * inputs + links.source
    numbers = jnp.where(has_link, jnp.where(is_usual, usual, new_links), FREE)

    wider = register.with_capacity(register.capacity + is_new.size)
    entries = jnp.where(has_link & ~is_usual, numbers, wider.capacity)
    sources = jnp.where(links.source < inputs, links.source, at_slots(ids, links.source - inputs))
    count = register.count + is_new.sum(dtype=jnp.int32)
    register = wider.with_entries(entries, sources, at_slots(ids, links.target), count)

    order = jnp.argsort(numbers, axis=1, stable=True)
    links = replace(links, innovation=numbers, split=jnp.zeros_like(links.split))
    links = jax.tree.map(lambda column: at_slots(column, order), links)
    nodes = replace(nodes, innovation=jnp.where(has_node, ids, FREE))
    return replace(given, nodes=nodes, links=links), register


@pytree
class OwnNumbers:
    """Numbers each genome's genes separately, which suffices without crossover."""

    unused: Numbers  # each one's next number

    def has_room(self, numbers: int) -> Bool[Array, ""]:
        return jnp.array(True)

    def number(self, wanted: Flags, first: Array, second: Array, span: int) -> tuple[Self, Numbers]:
        return type(self)(jnp.where(wanted, self.unused + span, self.unused)), self.unused


N = TypeVar("N", Register, OwnNumbers)  # what gives each new gene its innovation number


# Genomes and their mutations


def first_genomes(key: Key[Array, ""], count: int, inputs: int, outputs: int) -> Graphs:
    """Weights and slopes are uniform in [-1, 1), and biases in [0, 1). No slot is spare."""
    weight_key, node_key = draws.split(key, 2)
    bias_words, slope_words = draws.words(node_key, 2, count, outputs)
    node = jnp.tile(jnp.arange(outputs, dtype=jnp.int32), (count, 1))
    link = jnp.tile(jnp.arange(inputs * outputs, dtype=jnp.int32), (count, 1))
    nodes = Nodes(inputs + node, node, draws.unit(bias_words), draws.signed_unit(slope_words))
    weight = draws.signed_unit(draws.words(weight_key, *link.shape))
    enabled, split = jnp.ones(link.shape, bool), jnp.zeros(link.shape, bool)
    links = Links(inputs + outputs + link, link % inputs, link // inputs, weight, enabled, split)
    counts = jnp.full(count, outputs, jnp.int32), jnp.full(count, inputs * outputs, jnp.int32)
    return Graphs(nodes, links, *counts, inputs, outputs)


def add_links(
    key: Key[Array, ""], genomes: Graphs, wanted: Flags, numbering: N
) -> tuple[Graphs, N, Int32[Array, ""]]:
    """Add a link chosen uniformly among the missing ones, recurrent ones too."""
    links, inputs = genomes.links, genomes.inputs
    which, weight = draws.words(key, 2, len(wanted))
    sources = inputs + genomes.node_count
    missing = genomes.node_count * sources - genomes.link_count
    pairs = links.target * sources[:, None] + links.source
    taken = jnp.where(links.innovation == FREE, FREE, pairs)
    pair = _nth_missing(taken, draws.below(which, jnp.maximum(missing, 1)))
    target, source = jnp.divmod(pair, sources)

    wanted &= missing > 0
    fits = (genomes.link_count < genomes.link_slots) & numbering.has_room(len(wanted))
    adds = wanted & fits
    source_id = jnp.where(source < inputs, source, _at(genomes.nodes.innovation, source - inputs))
    target_id = _at(genomes.nodes.innovation, target)
    numbering, number = numbering.number(adds, source_id, target_id, span=1)
    new = adds, number, source, target, draws.signed_unit(weight)
    links = change_wanted(adds, _insert, links, *new)
    grown = replace(genomes, links=links, link_count=genomes.link_count + adds)
    return grown, numbering, (wanted & ~fits).sum(dtype=jnp.int32)


def add_nodes(
    key: Key[Array, ""], genomes: Graphs, wanted: Flags, numbering: N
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
    old_link = _at(links.innovation, chosen)
    numbering, number = numbering.number(adds, jnp.full_like(slot, SPLIT), old_link, span=3)

    rank = _at(nodes.rank, _at(links.target, chosen))
    moves_up = adds[:, None] & (nodes.rank >= rank[:, None]) & (nodes.innovation != FREE)
    new = Nodes(number, rank, draws.signed_unit(bias), jnp.zeros(len(slot), jnp.float32))
    is_new = adds[:, None] & (jnp.arange(genomes.node_slots) == slot[:, None])
    nodes = choose(is_new, take(new, np.s_[:, None]), replace(nodes, rank=nodes.rank + moves_up))
    links = change_wanted(adds, partial(_split, genomes.inputs), links, adds, chosen, number, slot)
    counts = slot + adds, genomes.link_count + 2 * adds
    grown = Graphs(nodes, links, *counts, genomes.inputs, genomes.outputs)
    return grown, numbering, (wanted & ~fits).sum(dtype=jnp.int32)


def remove_links(key: Key[Array, ""], genomes: Graphs, allowed: Flags, rate: ArrayLike) -> Graphs:
    """With probability `rate`, disable one of a genome's enabled links."""
    links = genomes.links
    whether, which = draws.words(key, 2, len(allowed))
    so_far = jnp.cumsum(links.enabled, axis=1, dtype=jnp.int32)
    nth = draws.below(which, jnp.maximum(so_far[:, -1], 1))
    goes = (allowed & (draws.unit(whether) < rate))[:, None] & (so_far == nth[:, None] + 1)
    return replace(genomes, links=replace(links, enabled=links.enabled & ~goes))


def _split(
    inputs: int, links: Links, adds: Array, chosen: Array, number: Array, slot: Array
) -> Links:
    """Replace each chosen link by two, through the new node in that slot."""
    old = jax.tree.map(lambda column: _at(column, chosen), links)
    is_old = adds[:, None] & (jnp.arange(links.weight.shape[1]) == chosen[:, None])
    links = replace(links, enabled=links.enabled & ~is_old, split=links.split | is_old)
    links = _insert(links, adds, number + 1, old.source, slot, jnp.ones_like(old.weight))
    return _insert(links, adds, number + 2, inputs + slot, old.target, old.weight)


def _nth_missing(taken: Int32[Array, "genomes links"], nth: Numbers) -> Numbers:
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


def _at(rows: Array, index: Numbers) -> Array:
    return at_slots(rows, index[:, None])[:, 0]


T = TypeVar("T")

SMALL_POPULATION = 128


def change_wanted(wanted: Flags, change: Callable[..., T], rows: T, *arguments: Any) -> T:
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


def with_spare_slots(graphs: Graphs, nodes: int) -> Graphs:
    """Make room for that many more nodes, and for the links that come with them."""
    return graphs.with_slots(graphs.node_slots + nodes, graphs.link_slots + 3 * nodes + 8)


@pytree
class RandomGraphs:
    """Samples graphs of a fixed shape with normal weights, in arrays with room to grow."""

    decoder: GraphDecoder

    def __call__(self, key: Key[Array, ""], count: int) -> Graphs:
        graphs = self.decoder(ExactRandomVectors(self.decoder.size)(key, count))
        return with_spare_slots(graphs, SPARE_NODES)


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
        streams = draws.words(key, 2, len(values), 2)
        whether, how = jax.vmap(jax.vmap(draws.nth_word, (0, None)), (0, None))(streams, slots)
        mutates = (draws.unit(whether) < jnp.float32(rate)) & (numbers != FREE)
        return jnp.where(mutates, stepped(values, how, jnp.float32(sd)), values)

    nodes, links = genomes.nodes, genomes.links
    nodes = replace(nodes, bias=mutated(bias_key, nodes.bias, nodes.innovation))
    links = replace(links, weight=mutated(weight_key, links.weight, links.innovation))
    genomes = replace(genomes, nodes=nodes, links=links)
    chance = draws.unit(draws.words(whether_key, 2, len(genomes.node_count)))
    add_rates = jnp.array([add_link_rate, add_node_rate], jnp.float32)
    wants_link, wants_node = chance < add_rates[:, None]
    numbering = OwnNumbers(1 + newest_of(genomes.innovations))
    genomes, numbering, _ = add_links(link_key, genomes, wants_link, numbering)
    return add_nodes(node_key, genomes, wants_node, numbering)[0]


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
    nodes = Usage(genomes.node_count, genomes.node_slots, 1)
    needs = [nodes, Usage(genomes.link_count, genomes.link_slots, 3), *others]
    slots, most = np.array([(need.slots, need.most) for need in needs]).T
    if isinstance(genomes.node_count, jax.core.Tracer):  # then they are taken to be full
        wanted, sizes = slots + most, slots + TRACED_GENERATIONS * most
    else:
        wanted = np.array([np.max(need.counts) for need in needs]) + most
        # Each new size is compiled, so once one array must grow, all that are over half full do.
        is_full = (wanted > slots)[1 if nodes.slots == MAX_NODES else 0 :].any()
        sizes = np.where(is_full & (2 * wanted > slots), np.maximum(2 * slots, wanted), slots)
    # Past this a network could not be saved. A full genome gets no more nodes.
    sizes[0] = min(sizes[0], MAX_NODES)
    node_slots, link_slots, *other_sizes = sizes.tolist()
    if (node_slots, link_slots) != (genomes.node_slots, genomes.link_slots):
        tree = map_parts(tree, Graphs, lambda graphs: graphs.with_slots(node_slots, link_slots))
    room = 1 + (sizes - wanted) // most
    return tree, other_sizes, int(min(room[1:] if node_slots == MAX_NODES else room))


def part_of(tree: Any, kind: type[T]) -> T:
    """Find a pytree's only part of that type."""
    parts = jax.tree.leaves(tree, is_leaf=lambda part: isinstance(part, kind))
    (found,) = (part for part in parts if isinstance(part, kind))
    return found


def map_parts(tree: T, kind: type, change: Callable[[Any], Any]) -> T:
    """Change each of a pytree's parts of that type."""
    parts, structure = jax.tree.flatten(tree, is_leaf=lambda part: isinstance(part, kind))
    changed = [change(part) if isinstance(part, kind) else part for part in parts]
    return jax.tree.unflatten(structure, changed)
