"""What the engine asks of a problem and of an evolver. Both are pytrees with pure methods."""

import sys
from typing import Any, Protocol, TypeVar, runtime_checkable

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


def describe(evolver: Evolver, state: Any) -> dict[str, Array]:
    """Scalars for the history, from an evolver that has a `describe` method."""
    return evolver.describe(state) if hasattr(evolver, "describe") else {}


def make_room(evolver: Evolver, tree: T) -> tuple[T, int]:
    """On the host: grow the evolver's arrays in `tree` if they are full.

    Also gives the number of generations that are then sure to fit. Only an evolver whose genomes
    grow has this method.
    """
    return evolver.make_room(tree) if hasattr(evolver, "make_room") else (tree, sys.maxsize)
