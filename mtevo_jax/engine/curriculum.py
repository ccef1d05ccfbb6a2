"""A whole run: one population, handed from stage to stage."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int32, Key, ScalarLike

from mtevo_jax.core import draws
from mtevo_jax.core.compilation import program
from mtevo_jax.core.population import Population
from mtevo_jax.core.protocols import Evolver, Problem, make_room
from mtevo_jax.core.pytree import concatenate, pytree, static, take
from mtevo_jax.engine.indices import check_indices
from mtevo_jax.engine.stage import Record, StageState, advance, begin_stage

LONGEST_CHUNK = 1000  # generations


@pytree
class Stage:
    problem: Problem
    generations: int = static()
    until: ScalarLike | None = None  # a champion's fitness that ends it early


@pytree
class StageResult:
    champion: Population
    population: Population
    history: Record  # row 0 is the population as the stage found it
    generations: Int32[Array, "*runs"]  # that it ran; the history's later rows repeat the last


def stage_key(key: Key[Array, ""], stage: int | Array) -> Key[Array, ""]:
    return jax.random.fold_in(key, stage + 1)


def first_state(key: Key[Array, ""], evolver: Evolver) -> Any:
    return evolver.init(jax.random.fold_in(key, 0))


def advance_chunk(*arguments: Any) -> tuple[StageState, Record]:
    """One program for any number of generations up to `LONGEST_CHUNK`."""
    key, evolver, problem, until, state, generations = arguments
    return advance(key, evolver, problem, state, generations, LONGEST_CHUNK, until)


def evolve(key: Array, evolver: Evolver, stages: Sequence[Stage]) -> list[StageResult]:
    """Run a curriculum. Pure: `jax.jit` compiles it whole, and `jax.vmap` maps it over runs.

    Called plainly it compiles itself, and lets genomes grow without limit. Inside a
    transformation their arrays keep their size.
    """
    key = draws.typed(key)
    leaves = jax.tree.leaves((jax.random.fold_in(key, 0), evolver, stages))
    traced = any(isinstance(leaf, jax.core.Tracer) for leaf in leaves)
    start, begin = (first_state, begin_stage) if traced else (_first_state, _begin_stage)
    evolver_state, results = start(key, evolver), []
    for number, stage in enumerate(stages):
        parts, length = (stage_key(key, number), evolver, stage.problem), stage.generations
        check_indices(evolver, stage.problem)
        state, first = begin(*parts, evolver_state)
        if traced:
            state, later = advance(*parts, state, length, length, stage.until)
            history = concatenate(take(first, None), later)
        else:
            state, history = _in_chunks(parts, stage, state, take(first, None))
        history = take(history, jnp.minimum(jnp.arange(length + 1), state.generation))
        evolver_state = state.evolver
        population = evolver.population(evolver_state)
        results.append(StageResult(state.champion, population, history, state.generation))
    return results


def _in_chunks(
    parts: tuple[Any, ...], stage: Stage, state: StageState, first: Record
) -> tuple[StageState, Record]:
    chunks, done = [jax.device_get(first)], 0
    while done < stage.generations and state.generation == done:
        state, room = make_room(parts[1], state)
        count = min(stage.generations - done, room, LONGEST_CHUNK)
        state, rows = _advance_chunk(*parts, stage.until, state, np.int32(count))
        chunks.append(take(jax.device_get(rows), slice(count)))
        done += count
    return state, jax.tree.map(lambda *rows: jnp.asarray(np.concatenate(rows)), *chunks)


_first_state, _begin_stage = program(first_state), program(begin_stage)
_advance_chunk = program(advance_chunk)
