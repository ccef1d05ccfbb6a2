"""NEAT (Stanley and Miikkulainen, 2002): the evolver, its crossover and its mutation of weights."""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int32, Key

from mtevo_jax.core import draws
from mtevo_jax.core.arithmetic import multiply_add
from mtevo_jax.core.population import Islands, Population, Scores, merit
from mtevo_jax.core.protocols import Evolver, check_room
from mtevo_jax.core.pytree import choose, pytree, static, take
from mtevo_jax.engine.islands import Migrating, topology_of
from mtevo_jax.evolvers.neat.settings import NEATEvolver
from mtevo_jax.evolvers.neat.species import (
    Parents,
    Rates,
    Species,
    choose_parents,
    judge,
    moved_threshold,
    no_achievements,
    pareto_standing,
    rates_of,
    share_out,
    speciate,
)
from mtevo_jax.kernel.fusing import fuse_whole
from mtevo_jax.networks.graph.growth import (
    Usage,
    add_links,
    add_nodes,
    change_wanted,
    first_genomes,
    remove_links,
    with_room,
)
from mtevo_jax.networks.graph.network import FREE, Graphs, with_equal_slots
from mtevo_jax.study.condition import BuiltEvolver, EvolverContext

NOTHING = -2
# A child takes at most one number for a link, and three for a node with its two links.
MAX_FOR_A_CHILD = 4

T = TypeVar("T")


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
        first, second = (
            jnp.pad(x, padding, constant_values=NOTHING) for x in (self.first, self.second)
        )
        return Register(first, second, self.count)

    def has_room(self, numbers: int) -> Bool[Array, ""]:
        return self.count + numbers <= self.capacity

    def number(
        self, wanted: Array, first: Array, second: Array, span: int
    ) -> tuple["Register", Int32[Array, " children"]]:
        return number_changes(self, wanted, first, second, span)


def new_register(taken: int, capacity: int) -> Register:
    empty = jnp.full(capacity, NOTHING, jnp.int32)
    return Register(empty, empty, jnp.int32(taken))


def number_changes(
    register: Register,
    wanted: Bool[Array, " children"],
    first: Int32[Array, " children"],
    second: Int32[Array, " children"],
    span: int,
) -> tuple[Register, Int32[Array, " children"]]:
    """Find each wanted change's number. A new change takes the next `span` numbers."""
    entry = jnp.arange(register.capacity, dtype=jnp.int32)

    # Few children change in a generation, so their changes are looked up one at a time.
    def look_up(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        waiting, numbers, count = state
        child = jnp.argmax(waiting)
        matches = (register.first == first[child]) & (register.second == second[child])
        known = jnp.max(jnp.where(matches, entry, -1))
        alike = waiting & (first == first[child]) & (second == second[child])
        numbers = jnp.where(alike, jnp.where(known < 0, count, known), numbers)
        return waiting & ~alike, numbers, jnp.where(known < 0, count + span, count)

    start = wanted, jnp.full(wanted.shape, register.capacity, jnp.int32), register.count
    _, numbers, count = lax.while_loop(lambda state: state[0].any(), look_up, start)
    entries = (
        column.at[numbers].set(values, mode="drop")
        for column, values in ((register.first, first), (register.second, second))
    )
    return Register(next(entries), next(entries), count), numbers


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
    numbers = jnp.where(
        is_usual, inputs + outputs + links.target * inputs + links.source, new_links
    )
    numbers = jnp.where(has_link, numbers, FREE)

    def at(rows: jax.Array, slots: jax.Array) -> jax.Array:
        return jnp.take_along_axis(rows, slots, axis=1, mode="clip")

    wider = register.with_capacity(register.capacity + is_new.size)
    entries = jnp.where(has_link & ~is_usual, numbers, wider.capacity)
    sources = jnp.where(links.source < inputs, links.source, at(ids, links.source - inputs))
    register = Register(
        wider.first.at[entries].set(sources, mode="drop"),
        wider.second.at[entries].set(at(ids, links.target), mode="drop"),
        register.count + is_new.sum(dtype=jnp.int32),
    )
    order = jnp.argsort(numbers, axis=1, stable=True)
    links = dataclasses.replace(links, innovation=numbers, split=jnp.zeros_like(links.split))
    return dataclasses.replace(
        given,
        nodes=dataclasses.replace(nodes, innovation=jnp.where(has_node, ids, FREE)),
        links=jax.tree.map(lambda column: at(column, order), links),
    ), register


# The algorithm


@pytree
class NEATState:
    population: Population
    species: Species  # with an axis of islands
    register: Register
    # Structural mutations that found no free slot. `make_room` keeps it at 0 below MAX_NODES.
    dropped: Int32[Array, "*runs"]


@pytree
class NEAT(Evolver):
    """The `spare` fields size the first arrays. They never change a result."""

    rates: Rates
    islands: Islands = static()
    inputs: int = static()
    outputs: int = static()
    spare_nodes: int = static(default=22)
    spare_links: int = static(default=74)
    spare_innovations: int = static(default=48)  # for each individual
    removes_links: bool = static(default=False)
    # Whether a species' parents are picked by their Pareto front over the part scores.
    by_fronts: bool = static(default=False)

    def init(self, key: Key[Array, ""]) -> NEATState:
        size, shape = self.islands.population, self.islands.present.shape
        genomes = first_genomes(key, size, self.inputs, self.outputs)
        taken = self.inputs + genomes.node_slots + genomes.link_slots
        genomes = genomes.with_slots(
            genomes.node_slots + self.spare_nodes, genomes.link_slots + self.spare_links
        )
        species = Species(
            representatives=self.islands.spread(genomes),
            age=jnp.zeros(shape, jnp.int32),
            achievements=no_achievements(shape),
            count=jnp.zeros(shape[0], jnp.int32),
            threshold=jnp.full(shape[0], self.rates.compatibility_threshold, jnp.float32),
            best_ever=jnp.full(shape[0], -jnp.inf, jnp.float32),
        )
        unscored = Population(genomes, Scores(jnp.full(size, jnp.nan, jnp.float32), {}))
        register = new_register(taken, taken + self.spare_innovations * size)
        return NEATState(unscored, species, register, jnp.int32(0))

    def start_from(self, state: NEATState, genomes: Graphs) -> NEATState:
        """Put the genomes in each island's first places, and enlarge the arrays for them."""
        count = check_room(genomes, int(self.islands.sizes.min()))
        given, register = renumbered(genomes, state.register)
        first, given = with_equal_slots([state.population.genomes, given])
        places = self.islands.members[:, :count]
        first = jax.tree.map(lambda every, own: every.at[places].set(own), first, given)
        species = dataclasses.replace(state.species, representatives=self.islands.spread(first))
        return NEATState(
            Population(first, state.population.scores), species, register, state.dropped
        )

    def population(self, state: NEATState) -> Population:
        return state.population

    def rescore(self, state: NEATState, scores: Scores) -> NEATState:
        """Begin a stage, in which the species forget what they achieved on the last task."""
        dtype = jnp.promote_types(scores.fitness.dtype, jnp.float32)
        species = dataclasses.replace(
            state.species,
            achievements=no_achievements(state.species.age.shape, dtype),
            best_ever=jnp.full_like(state.species.best_ever, -jnp.inf, dtype),
        )
        population = Population(state.population.genomes, scores)
        return dataclasses.replace(state, population=population, species=species)

    def has_survivors(self, state: NEATState) -> bool:
        return False

    def adopt(self, state: NEATState, population: Population) -> NEATState:
        return dataclasses.replace(state, population=population)

    def ask(self, key: Key[Array, ""], state: NEATState) -> tuple[Graphs, NEATState]:
        """A whole new generation."""
        return self._breed(key, state)

    @fuse_whole
    def _breed(self, key: Key[Array, ""], state: NEATState) -> tuple[Graphs, NEATState]:
        select_key, cross_key, perturb_key, whether_key, link_key, node_key = draws.split(key, 6)
        species, parents = self._select(select_key, state)
        genomes, fitness = state.population.genomes, state.population.scores.fitness
        children = cross(cross_key, genomes, fitness, parents)
        children = choose(parents.elite, children, perturb(perturb_key, children, self.rates))

        chance = jnp.where(parents.elite, 1, draws.unit(draws.words(whether_key, 2, len(fitness))))
        wants_link = chance[0] < self.rates.add_link_rate
        wants_node = chance[1] < self.rates.add_node_rate
        children, register, no_link = add_links(link_key, children, wants_link, state.register)
        children, register, no_node = add_nodes(node_key, children, wants_node, register)
        if self.removes_links:
            remove_key = jax.random.fold_in(whether_key, 1)
            children = remove_links(
                remove_key, children, ~parents.elite, self.rates.remove_link_rate
            )
        dropped = state.dropped + no_link + no_node
        return children, NEATState(state.population, species, register, dropped)

    def tell(self, key: Key[Array, ""], state: NEATState, candidates: Population) -> NEATState:
        return self.adopt(state, candidates)

    def describe(self, state: NEATState) -> dict[str, Array]:
        genomes = state.population.genomes

        def mean(counts: Array) -> Array:
            return counts.sum(dtype=jnp.int32).astype(jnp.float32) * (1 / len(counts))

        return {
            "species": mean(state.species.count),
            "hidden_nodes": mean(genomes.node_count - self.outputs),
            "links": mean(genomes.links.enabled),
            "dropped": state.dropped,
        }

    def make_room(self, tree: T) -> tuple[T, int]:
        """Enlarge the genomes' arrays and the register, if they are full.

        `tree` holds one state, perhaps with an axis of runs, and any other genomes.
        """
        parts = jax.tree.leaves(tree, is_leaf=lambda part: isinstance(part, NEATState))
        (state,) = (part for part in parts if isinstance(part, NEATState))
        genomes, register = state.population.genomes, state.register
        numbers = Usage(
            register.count, register.capacity, MAX_FOR_A_CHILD * self.islands.population
        )
        tree, (capacity,), generations = with_room(tree, genomes, numbers)
        if capacity > register.capacity:
            tree = jax.tree.map(
                lambda part: part.with_capacity(capacity) if isinstance(part, Register) else part,
                tree,
                is_leaf=lambda part: isinstance(part, Register),
            )
        return tree, generations

    def _select(self, key: Key[Array, ""], state: NEATState) -> tuple[Species, Parents]:
        def on_island(island: tuple[Any, ...]) -> tuple[Species, Parents]:
            key, species, members, present, places = island
            genomes, fitness, rates = members.genomes, members.scores.fitness, self.rates
            species, membership = speciate(
                species, genomes, present, rates, state.register.capacity
            )
            species, score, lives = judge(species, genomes, fitness, membership, rates)
            children = share_out(present.sum(dtype=jnp.int32), score, lives)
            standing = pareto_standing(members.scores) if self.by_fronts else fitness
            parents = choose_parents(key, standing, membership, children, rates)
            species = dataclasses.replace(species, threshold=moved_threshold(species, rates))
            return species.keep(lives), Parents(
                places[parents.mother], places[parents.father], parents.elite
            )

        islands = self.islands
        species, parents = jax.lax.map(
            on_island,
            (
                draws.split(key, islands.count),
                state.species,
                islands.spread(state.population),
                jnp.asarray(islands.present),
                jnp.asarray(islands.members),
            ),
        )
        return species, islands.gather(parents)


def build_neat(settings: NEATEvolver, context: EvolverContext, **spare: int) -> BuiltEvolver:
    """Build NEAT. Its islands share one register of innovations, so that migrants can breed."""
    islands = Islands(settings.population * context.islands.islands, context.islands.island_count)
    neat = NEAT(
        rates_of(settings.neat),
        islands,
        context.ports.inputs,
        context.ports.outputs,
        removes_links=settings.neat.remove_link_rate > 0,
        by_fronts=context.by_fronts,
        **spare,
    )
    return BuiltEvolver(Migrating(neat, islands, topology_of(context.islands.migration)))


def cross(
    key: Key[Array, ""], genomes: Graphs, fitness: Float[Array, " genomes"], parents: Parents
) -> Graphs:
    """Cross parents, with genes aligned by innovation number.

    A matching gene comes from either parent. The others come from the fitter parent, or on a tie
    from the smaller.
    """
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
    """Give each of `lead` about half of its matching genes from the genome that `others` names."""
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


def perturb(key: Key[Array, ""], genomes: Graphs, rates: Rates) -> Graphs:
    """Mutate each weight, bias and slope with `mutation_rate`, by a uniform step or a reset."""

    def mutated(key: Array, values: Array, numbers: Array, reset_rate: Array) -> Array:
        count, slots = values.shape
        random_words = draws.words_by_slot(key, 2 * count, slots)
        chance, amount = draws.unit(random_words[:count]), draws.signed_unit(random_words[count:])
        # Given that it mutates, `chance` is still uniform below the rate.
        resets = chance < rates.mutation_rate * reset_rate
        changed = jnp.where(resets, amount, multiply_add(amount, rates.max_perturbation, values))
        return jnp.where((chance < rates.mutation_rate) & (numbers != FREE), changed, values)

    weight_key, bias_key, slope_key = draws.split(key, 3)
    nodes, links, never = genomes.nodes, genomes.links, jnp.float32(0)
    weight = mutated(
        weight_key, links.weight, links.innovation, jnp.asarray(rates.weight_reset_rate)
    )
    bias = mutated(bias_key, nodes.bias, nodes.innovation, never)
    slope = mutated(slope_key, nodes.slope, nodes.innovation, never)
    return dataclasses.replace(
        genomes,
        nodes=dataclasses.replace(nodes, bias=bias, slope=slope),
        links=dataclasses.replace(links, weight=weight),
    )
