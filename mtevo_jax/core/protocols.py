"""What the engine asks of a problem and of an evolver. Both are pytrees with pure methods."""

from typing import Any, Protocol, runtime_checkable

from jaxtyping import Array, Key

from mtevo_jax.core.population import Genomes, Population, Scores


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
