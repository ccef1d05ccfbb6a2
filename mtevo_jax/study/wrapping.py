"""An evolver that has another breed for it, as novelty search does."""

from typing import Any, Self

from pydantic import PrivateAttr, SkipValidation

from mtevo_jax.inputs.code import Code
from mtevo_jax.networks.encoding import Encoding
from mtevo_jax.study.parts import Algorithm, Evaluations
from mtevo_jax.study.settings import CommonSettings

# A key that chooses a part. Which values it may have is for the catalogue to say.
Choice = SkipValidation[str | Code]


class Wrapper(Algorithm):
    """The other keeps its own tables, and decides all that a subclass leaves to it."""

    breeder: Choice = ""
    """The evolver that breeds, named as `evolver` would name it. By default it is the world's."""

    _inner: Algorithm = PrivateAttr()

    def wrapping(self, inner: Algorithm) -> Self:
        """A copy, round that evolver. It raises a `ValueError` for one that does not suit it."""
        wrapper = self.model_copy(update={"breeder": inner.evolver})
        wrapper._inner = inner
        return wrapper

    @property
    def inner(self) -> Algorithm:
        return self._inner

    @property
    def chain(self) -> tuple[Algorithm, ...]:
        return self, self.inner

    def settings(self) -> dict[str, Any]:
        return dict(self) | {key: one for key, one in self.inner if key != "evolver"}

    @property
    def population_key(self) -> str:  # type: ignore[override]
        return self.inner.population_key.replace("evolver.", "breeder.")

    @property
    def is_foreign(self) -> bool:  # type: ignore[override]
        return self.inner.is_foreign

    @property
    def is_opaque(self) -> bool:  # type: ignore[override]
        return self.inner.is_opaque

    @property
    def own_code(self) -> list[Code]:
        return self.inner.own_code

    @property
    def population(self) -> int:
        return self.inner.population

    def grown_nodes(self, generations: int, network: Encoding) -> float | None:
        return self.inner.grown_nodes(generations, network)

    def evaluations(self, common: CommonSettings, is_noisy: bool) -> Evaluations:
        return self.inner.evaluations(common, is_noisy)

    def check(self, common: CommonSettings, network: Encoding) -> None:
        self.inner.check(common, network)
