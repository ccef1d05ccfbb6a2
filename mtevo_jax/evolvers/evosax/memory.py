"""The costs that an evosax strategy carries from one generation to the next, and whose they are.

evosax has no method for this, but its states use a few names throughout.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from mtevo_jax.core.compilation import depends_on_first


@dataclass(frozen=True)
class Memory:
    """The names of two fields of a state: flat genomes, and their costs after shaping."""

    genomes: str
    costs: str

    def read(self, state: Any) -> tuple[Array, Array]:
        return getattr(state, self.genomes), getattr(state, self.costs)

    def is_lone(self, state: Any) -> bool:
        """Whether it holds one individual, and not a population."""
        return jnp.ndim(getattr(state, self.costs)) == 0

    def written(self, state: Any, genomes: Array, costs: Array) -> Any:
        return state.replace(**{self.genomes: genomes, self.costs: costs})


POPULATION = Memory("population", "fitness")
MEMORIES = (
    Memory("population_best", "fitness_best"),  # each particle's best
    POPULATION,
    Memory("mean", "fitness"),  # where an annealer stands
    Memory("best_solution_shaped", "best_fitness_shaped"),  # where a hill climber stands
)


def survivors_of(strategy: Any, state: Any, params: Any) -> Memory | None:
    """Where it keeps individuals that outlive their generation, if it does."""
    key = jax.random.key(0)

    def after_a_generation(memory: Memory, costs: Array, genomes: Any, new_costs: Array) -> Array:
        before = state.replace(**{memory.costs: costs})
        return getattr(strategy.tell(key, genomes, new_costs, before, params)[0], memory.costs)

    for memory in MEMORIES:
        if hasattr(state, memory.genomes) and hasattr(state, memory.costs):
            genomes = jax.eval_shape(strategy.ask, key, state, params)[0]
            costs = memory.read(state)[1]
            new = jax.ShapeDtypeStruct(jax.tree.leaves(genomes)[0].shape[:1], costs.dtype)
            if depends_on_first(partial(after_a_generation, memory), costs, genomes, new):
                return memory
    return None


def without_records(state: Any) -> Any:
    """With every best cost so far forgotten, however deep in the state it lies."""
    return jax.tree.map_with_path(
        lambda path, leaf: jnp.full_like(leaf, jnp.inf) if _is_in(path, "best_fitness") else leaf,
        state,
    )


def with_records_of(earlier: Any, state: Any) -> Any:
    """With every best genome and cost so far as it was in the earlier state."""
    return jax.tree.map_with_path(
        lambda path, old, new: old if _is_in(path, "best_fitness", "best_solution") else new,
        earlier,
        state,
    )


def _is_in(path: Any, *names: str) -> bool:
    return any(name in jax.tree_util.keystr(path) for name in names)
