"""NEAT (Stanley and Miikkulainen, 2002): the evolver, its crossover and its mutation of weights."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int32, Key

from mtevo_jax.core import draws
from mtevo_jax.core.arithmetic import multiply_add
from mtevo_jax.core.population import Islands, Population, Scores, merit
from mtevo_jax.core.protocols import Evolver, check_room
from mtevo_jax.core.pytree import choose, pytree, static, take
from mtevo_jax.engine.islands import Migrating, topology_of
from mtevo_jax.evolvers.neat import species as speciation
from mtevo_jax.evolvers.neat.settings import NEATEvolver
from mtevo_jax.evolvers.neat.species import Fitness, Parents, Rates, Species, no_achievements
from mtevo_jax.kernel.fusing import fuse_whole
from mtevo_jax.networks.graph import growth
from mtevo_jax.networks.graph.growth import Register, add_links, add_nodes, at_slots, change_wanted
from mtevo_jax.networks.graph.network import FREE, Genes, Graphs, with_equal_slots
from mtevo_jax.study.condition import BuiltEvolver, EvolverContext

# A child takes at most one number for a link, and three for a node with its two links.
MAX_FOR_A_CHILD = 4

T = TypeVar("T")
Finder = Callable[[Array, Array], Array]  # finds the slot of each wanted innovation number


@pytree
class NEATState:
    population: Population
    species: Species  # with an axis of islands
    register: Register
    # Structural mutations that found no free slot. `make_room` keeps it at 0 below MAX_NODES.
    dropped: Int32[Array, "*runs"]


@pytree
class NEAT(Evolver):
    """`spare_nodes` sizes the first arrays. It never changes a result."""

    rates: Rates
    islands: Islands = static()
    inputs: int = static()
    outputs: int = static()
    spare_nodes: int = static(default=growth.SPARE_NODES)
    removes_links: bool = static(default=False)
    # Whether a species' parents are picked by their Pareto front over the part scores.
    by_fronts: bool = static(default=False)

    def init(self, key: Key[Array, ""]) -> NEATState:
        size, shape = self.islands.population, self.islands.present.shape
        genomes = growth.first_genomes(key, size, self.inputs, self.outputs)
        taken = self.inputs + genomes.node_slots + genomes.link_slots  # innovation numbers
        genomes = growth.with_spare_slots(genomes, self.spare_nodes)
        species = Species(
            representatives=self.islands.spread(genomes),
            age=jnp.zeros(shape, jnp.int32),
            achievements=no_achievements(shape),
            count=jnp.zeros(shape[0], jnp.int32),
            threshold=jnp.full(shape[0], self.rates["compatibility_threshold"], jnp.float32),
            best_ever=jnp.full(shape[0], -jnp.inf, jnp.float32),
        )
        unscored = Population(genomes, Scores(jnp.full(size, jnp.nan, jnp.float32), {}))
        register = growth.new_register(taken, taken + (2 * self.spare_nodes + 4) * size)
        return NEATState(unscored, species, register, jnp.int32(0))

    def start_from(self, state: NEATState, genomes: Graphs) -> NEATState:
        """Put the genomes in each island's first places, and enlarge the arrays for them."""
        count = check_room(genomes, int(self.islands.sizes.min()))
        given, register = growth.renumbered(genomes, state.register)
        first, given = with_equal_slots([state.population.genomes, given])
        places = self.islands.members[:, :count]
        first = jax.tree.map(lambda every, own: every.at[places].set(own), first, given)
        species = replace(state.species, representatives=self.islands.spread(first))
        population = Population(first, state.population.scores)
        return NEATState(population, species, register, state.dropped)

    def population(self, state: NEATState) -> Population:
        return state.population

    def rescore(self, state: NEATState, scores: Scores) -> NEATState:
        """Begin a stage, in which the species forget what they achieved on the last task."""
        dtype = jnp.promote_types(scores.fitness.dtype, jnp.float32)
        achievements = no_achievements(state.species.age.shape, dtype)
        best_ever = jnp.full_like(state.species.best_ever, -jnp.inf, dtype)
        species = replace(state.species, achievements=achievements, best_ever=best_ever)
        return replace(state, population=replace(state.population, scores=scores), species=species)

    def has_survivors(self, state: NEATState) -> bool:
        return False

    def adopt(self, state: NEATState, population: Population) -> NEATState:
        return replace(state, population=population)

    @fuse_whole
    def ask(self, key: Key[Array, ""], state: NEATState) -> tuple[Graphs, NEATState]:
        """Breed a whole new generation."""
        select_key, cross_key, perturb_key, whether_key, link_key, node_key = draws.split(key, 6)
        species, parents = self._select(select_key, state)
        genomes, fitness = state.population.genomes, state.population.scores.fitness
        children = cross(cross_key, genomes, fitness, parents)
        children = choose(parents.elite, children, perturb(perturb_key, children, self.rates))

        chance = jnp.where(parents.elite, 1, draws.unit(draws.words(whether_key, 2, len(fitness))))
        wants_link = chance[0] < self.rates["add_link_rate"]
        wants_node = chance[1] < self.rates["add_node_rate"]
        children, register, no_link = add_links(link_key, children, wants_link, state.register)
        children, register, no_node = add_nodes(node_key, children, wants_node, register)
        if self.removes_links:
            remove_key, rate = jax.random.fold_in(whether_key, 1), self.rates["remove_link_rate"]
            children = growth.remove_links(remove_key, children, ~parents.elite, rate)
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
        state = growth.part_of(tree, NEATState)
        register, most = state.register, MAX_FOR_A_CHILD * self.islands.population
        numbers = growth.Usage(register.count, register.capacity, most)
        tree, (capacity,), generations = growth.with_room(tree, state.population.genomes, numbers)
        if capacity > register.capacity:
            tree = growth.map_parts(tree, Register, lambda old: old.with_capacity(capacity))
        return tree, generations

    def _select(self, key: Key[Array, ""], state: NEATState) -> tuple[Species, Parents]:
        islands, rates, numbers = self.islands, self.rates, state.register.capacity

        def on_island(island: tuple[Any, ...]) -> tuple[Species, Parents]:
            key, species, members, present, places = island
            genomes, fitness = members.genomes, members.scores.fitness
            species, membership = speciation.speciate(species, genomes, present, rates, numbers)
            species, score, lives = speciation.judge(species, genomes, fitness, membership, rates)
            quotas = speciation.share_out(present.sum(dtype=jnp.int32), score, lives)
            standing = speciation.pareto_standing(members.scores) if self.by_fronts else fitness
            parents = speciation.choose_parents(key, standing, membership, quotas, rates)
            species = replace(species, threshold=speciation.moved_threshold(species, rates))
            mother, father = places[parents.mother], places[parents.father]
            return species.keep(lives), Parents(mother, father, parents.elite)

        keys, members = draws.split(key, islands.count), islands.spread(state.population)
        present, places = jnp.asarray(islands.present), jnp.asarray(islands.members)
        species, parents = jax.lax.map(on_island, (keys, state.species, members, present, places))
        return species, islands.gather(parents)


def build_neat(settings: NEATEvolver, context: EvolverContext, **spare: int) -> BuiltEvolver:
    """Build NEAT. Its islands share one register of innovations, so that migrants can breed."""
    islands = Islands(settings.population * context.islands.islands, context.islands.island_count)
    rates, ports = speciation.rates_of(settings.neat), context.ports
    sizes, removes = (ports.inputs, ports.outputs), settings.neat.remove_link_rate > 0
    neat = NEAT(rates, islands, *sizes, **spare, removes_links=removes, by_fronts=context.by_fronts)
    return BuiltEvolver(Migrating(neat, islands, topology_of(context.islands.migration)))


def cross(key: Key[Array, ""], genomes: Graphs, fitness: Fitness, parents: Parents) -> Graphs:
    """Cross parents, with genes aligned by innovation number.

    A matching gene comes from either parent. The others come from the fitter parent, or on a tie
    from the smaller.
    """
    mother, father, fitness, size = parents.mother, parents.father, merit(fitness), genomes.genes
    tie = fitness[father] == fitness[mother]
    father_leads = jnp.where(tie, size[father] < size[mother], fitness[father] > fitness[mother])
    lead = take(genomes, jnp.where(father_leads, father, mother))
    node_key, link_key = draws.split(key, 2)
    node_tosses = draws.words_by_slot(node_key, *lead.nodes.rank.shape)
    tosses = node_tosses, draws.words_by_slot(link_key, *lead.links.weight.shape)
    other = jnp.where(father_leads, mother, father)
    return change_wanted(mother != father, partial(_mix, genomes), lead, other, *tosses)


def _mix(genomes: Graphs, lead: Graphs, others: Array, *tosses: Array) -> Graphs:
    """Give each of `lead` about half of its matching genes from the genome that `others` names.

    `tosses` are random words for the nodes' slots, and for the links'.
    """

    def inherit(own: Genes, theirs: Genes, toss: Array, find: Finder, *names: str) -> Genes:
        match = find(theirs.innovation, own.innovation)
        swaps = (at_slots(theirs.innovation, match) == own.innovation) & (toss & 1 == 1)
        for name in names:
            mixed = jnp.where(swaps, at_slots(getattr(theirs, name), match), getattr(own, name))
            own = replace(own, **{name: mixed})
        return own

    other = take(genomes, others)
    nodes = inherit(lead.nodes, other.nodes, tosses[0], _find_among_few, "bias", "slope")
    links = inherit(lead.links, other.links, tosses[1], _find, "weight", "enabled")
    return replace(lead, nodes=nodes, links=links)


_find = jax.vmap(partial(jnp.searchsorted, method="scan"))


def _find_among_few(numbers: Array, wanted: Array) -> Array:
    """Nodes are not kept in order of number, but there are few enough to try each slot."""

    def try_slot(slot: Array, match: Array) -> Array:
        return jnp.where(numbers[:, slot, None] == wanted, slot, match)

    slots = jnp.int32(numbers.shape[1])
    return jax.lax.fori_loop(jnp.int32(0), slots, try_slot, jnp.zeros_like(wanted))


def perturb(key: Key[Array, ""], genomes: Graphs, rates: Rates) -> Graphs:
    """Mutate each weight, bias and slope with `mutation_rate`, by a uniform step or a reset."""

    rate, step = rates["mutation_rate"], rates["max_perturbation"]

    def mutated(key: Array, values: Array, numbers: Array, reset_rate: Array) -> Array:
        count, slots = values.shape
        random_words = draws.words_by_slot(key, 2 * count, slots)
        chance, amount = draws.unit(random_words[:count]), draws.signed_unit(random_words[count:])
        # Given that it mutates, `chance` is still uniform below the rate.
        changed = jnp.where(chance < rate * reset_rate, amount, multiply_add(amount, step, values))
        return jnp.where((chance < rate) & (numbers != FREE), changed, values)

    weight_key, bias_key, slope_key = draws.split(key, 3)
    nodes, links = genomes.nodes, genomes.links
    reset_rate, never = jnp.asarray(rates["weight_reset_rate"]), jnp.float32(0)
    links = replace(links, weight=mutated(weight_key, links.weight, links.innovation, reset_rate))
    bias = mutated(bias_key, nodes.bias, nodes.innovation, never)
    slope = mutated(slope_key, nodes.slope, nodes.innovation, never)
    return replace(genomes, nodes=replace(nodes, bias=bias, slope=slope), links=links)
