"""A problem seen through another kind of genome."""

import inspect
from collections.abc import Callable
from typing import Any

from jax.tree_util import Partial
from jaxtyping import Array, Key

from mtevo_jax.core.population import Genomes, Scores
from mtevo_jax.core.protocols import Problem
from mtevo_jax.core.pytree import pytree
from mtevo_jax.engine.inner_problem import WrapsAProblem
from mtevo_jax.inputs.blame import result_of


@pytree
class Decoded(WrapsAProblem):
    """A `Problem` that decodes genomes, and has another problem score what they stand for.

    The evolver, and so the champion, keeps the genomes as they were before decoding. Its
    `init`, `deterministic` and `descriptors` are the inner problem's.

    Attributes:
        problem: The `Problem` that scores the decoded genomes.
        decode: A function or a callable pytree, such as `network_decoder` gives. It turns a whole
            population of genomes into those that `problem` takes.
    """

    problem: Problem
    decode: Callable[..., Genomes]

    def __post_init__(self) -> None:
        if inspect.isfunction(self.decode):
            object.__setattr__(self, "decode", Partial(self.decode))

    def evaluate(self, key: Key[Array, ""], genomes: Genomes, state: Any) -> tuple[Scores, Any]:
        """Decode a population, and score it on the inner problem.

        Args:
            key: A JAX random key.
            genomes: A population that `decode` takes.
            state: The inner problem's state.

        Returns:
            The inner problem's `Scores` and its next state.
        """
        return self.problem.evaluate(key, result_of(self.decode, genomes), state)
