"""The base of an evolver that wraps another and keeps that one's state."""

from collections.abc import Callable
from typing import Any, TypeVar

from jaxtyping import Array, Key

from mtevo_jax.core import protocols
from mtevo_jax.core.population import Genomes, Population, Scores
from mtevo_jax.engine.seeding import seeded

T = TypeVar("T")


class Wrapper:
    """It forwards every method, the optional ones too. Those that compute go through `_call`."""

    evolver: Any

    def _call(self, function: Callable[..., T], *arguments: Any) -> T:
        return function(self.evolver, *arguments)

    def init(self, key: Key[Array, ""]) -> Any:
        return self._call(lambda evolver, key: evolver.init(key), key)

    def start_from(self, state: Any, genomes: Genomes) -> Any:
        return self._call(seeded, state, genomes)

    def population(self, state: Any) -> Population:
        return self.evolver.population(state)

    def rescore(self, state: Any, scores: Scores) -> Any:
        return self._call(lambda evolver, *given: evolver.rescore(*given), state, scores)

    def refresh(self, state: Any, scores: Scores) -> Any:
        return self._call(protocols.refresh, state, scores)

    def ask(self, key: Key[Array, ""], state: Any) -> tuple[Genomes, Any]:
        return self._call(lambda evolver, *given: evolver.ask(*given), key, state)

    def tell(self, key: Key[Array, ""], state: Any, candidates: Population) -> Any:
        return self._call(lambda evolver, *given: evolver.tell(*given), key, state, candidates)

    def describe(self, state: Any) -> dict[str, Array]:
        return self._call(protocols.describe, state)

    def __getattr__(self, name: str) -> Any:
        """The rest, which it has only if the other evolver does."""
        if name.startswith("_") or name == "evolver":  # as when it is being unpickled
            raise AttributeError(name)
        return getattr(self.evolver, name)
