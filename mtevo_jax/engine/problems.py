"""Problems that wrap others: decoding, a cost on links, and tasks that alternate."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.custom_batching import custom_vmap
from jaxtyping import Array, Bool, Int32, Key, ScalarLike

from mtevo_jax.core.arithmetic import at_least_32_bits, multiply_add
from mtevo_jax.core.population import Genomes, Scores
from mtevo_jax.core.protocols import Problem
from mtevo_jax.core.pytree import as_pytree, copied, pytree, static
from mtevo_jax.inputs.errors import InputError, result_of
from mtevo_jax.networks.control import Networks
from mtevo_jax.networks.ports import Ports, ports_of_problem


class ProblemWrapper:
    """Forwards `init`, `deterministic`, `descriptors` and `ports` to the inner problem."""

    problem: Any

    @property
    def deterministic(self) -> bool:
        return self.problem.deterministic

    @property
    def descriptors(self) -> Any:
        return self.problem.descriptors

    @property
    def ports(self) -> Ports | None:
        return ports_of_problem(self.problem)

    def init(self, key: Key[Array, ""]) -> Any:
        return self.problem.init(key)


@pytree
class Decoded(ProblemWrapper):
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
        object.__setattr__(self, "decode", as_pytree(self.decode))

    def evaluate(self, key: Key[Array, ""], genomes: Genomes, state: Any) -> tuple[Scores, Any]:
        """Decode a population, and score it on the inner problem.

        Args:
            key: A JAX random key.
            genomes: A population that `decode` takes.
            state: The inner problem's state.

        Returns:
            The inner problem's `Scores` and its next state.
        """
        if hasattr(self.decode, "size") and not hasattr(genomes, "ndim"):
            cause = f"the decoder takes vectors, but the evolver breeds {type(genomes).__name__}"
            raise InputError(f"{cause}. Use an evolver such as mt.vector_ga(decoder.size).")
        return self.problem.evaluate(key, result_of(self.decode, genomes), state)


@pytree
class LinkCost(ProblemWrapper):
    """A `Problem` that counts each network's links against it.

    Its scores gain two parts: `performance`, the inner problem's fitness, and `minus_links`. So
    with no penalty, an evolver that selects on the parts has the links as an objective of their
    own. It takes threshold and graph networks, since the other kinds always have all their links.
    Its `init`, `deterministic` and `descriptors` are the inner problem's.

    Attributes:
        problem: The `Problem` that scores the networks.
        penalty: What each link takes from the fitness.
    """

    problem: Problem
    penalty: ScalarLike = 0.0

    def evaluate(self, key: Key[Array, ""], genomes: Genomes, state: Any) -> tuple[Scores, Any]:
        """Score networks on the inner problem, and charge them for their links.

        Args:
            key: A JAX random key.
            genomes: A population of threshold or graph networks.
            state: The inner problem's state.

        Returns:
            The `Scores`, and the inner problem's next state.
        """
        if not isinstance(genomes, Networks):
            raise InputError("LinkCost counts networks' links. Put it inside Decoded.")
        scores, state = self.problem.evaluate(key, genomes, state)
        performance = at_least_32_bits(scores.fitness)
        minus_links = (-genomes.count_links()).astype(performance.dtype)
        own = {"performance": performance, "minus_links": minus_links}
        if taken := own.keys() & scores.parts.keys():
            raise InputError(f"a cost on links adds the part {min(taken)!r}. Rename your own.")
        penalty = jnp.asarray(self.penalty, performance.dtype)
        fitness = multiply_add(penalty, minus_links, performance)
        return Scores(fitness, scores.parts | own, scores.descriptor), state


@pytree
class Cycle:
    """Problems that alternate within one stage, as in Kashtan and Alon (2005).

    Generations 0 to `every` use the first problem, the next `every` the second, and so on. Only the
    scores that all the problems have are kept.
    """

    problems: list[Any]
    every: int = static()
    turn: Int32[Array, ""] | None = None  # the index of the current problem; None is 0

    @property
    def deterministic(self) -> bool:
        return all(problem.deterministic for problem in self.problems)

    def after(self, generation: Int32[Array, ""]) -> tuple["Cycle", Bool[Array, ""]]:
        """The cycle for the next generation, and whether its problem changes then."""
        turns, rest = jnp.divmod(_same_for_all_runs(generation), self.every)
        return replace(self, turn=turns % len(self.problems)), (rest == 0) & (turns > 0)

    def init(self, key: Key[Array, ""]) -> list[Any]:
        return [problem.init(key) for problem in self.problems]

    def evaluate(
        self, key: Key[Array, ""], genomes: Genomes, state: list[Any]
    ) -> tuple[Scores, list[Any]]:
        pairs = zip(self.problems, state, strict=True)
        every = [jax.eval_shape(problem.evaluate, key, genomes, own)[0] for problem, own in pairs]
        names = [name for name in every[0].parts if all(name in own.parts for own in every)]
        shapes = {getattr(scores.descriptor, "shape", None) for scores in every}
        dtype = jnp.result_type(*(leaf.dtype for leaf in jax.tree.leaves(every)))

        def on_problem(number: int) -> tuple[Scores, list[Any]]:
            scores, own = self.problems[number].evaluate(key, genomes, copied(state[number]))
            parts = {name: scores.parts[name] for name in names}
            kept = Scores(scores.fitness, parts, scores.descriptor if len(shapes) == 1 else None)
            states = [*state[:number], own, *state[number + 1 :]]
            return jax.tree.map(lambda leaf: leaf.astype(dtype), kept), states

        if self.turn is None:
            return on_problem(0)
        return lax.switch(self.turn, [partial(on_problem, n) for n in range(len(self.problems))])


def each_problem(problem: Any) -> list[Any]:
    """A cycle's problems, or else a list of the one problem."""
    return problem.problems if isinstance(problem, Cycle) else [problem]


@custom_vmap
def _same_for_all_runs(generation: Array) -> Array:
    """Tell `vmap` that all runs are at one generation, or it would run every branch."""
    return generation


@_same_for_all_runs.def_vmap
def _of_the_first_run(count: int, batched: list[bool], generation: Array) -> tuple[Array, bool]:
    return _same_for_all_runs(generation[0] if batched[0] else generation), False
