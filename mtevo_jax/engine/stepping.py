"""Ask and tell, for a loop of one's own. Each is pure, and the state keeps its structure."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike

from mtevo_jax.core import draws
from mtevo_jax.core.population import Genomes, Population, Scores
from mtevo_jax.core.protocols import Evolver, Problem
from mtevo_jax.engine.stage import begin_stage


def init(key: Array, evolver: Evolver, problem: Problem | None = None) -> Any:
    """A first population. With a `problem` it is scored, and the state then keeps part scores."""
    init_key, score_key = draws.split(draws.typed(key), 2)
    state = evolver.init(init_key)
    if problem is not None:
        state = begin_stage(score_key, evolver, problem, state)[0].evolver
    # The state keeps its types from here on, so it must hold the widest scores that it can be told.
    held = evolver.population(state).scores
    if all(one.dtype == jnp.result_type(float) for one in jax.tree.leaves(held)):
        return state
    return evolver.rescore(state, jax.tree.map(lambda one: one.astype(float), held))


def ask(key: Array, evolver: Evolver, state: Any) -> tuple[Genomes, Any]:
    """The genomes to score next, and the state to hand to `tell`."""
    return evolver.ask(draws.typed(key), state)


def tell(
    key: Array, evolver: Evolver, state: Any, genomes: Genomes, scores: Scores | ArrayLike
) -> Any:
    """`scores` may be just the fitness of each genome. Higher is better."""
    if not isinstance(scores, Scores):
        scores = Scores(jnp.asarray(scores).astype(float), {})
    held, absent = evolver.population(state).scores, jnp.full(scores.fitness.shape, jnp.nan)
    parts = {
        name: scores.parts.get(name, absent).astype(one.dtype) for name, one in held.parts.items()
    }
    kept = Scores(scores.fitness.astype(held.fitness.dtype), parts)
    return evolver.tell(draws.typed(key), state, Population(genomes, kept))
