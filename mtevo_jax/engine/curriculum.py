"""A whole run: one population, handed from stage to stage."""

from collections.abc import Sequence

import jax
from jaxtyping import Array, Key

from mtevo_jax.core.population import Population
from mtevo_jax.core.protocols import Evolver, Problem
from mtevo_jax.core.pytree import concatenate, pytree, static, take
from mtevo_jax.engine.record import Record
from mtevo_jax.engine.stage import advance, begin_stage


@pytree
class Stage:
    problem: Problem
    generations: int = static()


@pytree
class StageResult:
    champion: Population
    population: Population
    history: Record  # row 0 is the population as the stage found it


def init_key(key: Key[Array, ""]) -> Key[Array, ""]:
    return jax.random.fold_in(key, 0)


def stage_key(key: Key[Array, ""], stage: int | Array) -> Key[Array, ""]:
    return jax.random.fold_in(key, stage + 1)


def evolve(key: Key[Array, ""], evolver: Evolver, stages: Sequence[Stage]) -> list[StageResult]:
    """Run a curriculum. Pure: `jax.jit` compiles it whole, and `jax.vmap` maps it over runs."""
    evolver_state = evolver.init(init_key(key))
    results = []
    for number, stage in enumerate(stages):
        parts = stage_key(key, number), evolver, stage.problem
        state, first = begin_stage(*parts, evolver_state)
        state, later = advance(*parts, state, stage.generations, stage.generations)
        evolver_state = state.evolver
        history = concatenate(take(first, None), later)
        results.append(StageResult(state.champion, evolver.population(evolver_state), history))
    return results
