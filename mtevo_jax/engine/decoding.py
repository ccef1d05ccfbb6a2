"""A problem seen through another kind of genome."""

import inspect
from collections.abc import Callable
from typing import Any

from jax.tree_util import Partial
from jaxtyping import Array, Key

from mtevo_jax.core.population import Genomes, Scores
from mtevo_jax.core.protocols import Problem
from mtevo_jax.core.pytree import pytree
from mtevo_jax.inputs.blame import result_of


@pytree
class Decoded:
    """`decode` turns a whole population of genomes into those that `problem` takes."""

    problem: Problem
    decode: Callable[..., Genomes]

    def __post_init__(self) -> None:
        if inspect.isfunction(self.decode):
            object.__setattr__(self, "decode", Partial(self.decode))

    @property
    def deterministic(self) -> bool:
        return self.problem.deterministic

    def init(self, key: Key[Array, ""]) -> Any:
        return self.problem.init(key)

    def evaluate(self, key: Key[Array, ""], genomes: Genomes, state: Any) -> tuple[Scores, Any]:
        return self.problem.evaluate(key, result_of(self.decode, genomes), state)
