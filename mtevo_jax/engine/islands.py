"""Islands that each run an evolver, and migration between them.

Social learning is migration between robots. A topology is a function of a key and the number of
islands. For each island it returns a row of the islands that send to it.
"""

from collections import Counter
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.tree_util import Partial
from jaxtyping import Array, Int32, Key

from mtevo_jax.core import draws
from mtevo_jax.core.arithmetic import valid_mean
from mtevo_jax.core.population import Genomes, Islands, Population, Scores, merit
from mtevo_jax.core.protocols import Evolver, IndexOperator
from mtevo_jax.core.pytree import as_pytree, bind, concatenate, count_rows, pytree, static, take
from mtevo_jax.engine.wrappers import Wrapper, as_evolver
from mtevo_jax.inputs.code import Code
from mtevo_jax.inputs.errors import InputError, result_of

Topology = Callable[..., Array]


def random_peer(key: Key[Array, ""], count: int) -> Int32[Array, "count 1"]:
    """Have each island receive from one other, drawn again in each generation.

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
    key: Key[Array, ""], population: Population, islands: Islands, topology: Topology
) -> Population:
    """Send each island its senders' best. Each migrant replaces the worst, if it is better.

    All islands send at once. Among equally bad individuals the last is replaced, since elites come
    first.
    """
    if islands.count == 1:
        return population
    senders = jnp.asarray(result_of(topology, key, islands.count))
    if senders.ndim != 2 or len(senders) != islands.count or senders.dtype.kind not in "iu":
        wanted = f"whole numbers in {islands.count} rows, one for each island"
        raise ValueError(f"a topology should give {wanted}, not {senders.dtype} {senders.shape}")
    island, members = jnp.arange(islands.count), jnp.asarray(islands.members)
    fitness = merit(population.scores.fitness)
    best = members[island, jnp.argmax(fitness[members], axis=1)]

    def receive(holders: Array, sender: Array) -> tuple[Array, None]:
        worst = members[island, -1 - jnp.argmin(fitness[holders[members]][:, ::-1], axis=1)]
        migrant, held = best[sender], holders[worst]
        winner = jnp.where(fitness[migrant] > fitness[held], migrant, held)
        return holders.at[worst].set(winner), None

    holders = jnp.arange(islands.population, dtype=best.dtype)
    return take(population, jax.lax.scan(receive, holders, senders.T)[0])


@pytree
class Migrating(Wrapper):
    """An evolver whose islands exchange individuals just before they breed."""

    evolver: Evolver
    islands: Islands = static()
    topology: Topology = random_peer

    def __post_init__(self) -> None:
        object.__setattr__(self, "topology", as_pytree(self.topology))

    def ask(self, key: Key[Array, ""], state: Any) -> tuple[Genomes, Any]:
        migrate_key, ask_key = draws.split(key, 2)
        arrived = migrate(migrate_key, self.population(state), self.islands, self.topology)
        return self.evolver.ask(ask_key, self.adopt(state, arrived))

    def index_operators(self) -> list[IndexOperator]:
        inner = self.evolver.index_operators()
        if self.islands.count == 1:
            return inner
        senders = Partial(Migrating._senders, self)
        return [*inner, IndexOperator(self.topology, self.islands.count, senders)]

    def _senders(self, key: Key[Array, ""], scores: Scores) -> Array:
        return result_of(self.topology, key, self.islands.count)


@pytree
class Archipelago(Wrapper):
    """Runs `evolvers[i]` separately on `counts[i]` islands, so islands may differ in size.

    The state has an entry for each evolver, with an axis of islands. Populations and candidates
    are concatenated, so that one evaluation scores them all.
    """

    evolvers: list[Evolver]
    counts: tuple[int, ...] = static()

    @property
    def evolver(self) -> Evolver:
        """The evolvers differ only in size, so the first speaks for all."""
        return self.evolvers[0]

    def init(self, key: Key[Array, ""]) -> list[Any]:
        return self._each("init", self._keys(key))

    def start_from(self, state: list[Any], genomes: Genomes) -> list[Any]:
        pairs = zip(self.evolvers, state, strict=True)
        return [jax.vmap(evolver.start_from, (0, None))(own, genomes) for evolver, own in pairs]

    def population(self, state: list[Any]) -> Population:
        return _joined(self._each("population", state))

    def rescore(self, state: list[Any], scores: Scores) -> list[Any]:
        return self._each("rescore", state, _split(scores, self._each("population", state)))

    def has_survivors(self, state: list[Any]) -> bool:
        return self.evolver.has_survivors(take(state[0], 0))

    def keeps_descriptors(self, state: list[Any]) -> bool:
        return self.evolver.keeps_descriptors(take(state[0], 0))

    def recall(self, state: list[Any]) -> list[Any]:
        return self._each("recall", state)

    def refresh(self, state: list[Any], scores: Scores) -> list[Any]:
        return self._each("refresh", state, _split(scores, self._each("population", state)))

    def adopt(self, state: list[Any], population: Population) -> list[Any]:
        return self._each("adopt", state, _split(population, self._each("population", state)))

    def ask(self, key: Key[Array, ""], state: list[Any]) -> tuple[Genomes, list[Any]]:
        genomes, state = map(list, zip(*self._each("ask", self._keys(key), state), strict=True))
        return _joined(genomes), state

    def tell(self, key: Key[Array, ""], state: list[Any], candidates: Population) -> list[Any]:
        keys = self._keys(key)
        asked = jax.eval_shape(lambda: [genomes for genomes, _ in self._each("ask", keys, state)])
        return self._each("tell", keys, state, _split(candidates, asked))

    def describe(self, state: list[Any]) -> dict[str, Array]:
        """Each number's mean over the islands."""
        return jax.tree.map(valid_mean, concatenate(*self._each("describe", state)))

    def recommend(self, state: list[Any]) -> Population | None:
        each = concatenate(*self._each("recommend", state))
        return each and each.best()

    def archived(self, state: list[Any]) -> Population | None:
        return _joined(self._each("archived", state))

    def index_operators(self) -> list[IndexOperator]:
        return [operator for evolver in self.evolvers for operator in evolver.index_operators()]

    def _each(self, method: str, *arguments: list[Any]) -> list[Any]:
        groups = zip(self.evolvers, *arguments, strict=True)
        return [jax.vmap(getattr(evolver, method))(*own) for evolver, *own in groups]

    def _keys(self, key: Key[Array, ""]) -> list[Any]:
        keys = draws.split(key, sum(self.counts))
        return [keys[sum(self.counts[:n]) :][:count] for n, count in enumerate(self.counts)]


def split_among(of_size: Callable[[int], Evolver], population: int, settings: Any) -> Evolver:
    """Lay out the islands of a study's `IslandSettings`. `of_size` makes one island's evolver."""
    islands = Islands(population * settings.islands, settings.island_count)
    sizes, topology = Counter(islands.sizes.tolist()), topology_of(settings.migration)
    if islands.count == 1:
        return of_size(islands.population)
    apart = Archipelago(list(map(of_size, sizes)), tuple(sizes.values()))
    return Migrating(apart, islands, topology)


def on_islands(evolver: Any, count: int, topology: Topology = random_peer) -> Migrating:
    """Run copies of an evolver on islands that exchange their best individuals.

    Each island has a whole population. Just before they breed, all send their best at once, and
    each migrant replaces the receiving island's worst if it is better.

    Args:
        evolver: An `Evolver` that has `adopt`, and whose genomes have a fixed size.
        count: The number of islands.
        topology: `random_peer`, `ring`, `all_to_all`, or your own function of a key and `count`. It
            gives a row for each island, of the islands that send to it.

    Returns:
        An `Evolver` whose population is that of all the islands, one after another.

    Raises:
        InputError: The evolver has no `adopt`, or its genomes grow. For NEAT, give `robots` to
            `neat_evolver` instead.
    """
    evolver = as_evolver(evolver)
    if evolver.can_grow:
        cause = f"{evolver.name} cannot be copied onto islands, since its genomes grow"
        raise InputError(f"{cause}. NEAT has islands of its own.")

    def adopt_its_own(key: Key[Array, ""]) -> Population:
        state = evolver.init(key)
        return evolver.population(evolver.adopt(state, evolver.population(state)))

    islands = Islands(count * count_rows(jax.eval_shape(adopt_its_own, draws.named_key(0))), count)
    return Migrating(Archipelago([evolver], (count,)), islands, topology)


def _joined(groups: list[Any]) -> Any:
    return concatenate(*jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[2:]), groups))


def _split(tree: Any, like: list[Any]) -> list[Any]:
    """Undo `_joined`, into groups with the numbers of islands and rows that `like` has."""
    groups, first = [], 0
    for group in like:
        islands, size = jax.tree.leaves(group)[0].shape[:2]
        rows = take(tree, slice(first, first + islands * size))
        first += islands * size
        groups.append(jax.tree.map(lambda x, n=islands: x.reshape(n, -1, *x.shape[1:]), rows))
    return groups


def topology_of(migration: str | Code) -> Callable[..., Any]:
    """The topology that a study's `migration` names."""
    return bound(migration) if isinstance(migration, Code) else TOPOLOGIES[migration]


def bound(code: Code) -> Callable[..., Any]:
    """A user's function from a study, with its settings."""
    if not callable(function := code.load()):
        raise InputError(f"{code.code} should be a function, not a {type(function).__name__}.")
    code.check_settings(function)
    return bind(function, code.settings)
