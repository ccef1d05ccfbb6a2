"""NEAT as an evolver, on any number of islands that share one register of innovations."""

import dataclasses
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int32, Key

from mtevo_jax.core import draws
from mtevo_jax.core.islands import Islands
from mtevo_jax.core.population import Population, Scores
from mtevo_jax.core.pytree import choose, pytree, static
from mtevo_jax.engine.seeding import check_room
from mtevo_jax.evolvers.neat.crossover import cross
from mtevo_jax.evolvers.neat.innovations import MAX_FOR_A_CHILD, Register, new_register
from mtevo_jax.evolvers.neat.parents import Parents, choose_parents, pareto_standing
from mtevo_jax.evolvers.neat.perturbation import perturb
from mtevo_jax.evolvers.neat.rates import Rates
from mtevo_jax.evolvers.neat.seeding import renumbered
from mtevo_jax.evolvers.neat.sharing import judge, share_out
from mtevo_jax.evolvers.neat.species import Species, moved_threshold, no_achievements, speciate
from mtevo_jax.kernel.fusing import fuse, fuse_on_cpu
from mtevo_jax.networks.graph.few import MAX_BRED_BY_ONE_THREAD
from mtevo_jax.networks.graph.genomes import Graphs, with_equal_slots
from mtevo_jax.networks.graph.growth import add_links, add_nodes, first_genomes, remove_links
from mtevo_jax.networks.graph.room import Need, with_room

T = TypeVar("T")


@pytree
class NEATState:
    population: Population
    species: Species  # with an axis of islands
    register: Register
    # Structural mutations that found no free slot. `make_room` keeps it at 0 below MAX_NODES.
    dropped: Int32[Array, "*runs"]


@pytree
class NEAT:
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
        """Each island's first places get them. The arrays grow to hold them."""
        count = check_room(genomes, int(self.islands.sizes.min()))
        seeds, register = renumbered(genomes, state.register)
        first, seeds = with_equal_slots([state.population.genomes, seeds])
        places = self.islands.members[:, :count]
        first = jax.tree.map(lambda every, own: every.at[places].set(own), first, seeds)
        species = dataclasses.replace(state.species, representatives=self.islands.spread(first))
        return NEATState(
            Population(first, state.population.scores), species, register, state.dropped
        )

    def population(self, state: NEATState) -> Population:
        return state.population

    def rescore(self, state: NEATState, scores: Scores) -> NEATState:
        """What the species achieved on another task is forgotten."""
        dtype = jnp.promote_types(scores.fitness.dtype, jnp.float32)
        species = dataclasses.replace(
            state.species,
            achievements=no_achievements(state.species.age.shape, dtype),
            best_ever=jnp.full_like(state.species.best_ever, -jnp.inf, dtype),
        )
        population = Population(state.population.genomes, scores)
        return dataclasses.replace(state, population=population, species=species)

    def adopt(self, state: NEATState, population: Population) -> NEATState:
        return dataclasses.replace(state, population=population)

    def ask(self, key: Key[Array, ""], state: NEATState) -> tuple[Graphs, NEATState]:
        """A whole new generation."""
        is_small = self.islands.population <= MAX_BRED_BY_ONE_THREAD
        return (_breed_in_one_kernel if is_small else _breed_in_parallel)(self, key, state)

    def _breed(self, key: Key[Array, ""], state: NEATState) -> tuple[Graphs, NEATState]:
        select_key, cross_key, perturb_key, whether_key, link_key, node_key = draws.split(key, 6)
        species, parents = self._select(select_key, state)
        genomes, fitness = state.population.genomes, state.population.scores.fitness
        children = cross(cross_key, genomes, fitness, parents)
        children = choose(parents.elite, children, perturb(perturb_key, children, self.rates))

        chance = jnp.where(parents.elite, 1, draws.unit(draws.words(whether_key, 2, len(fitness))))
        wants_link, wants_node = (
            chance[0] < self.rates.add_link_rate,
            chance[1] < self.rates.add_node_rate,
        )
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
        """`tree` holds one state, perhaps with an axis of runs, and any other genomes."""
        parts = jax.tree.leaves(tree, is_leaf=lambda part: isinstance(part, NEATState))
        (state,) = (part for part in parts if isinstance(part, NEATState))
        genomes, register = state.population.genomes, state.register
        numbers = Need(register.count, register.capacity, MAX_FOR_A_CHILD * self.islands.population)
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


_breed_in_one_kernel = jax.jit(fuse(NEAT._breed, lanes=1))
_breed_in_parallel = fuse_on_cpu(NEAT._breed)
