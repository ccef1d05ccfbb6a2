"""What the engine asks of a problem and of an evolver. Both are pytrees with pure methods."""

import sys
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeVar, runtime_checkable

from jaxtyping import Array, Key

from mtevo_jax.core.population import Genomes, Population, Scores

T = TypeVar("T")


@runtime_checkable
class Problem(Protocol):
    @property
    def deterministic(self) -> bool:
        """Whether a genome always gets the same score. It decides what a champion is."""

    def init(self, key: Key[Array, ""]) -> Any:
        """The state that one evaluation hands to the next; None if there is none."""

    def evaluate(self, key: Key[Array, ""], genomes: Genomes, state: Any) -> tuple[Scores, Any]:
        """Score a whole population."""


@runtime_checkable
class Evolver(Protocol):
    """To take in migrants, one also needs `adopt(state, population)`."""

    def init(self, key: Key[Array, ""]) -> Any:
        """A state that holds a first population, not yet scored."""

    def population(self, state: Any) -> Population:
        """The individuals that the state holds."""

    def rescore(self, state: Any, scores: Scores) -> Any:
        """Replace the population's scores. Every stage begins with this."""

    def ask(self, key: Key[Array, ""], state: Any) -> tuple[Genomes, Any]:
        """The candidates to evaluate next."""

    def tell(self, key: Key[Array, ""], state: Any, candidates: Population) -> Any:
        """Take in the candidates, with their scores."""


class IndexOperator(NamedTuple):
    """An operator that picks among `size` things. An evolver's `index_operators` lists its own."""

    operator: Callable[..., Array]
    size: int
    pick: Callable[[Key[Array, ""], Scores], Array]  # a pytree that calls it as the evolver does


def index_operators(evolver: Evolver) -> list[IndexOperator]:
    return evolver.index_operators() if hasattr(evolver, "index_operators") else []


def describe(evolver: Evolver, state: Any) -> dict[str, Array]:
    """Scalars for the history, from an evolver that has a `describe` method."""
    return evolver.describe(state) if hasattr(evolver, "describe") else {}


def recall(evolver: Evolver, state: T) -> T:
    """The state with its survivors as its population, so that they can be scored again.

    Only an evolver that keeps individuals outside its population has this method.
    """
    return evolver.recall(state) if hasattr(evolver, "recall") else state


def refresh(evolver: Evolver, state: T, scores: Scores) -> T:
    """The state with new scores for its population, from the same task.

    Only an evolver whose `rescore` also starts its search anew has this method.
    """
    return getattr(evolver, "refresh", evolver.rescore)(state, scores)


def make_room(evolver: Evolver, tree: T) -> tuple[T, int]:
    """On the host: grow the evolver's arrays in `tree` if they are full.

    Also gives the number of generations that are then sure to fit. Only an evolver whose genomes
    grow has this method.
    """
    return evolver.make_room(tree) if hasattr(evolver, "make_room") else (tree, sys.maxsize)
