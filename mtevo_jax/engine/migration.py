"""Migration between islands. Social learning is one; a single island is individual learning."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Key

from mtevo_jax.core import draws
from mtevo_jax.core.islands import Islands
from mtevo_jax.core.population import Genomes, Population, Scores, merit
from mtevo_jax.core.protocols import Evolver, describe, make_room
from mtevo_jax.core.pytree import pytree, static, take

T = TypeVar("T")


def from_random_peer(key: Key[Array, ""], population: Population, islands: Islands) -> Population:
    """Each island is sent another's best, with its score, and swaps its worst for it if better.

    All exchange at once. Of equally bad individuals the last goes, since elites come first.
    """
    if islands.count == 1:
        return population
    island, members = jnp.arange(islands.count), jnp.asarray(islands.members)
    fitness = merit(population.scores.fitness)
    best = members[island, jnp.argmax(fitness[members], axis=1)]
    worst = members[island, -1 - jnp.argmin(fitness[members][:, ::-1], axis=1)]
    peer = (
        island + 1 + draws.below(draws.words(key, islands.count), islands.count - 1)
    ) % islands.count
    taker = jnp.where(fitness[best[peer]] > fitness[worst], best[peer], worst)
    return take(population, jnp.arange(islands.population, dtype=taker.dtype).at[worst].set(taker))


@pytree
class Migrating:
    """An evolver whose islands exchange individuals just before they breed."""

    evolver: Evolver
    islands: Islands = static()
    migrate: Callable[[Array, Population, Islands], Population] = static(default=from_random_peer)

    def init(self, key: Key[Array, ""]) -> Any:
        return self.evolver.init(key)

    def population(self, state: Any) -> Population:
        return self.evolver.population(state)

    def rescore(self, state: Any, scores: Scores) -> Any:
        return self.evolver.rescore(state, scores)

    def adopt(self, state: Any, population: Population) -> Any:
        return self.evolver.adopt(state, population)

    def ask(self, key: Key[Array, ""], state: Any) -> tuple[Genomes, Any]:
        migrate_key, ask_key = draws.split(key, 2)
        arrived = self.migrate(migrate_key, self.population(state), self.islands)
        return self.evolver.ask(ask_key, self.adopt(state, arrived))

    def tell(self, key: Key[Array, ""], state: Any, candidates: Population) -> Any:
        return self.evolver.tell(key, state, candidates)

    def describe(self, state: Any) -> dict[str, jax.Array]:
        return describe(self.evolver, state)

    def make_room(self, tree: T) -> tuple[T, int]:
        return make_room(self.evolver, tree)
