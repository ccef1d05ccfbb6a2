"""Migration between islands. Social learning is one; a single island is individual learning.

A topology is a function of a key and the number of islands. It gives a row for each island, of
the islands that send to it.
"""

import inspect
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.tree_util import Partial
from jaxtyping import Array, Int32, Key

from mtevo_jax.core import draws
from mtevo_jax.core.islands import Islands
from mtevo_jax.core.population import Genomes, Population, Scores, merit
from mtevo_jax.core.protocols import IndexOperator, index_operators
from mtevo_jax.core.pytree import pytree, static, take
from mtevo_jax.engine.wrapper import Wrapper
from mtevo_jax.inputs.blame import result_of


def random_peer(key: Key[Array, ""], count: int) -> Int32[Array, "count 1"]:
    """Have each island receive from one other, drawn anew in each generation.

    Args:
        key: A JAX random key.
        count: The number of islands.

    Returns:
        A row for each island, which holds the number of its one sender.
    """
    others = 1 + draws.below(draws.words(key, count), count - 1)
    return ((jnp.arange(count, dtype=jnp.int32) + others) % count)[:, None]


def ring(key: Key[Array, ""], count: int) -> Int32[Array, "count 1"]:
    """Have each island receive from the one before it, and the first from the last.

    Args:
        key: A JAX random key, which is not used.
        count: The number of islands.

    Returns:
        A row for each island, which holds the number of its one sender.

    Examples:
        >>> import mtevo_jax as mt
        >>> mt.ring(mt.key(0), 3).tolist()
        [[2], [0], [1]]
    """
    return (jnp.arange(count, dtype=jnp.int32)[:, None] - 1) % count


def all_to_all(key: Key[Array, ""], count: int) -> Int32[Array, "count count-1"]:
    """Have each island receive from every other.

    Args:
        key: A JAX random key, which is not used.
        count: The number of islands.

    Returns:
        A row for each island, which holds the numbers of all the others.
    """
    island = jnp.arange(count, dtype=jnp.int32)
    return (island[:, None] + island[1:]) % count


def isolated(key: Key[Array, ""], count: int) -> Int32[Array, "count 0"]:
    return jnp.zeros((count, 0), jnp.int32)


TOPOLOGIES = {"random-peer": random_peer, "ring": ring, "all-to-all": all_to_all, "none": isolated}


def migrate(
    key: Key[Array, ""], population: Population, islands: Islands, topology: Callable[..., Array]
) -> Population:
    """Each island is sent its senders' best, and swaps its worst for each in turn, if better.

    All send at once. Of equally bad individuals the last goes, since elites come first.
    """
    if islands.count == 1:
        return population
    senders = jnp.asarray(result_of(topology, key, islands.count))
    if senders.ndim != 2 or len(senders) != islands.count or senders.dtype.kind not in "iu":
        raise ValueError(
            f"a topology should give whole numbers in {islands.count} rows, one for each island, "
            f"not {senders.dtype} of shape {senders.shape}"
        )
    island, members = jnp.arange(islands.count), jnp.asarray(islands.members)
    fitness = merit(population.scores.fitness)
    best = members[island, jnp.argmax(fitness[members], axis=1)]

    def receive(holders: Array, sender: Array) -> tuple[Array, None]:
        worst = members[island, -1 - jnp.argmin(fitness[holders[members]][:, ::-1], axis=1)]
        migrant, held = best[sender], holders[worst]
        return holders.at[worst].set(
            jnp.where(fitness[migrant] > fitness[held], migrant, held)
        ), None

    holders = jnp.arange(islands.population, dtype=best.dtype)
    return take(population, jax.lax.scan(receive, holders, senders.T)[0])


@pytree
class Migrating(Wrapper):
    """An evolver whose islands exchange individuals just before they breed."""

    evolver: Any  # an Evolver with `adopt`
    islands: Islands = static()
    topology: Callable[..., Array] = random_peer

    def __post_init__(self) -> None:
        if not hasattr(self.evolver, "adopt"):
            raise TypeError(f"{type(self.evolver).__name__} has no adopt, so it takes no migrants")
        if inspect.isfunction(self.topology):  # a bare function cannot pass through jit
            object.__setattr__(self, "topology", Partial(self.topology))

    def ask(self, key: Key[Array, ""], state: Any) -> tuple[Genomes, Any]:
        migrate_key, ask_key = draws.split(key, 2)
        arrived = migrate(migrate_key, self.population(state), self.islands, self.topology)
        return self.evolver.ask(ask_key, self.adopt(state, arrived))

    def index_operators(self) -> list[IndexOperator]:
        inner = index_operators(self.evolver)
        if self.islands.count == 1:
            return inner
        senders = Partial(Migrating._senders, self)
        return [*inner, IndexOperator(self.topology, self.islands.count, senders)]

    def _senders(self, key: Key[Array, ""], scores: Scores) -> Array:
        return result_of(self.topology, key, self.islands.count)
