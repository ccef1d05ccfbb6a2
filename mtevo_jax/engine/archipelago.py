"""Any evolver, run separately on each of several islands."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
from jaxtyping import Array, Key

from mtevo_jax.core import draws
from mtevo_jax.core.islands import Islands
from mtevo_jax.core.population import Genomes, Population, Scores
from mtevo_jax.core.protocols import (
    Evolver,
    IndexOperator,
    describe,
    index_operators,
    recall,
    recommend,
    refresh,
)
from mtevo_jax.core.pytree import concatenate, pytree, static, take
from mtevo_jax.core.sums import valid_mean
from mtevo_jax.engine.migration import Migrating, random_peer
from mtevo_jax.engine.seeding import seeded
from mtevo_jax.inputs.errors import InputError


@pytree
class Archipelago:
    """`counts[i]` islands run `evolvers[i]`, so that islands may differ in size.

    Populations and candidates lie island after island, and one evaluation scores them all.
    """

    evolvers: list[Any]
    counts: tuple[int, ...] = static()

    def init(self, key: Key[Array, ""]) -> list[Any]:
        return self._each("init", self._keys(key))

    def start_from(self, state: list[Any], genomes: Genomes) -> list[Any]:
        return self._each(partial(seeded, seeds=genomes), state)

    def population(self, state: list[Any]) -> Population:
        return _joined(self._each("population", state))

    def rescore(self, state: list[Any], scores: Scores) -> list[Any]:
        return self._each("rescore", state, _parted(scores, self._each("population", state)))

    def recall(self, state: list[Any]) -> list[Any]:
        return self._each(recall, state)

    def refresh(self, state: list[Any], scores: Scores) -> list[Any]:
        return self._each(refresh, state, _parted(scores, self._each("population", state)))

    def adopt(self, state: list[Any], population: Population) -> list[Any]:
        return self._each("adopt", state, _parted(population, self._each("population", state)))

    def ask(self, key: Key[Array, ""], state: list[Any]) -> tuple[Genomes, list[Any]]:
        genomes, state = map(list, zip(*self._each("ask", self._keys(key), state), strict=True))
        return _joined(genomes), state

    def tell(self, key: Key[Array, ""], state: list[Any], candidates: Population) -> list[Any]:
        keys = self._keys(key)
        asked = jax.eval_shape(lambda: [genomes for genomes, _ in self._each("ask", keys, state)])
        return self._each("tell", keys, state, _parted(candidates, asked))

    def describe(self, state: list[Any]) -> dict[str, Array]:
        """Each number's mean over the islands."""
        return jax.tree.map(valid_mean, concatenate(*self._each(describe, state)))

    def recommend(self, state: list[Any]) -> Population | None:
        each = concatenate(*self._each(recommend, state))
        return each and each.best()

    @property
    def archived(self) -> Callable[[list[Any]], Population]:
        """The islands' archives, one after another. Like its evolver, it may lack this method."""
        self.evolvers[0].archived  # noqa: B018
        return lambda state: _joined(self._each("archived", state))

    def index_operators(self) -> list[IndexOperator]:
        return [one for evolver in self.evolvers for one in index_operators(evolver)]

    def _each(self, method: str | Callable[..., Any], *arguments: list[Any]) -> list[Any]:
        """`method` is a method's name, or a function that takes an evolver first."""
        calls = [
            getattr(one, method) if isinstance(method, str) else partial(method, one)
            for one in self.evolvers
        ]
        return [jax.vmap(call)(*own) for call, *own in zip(calls, *arguments, strict=True)]

    def _keys(self, key: Key[Array, ""]) -> list[Any]:
        keys = draws.split(key, sum(self.counts))
        return [keys[sum(self.counts[:n]) :][:count] for n, count in enumerate(self.counts)]


def split_among(
    of_size: Callable[[int], Evolver], islands: Islands, topology: Callable[..., Array]
) -> Evolver:
    """An evolver for each island's share of one population. One island needs no wrapper."""
    if islands.count == 1:
        return of_size(islands.population)
    sizes = Counter(islands.sizes.tolist())
    apart = Archipelago([of_size(size) for size in sizes], tuple(sizes.values()))
    return Migrating(apart, islands, topology)


def on_islands(
    evolver: Evolver, count: int, topology: Callable[..., Array] = random_peer
) -> Migrating:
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
    first = jax.eval_shape(lambda key: evolver.population(evolver.init(key)), draws.named_key(0))
    if not hasattr(evolver, "adopt") or hasattr(evolver, "make_room"):
        raise InputError(
            f"{type(evolver).__name__} cannot be copied onto islands: that needs adopt, and "
            "genomes of a fixed size. NEAT has islands of its own."
        )
    islands = Islands(count * len(jax.tree.leaves(first.genomes)[0]), count)
    return Migrating(Archipelago([evolver], (count,)), islands, topology)


def _joined(groups: list[Any]) -> Any:
    return concatenate(*jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[2:]), groups))


def _parted(tree: Any, like: list[Any]) -> list[Any]:
    groups, first = [], 0
    for group in like:
        islands, size = jax.tree.leaves(group)[0].shape[:2]
        rows = take(tree, slice(first, first := first + islands * size))
        groups.append(jax.tree.map(lambda x, n=islands: x.reshape(n, -1, *x.shape[1:]), rows))
    return groups
