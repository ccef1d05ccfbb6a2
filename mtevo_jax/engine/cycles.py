"""Several problems that take turns within one stage, as in Kashtan and Alon (2005)."""

import dataclasses
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.custom_batching import custom_vmap
from jaxtyping import Array, Bool, Int32, Key

from mtevo_jax.core.population import Genomes, Scores
from mtevo_jax.core.pytree import copied, pytree, static


@pytree
class Cycle:
    """It scores on the problem whose `turn` it is. Only the scores that all of them have are kept.

    Generations 0 to `every` are the first problem's, the next `every` the second's, and so on.
    """

    problems: list[Any]
    every: int = static()
    turn: Int32[Array, ""] | None = None  # the first, if None

    @property
    def deterministic(self) -> bool:
        return all(problem.deterministic for problem in self.problems)

    def after(self, generation: Int32[Array, ""]) -> tuple["Cycle", Bool[Array, ""]]:
        """Itself in the next generation, and whether a new turn begins with that."""
        turns, rest = jnp.divmod(_same_for_all_runs(generation), self.every)
        later = dataclasses.replace(self, turn=turns % len(self.problems))
        return later, (rest == 0) & (turns > 0)

    def init(self, key: Key[Array, ""]) -> list[Any]:
        return [problem.init(key) for problem in self.problems]

    def evaluate(
        self, key: Key[Array, ""], genomes: Genomes, state: list[Any]
    ) -> tuple[Scores, list[Any]]:
        every = [
            jax.eval_shape(problem.evaluate, key, genomes, own)[0]
            for problem, own in zip(self.problems, state, strict=True)
        ]
        names = [name for name in every[0].parts if all(name in one.parts for one in every)]
        shapes = {getattr(one.descriptor, "shape", None) for one in every}
        dtype = jnp.result_type(*(leaf.dtype for leaf in jax.tree.leaves(every)))

        def on_problem(number: int) -> tuple[Scores, list[Any]]:
            scores, own = self.problems[number].evaluate(key, genomes, copied(state[number]))
            parts = {name: scores.parts[name] for name in names}
            kept = Scores(scores.fitness, parts, scores.descriptor if len(shapes) == 1 else None)
            states = [*state[:number], own, *state[number + 1 :]]
            return jax.tree.map(lambda one: one.astype(dtype), kept), states

        if self.turn is None:
            return on_problem(0)
        return lax.switch(self.turn, [partial(on_problem, n) for n in range(len(self.problems))])


def each_problem(problem: Any) -> list[Any]:
    """Those that take turns in it, or just itself."""
    return problem.problems if isinstance(problem, Cycle) else [problem]


@custom_vmap
def _same_for_all_runs(generation: Array) -> Array:
    """A batch's runs keep in step. Unless `vmap` is told so, it runs every branch for each."""
    return generation


@_same_for_all_runs.def_vmap
def _of_the_first_run(count: int, batched: list[bool], generation: Array) -> tuple[Array, bool]:
    return _same_for_all_runs(generation[0] if batched[0] else generation), False
