"""A whole run: one population, handed from stage to stage."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int32, Key, ScalarLike

from mtevo_jax.core import draws
from mtevo_jax.core.compilation import program
from mtevo_jax.core.population import Genomes, Population
from mtevo_jax.core.protocols import Evolver, Problem, make_room
from mtevo_jax.core.pytree import concatenate, pytree, static, take
from mtevo_jax.engine.cycles import Cycle
from mtevo_jax.engine.growth import refuse_overflow, with_room_for
from mtevo_jax.engine.indices import check_indices
from mtevo_jax.engine.seeding import as_seeds, seeded
from mtevo_jax.engine.stage import Record, StageState, advance, begin_stage, end_stage
from mtevo_jax.inputs.errors import InputError

LONGEST_CHUNK = 1000  # generations


@pytree
class Stage:
    """One stage of a curriculum: a problem, and how long to train on it.

    Attributes:
        problem: The `Problem` that scores the genomes, or a list of problems that take turns.
        generations: The number of generations to breed, after generation 0 is scored.
        until: The stage ends early once the champion's fitness reaches this.
        every: The generations in each turn of such a list. A turn begins as a stage does, by
            scoring the population afresh, and the champion is that of the last turn. Only the part
            scores that all the problems have are kept. It cannot go with `until`.
    """

    problem: Any
    generations: int = static()
    until: ScalarLike | None = None
    every: int | None = static(default=None)

    def __post_init__(self) -> None:
        takes_turns = type(self.problem) in (list, tuple)
        if takes_turns != (self.every is not None):
            raise InputError("a stage takes `every` with a list of problems, and only then.")
        if self.every is not None and (self.every < 1 or len(self.problem) < 2):
            raise InputError("a cycle needs two problems or more, and `every` of 1 or more.")
        if takes_turns and self.until is not None:
            raise InputError("a stage whose problems take turns cannot end early; leave out until.")


def problem_of(stage: Stage) -> Problem:
    """The one problem that scores all its generations."""
    return stage.problem if stage.every is None else Cycle(list(stage.problem), stage.every)


@pytree
class StageResult:
    """What `evolve` gives for one stage.

    Attributes:
        champion: One individual, as a `Population` with no leading axis. On a deterministic problem
            it is the stage's best ever, and otherwise the last generation's best or what the
            evolver recommends, such as an evolution strategy's mean.
        population: The `Population` at the end of the stage.
        history: A row for each generation from 0, which is the population as the stage found it.
            Its `best` is the `Scores` of the fittest individual, `mean` is the mean of the valid
            fitness, `invalid` counts the evaluations that gave NaN or an infinity, and `evolver` is
            a dict of what the evolver's `describe` gave. Its `champion` is the `Scores` of the
            champion so far.
        generations: The number that it ran. If it ended early, the history's later rows repeat the
            last one that ran.
        archive: The last archive of MAP-Elites or novelty search, as a `Population` in which an
            empty place has NaN scores. It is None for an evolver that keeps none.
    """

    champion: Population
    population: Population
    history: Record
    generations: Int32[Array, "*runs"]
    archive: Population | None = None


def stage_key(key: Key[Array, ""], stage: int | Array) -> Key[Array, ""]:
    return jax.random.fold_in(key, stage + 1)


def first_state(key: Key[Array, ""], evolver: Evolver, seeds: Genomes = None) -> Any:
    state = evolver.init(jax.random.fold_in(key, 0))
    return state if seeds is None else seeded(evolver, state, seeds)


def advance_chunk(*arguments: Any) -> tuple[StageState, Record]:
    """One program for any number of generations up to `LONGEST_CHUNK`."""
    key, evolver, problem, until, state, generations = arguments
    return advance(key, evolver, problem, state, generations, LONGEST_CHUNK, until)


def evolve(
    key: Array, evolver: Evolver, stages: Sequence[Stage], start_from: Any = None
) -> list[StageResult]:
    """Evolve one population through a curriculum of stages.

    Each stage scores the population that the last one left, and then repeats ask, evaluate and tell
    for each generation.

    The function is pure, so `jax.jit` compiles it whole and `jax.vmap` maps it over runs. Called
    plainly, it compiles itself and lets NEAT's genomes grow. Inside a transformation their arrays
    are sized beforehand from the run's length, which gives the same result more slowly.

    Args:
        key: A JAX random key, which decides the whole run.
        evolver: The `Evolver` that breeds the genomes.
        stages: The stages, in order. Each one's problem must take the evolver's genomes.
        start_from: Known solutions, which take the first places of the first population: one
            genome, what `load_network` gives, a list of those, or a population's genomes. An
            evolution strategy takes the first as its mean. If the first problem is `Decoded` by
            one of our decoders, networks are turned into its vectors.

    Returns:
        A `StageResult` for each stage.

    Raises:
        InputError: A solution in `start_from` does not fit the evolver.

    Examples:
        >>> import mtevo_jax as mt
        >>> @mt.pytree
        ... class Sphere:
        ...     deterministic = True
        ...
        ...     def init(self, key):
        ...         return None
        ...
        ...     def evaluate(self, key, genomes, state):
        ...         return mt.Scores(-(genomes**2).sum(axis=1)), None
        >>> ga = mt.vector_ga(2, population=8)
        >>> (result,) = mt.evolve(mt.key(0), ga, [mt.Stage(Sphere(), 20)])
        >>> best = result.history.best.fitness
        >>> best.shape, bool(best[-1] > best[0])
        ((21,), True)
    """
    key = draws.typed(key)
    problems = [problem_of(stage) for stage in stages]
    seeds = as_seeds(start_from, evolver, next(iter(problems), None))
    leaves = jax.tree.leaves((jax.random.fold_in(key, 0), evolver, stages, seeds))
    traced = any(isinstance(leaf, jax.core.Tracer) for leaf in leaves)
    start, begin, end = STEPS if traced else COMPILED_STEPS
    evolver_state, results = start(key, evolver, seeds), []
    is_sure = True
    if traced:
        total = sum(stage.generations for stage in stages)
        evolver_state, is_sure = with_room_for(total, evolver, evolver_state)
    for number, (stage, problem) in enumerate(zip(stages, problems, strict=True)):
        parts, length = (stage_key(key, number), evolver, problem), stage.generations
        check_indices(evolver, problem)
        state, first = begin(*parts, evolver_state)
        if traced:
            state, later = advance(*parts, state, length, length, stage.until)
            history = concatenate(take(first, None), later)
        else:
            state, history = _in_chunks(parts, stage, state, take(first, None))
        history = take(history, jnp.minimum(jnp.arange(length + 1), state.generation))
        evolver_state = state.evolver
        population = evolver.population(evolver_state)
        champion, archive = end(*parts, state)
        results.append(StageResult(champion, population, history, state.generation, archive))
    if not is_sure:
        refuse_overflow(evolver, evolver_state)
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


STEPS: list[Any] = [first_state, begin_stage, end_stage]
COMPILED_STEPS = list(map(program, STEPS))
_advance_chunk = program(advance_chunk)
