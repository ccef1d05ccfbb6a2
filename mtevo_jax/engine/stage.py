"""One stage of evolution on one problem: its beginning, its generations and its end.

On a noisy problem, the survivors of many generations would be those that were luckiest once, and no
child could beat them. So survivors are scored again wherever old scores would compete with new.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int32, Key, ScalarLike

from mtevo_jax.core.arithmetic import at_least_32_bits, valid_mean
from mtevo_jax.core.draws import named_key
from mtevo_jax.core.population import Genomes, Population, Scores, merit
from mtevo_jax.core.protocols import Evolver, Problem
from mtevo_jax.core.pytree import cast_like, choose, copied, count_rows, program, pytree, take
from mtevo_jax.engine.problems import Cycle
from mtevo_jax.kernel.fusing import fuse_whole
from mtevo_jax.kernel.grouping import grouped

LONGEST_CHUNK = 1000  # generations in one call of a compiled loop


@pytree
class Record:
    """A row of the history, or several rows."""

    best: Scores  # of the population's fittest individual
    mean: Float[Array, "*generations"]  # of the population's valid scores
    invalid: Int32[Array, "*generations"]  # evaluations that gave NaN or an infinity
    evolver: dict[str, Array]  # what its `describe` gives
    champion: Scores  # of the stage's champion so far


@pytree
class StageState:
    """Everything that a stage needs to resume, besides its key.

    On a deterministic problem the champion is the best individual so far. Under noise that would be
    the luckiest, so it is the evolver's recommendation or the current population's best.
    """

    evolver: Any
    problem: Any
    champion: Population
    generation: Int32[Array, "*runs"]


Progress = tuple[StageState, Record]  # a state, and the history's rows that led to it
Evaluated = tuple[Scores, Any]  # what a problem's `evaluate` gives


def begin_stage(key: Key[Array, ""], evolver: Evolver, problem: Problem, previous: Any) -> Progress:
    """Run generation 0, which scores the population of the evolver's `previous` state."""
    init_key, evaluate_key = _generation_keys(key, jnp.int32(0), 2)
    evolver_state = evolver.recall(previous)
    genomes = evolver.population(evolver_state).genomes
    scores, problem_state = problem.evaluate(evaluate_key, genomes, problem.init(init_key))
    first = Population(genomes, scores)
    rescored = evolver.rescore(evolver_state, scores)
    state = StageState(rescored, problem_state, first.best(), jnp.int32(0))
    return _recorded(_evaluate_key(key, jnp.int32(1)), evolver, problem, state, scores, first)


@pytree
class Proposal:
    """A generation that has been bred, and waits for its scores."""

    genomes: Genomes
    evolver: Any
    evaluate_key: Key[Array, "*runs"]
    tell_key: Key[Array, "*runs"]
    next_evaluate_key: Key[Array, "*runs"]


def step(key: Key[Array, ""], evolver: Evolver, problem: Problem, state: StageState) -> Progress:
    """Run one generation. Its keys derive from the stage's `key` and the generation's number."""
    if isinstance(problem, Cycle):
        problem, switches = problem.after(state.generation)

        def begin(old: StageState) -> StageState:
            """A change of task begins just as a new stage does."""
            begun, _ = begin_stage(turn_key(key, old.generation), evolver, problem, old.evolver)
            return cast_like(old, replace(begun, generation=old.generation))

        state = lax.cond(switches, begin, lambda old: old, state)
    proposal = propose(key, evolver, problem, state)
    evaluated = problem.evaluate(proposal.evaluate_key, proposal.genomes, state.problem)
    return settle(evolver, problem, state, proposal, evaluated)


def turn_key(key: Key[Array, ""], generation: int | Int32[Array, ""]) -> Key[Array, ""]:
    """The key for a change of task after that generation. No generation's number is so high."""
    return jax.random.fold_in(key, generation + 2**30)


def propose(key: Key[Array, ""], evolver: Evolver, problem: Problem, state: StageState) -> Proposal:
    ask_key, evaluate_key, tell_key = _generation_keys(key, state.generation + 1, 3)
    parents = state.evolver
    if not evolver.is_retested:
        parents = with_fresh_scores(evaluate_key, evolver, problem, parents, state.problem)
    genomes, evolver_state = evolver.ask(ask_key, parents)
    next_key = _evaluate_key(key, state.generation + 2)
    return Proposal(genomes, evolver_state, evaluate_key, tell_key, next_key)


def settle(
    evolver: Evolver, problem: Problem, state: StageState, proposal: Proposal, evaluated: Evaluated
) -> Progress:
    """Tell the evolver its candidates' scores, and end the generation."""
    scores, problem_state = evaluated
    candidates = Population(proposal.genomes, scores)
    evolver_state = evolver.tell(proposal.tell_key, proposal.evolver, candidates)
    population = evolver.population(evolver_state)
    if problem.deterministic:
        challenger = candidates.best()
        wins = merit(challenger.scores.fitness) > merit(state.champion.scores.fitness)
        best = choose(wins, challenger, state.champion)
    else:
        best = population.best()
    state = StageState(evolver_state, problem_state, best, state.generation + 1)
    return _recorded(proposal.next_evaluate_key, evolver, problem, state, scores, population)


def _recorded(
    next_key: Key[Array, ""],
    evolver: Evolver,
    problem: Problem,
    state: StageState,
    evaluated: Scores,
    population: Population,
) -> Progress:
    """End a generation: choose the champion under noise, and make the history's row."""
    own, champion, best = state.evolver, state.champion, population.best()
    if not problem.deterministic:
        if evolver.is_retested:
            own = with_fresh_scores(next_key, evolver, problem, own, state.problem)
            population = evolver.population(own)
        champion = evolver.recommend(own) or champion
        best = champion if evolver.is_retested else best  # or it would be the luckiest retest
    latest, so_far = (replace(found.scores, descriptor=None) for found in (best, champion))
    mean = valid_mean(population.scores.fitness)
    invalid = (~jnp.isfinite(evaluated.fitness)).sum(dtype=jnp.int32)
    record = Record(latest, mean, invalid, evolver.describe(own), so_far)
    return replace(state, evolver=own, champion=champion), record


def end_stage(
    key: Key[Array, ""], evolver: Evolver, problem: Problem, state: StageState
) -> tuple[Population, Population | None]:
    """Give the stage's champion, and any archive.

    Under noise, an archive and a recommended champion get scores that played no part in choosing
    them. The champion's is the mean over a whole population of its copies.
    """
    champion, archive = state.champion, evolver.archived(state.evolver)
    if not is_scored_at_the_end(evolver, problem, state.evolver):
        return champion, archive
    if isinstance(problem, Cycle):
        problem = problem.after(jnp.maximum(state.generation - 1, 0))[0]
    size = len(evolver.population(state.evolver).scores.fitness)
    evaluate_key = _evaluate_key(key, state.generation + 1)

    def scores_of(genomes: Genomes) -> Scores:
        return problem.evaluate(evaluate_key, genomes, copied(state.problem))[0]

    copies = take(take(champion.genomes, None), jnp.zeros(size, jnp.int32))
    champion = Population(champion.genomes, jax.tree.map(valid_mean, scores_of(copies)))
    if archive is None:
        return champion, None
    old, new = archive.scores, scores_of(archive.genomes)
    parts = {name: new.parts.get(name, values) for name, values in old.parts.items()}
    fresh = Scores(new.fitness, parts, old.descriptor)
    return champion, Population(archive.genomes, choose(jnp.isfinite(old.fitness), fresh, old))


def is_scored_at_the_end(evolver: Evolver, problem: Problem, state: Any) -> bool:
    if problem.deterministic or evolver.is_retested:
        return False
    return evolver.has_archive or jax.eval_shape(evolver.recommend, state) is not None


def advance(
    key: Key[Array, ""],
    evolver: Evolver,
    problem: Problem,
    state: StageState,
    generations: int | Int32[Array, ""],
    capacity: int,
    until: ScalarLike | None = None,
) -> Progress:
    """Run up to `capacity` generations; the history's first `generations` rows are filled.

    `generations` may be traced, so that one compiled program serves stages of any length. It
    stops early once the champion's fitness is `until`; the state's generation then tells where.
    """
    generation = grouped(lambda state: step(key, evolver, problem, state))
    loop_body, history = recording(generation, state, capacity)
    if capacity == 0:
        return state, history
    if until is None:
        return lax.fori_loop(0, generations, loop_body, (state, history))

    def continues(carry: Progress) -> Array:
        fitness = at_least_32_bits(merit(carry[0].champion.scores.fitness))
        short = fitness < jnp.asarray(until, fitness.dtype)
        return short & (carry[0].generation - state.generation < generations)

    def next_row(carry: Progress) -> Progress:
        return loop_body(carry[0].generation - state.generation, carry)

    return lax.while_loop(continues, next_row, (state, history))


def recording(
    generation: Callable[[Any], tuple[Any, Any]], state: Any, capacity: int
) -> tuple[Callable[[Any, Any], Any], Any]:
    """Make an empty history, and a loop body that runs a generation and fills in its row."""
    # Jitted, so that finding the record's shape and running the loop share one trace.
    compiled = jax.jit(generation)

    def loop_body(row: Any, carry: tuple[Any, Any]) -> tuple[Any, Any]:
        state, record = compiled(carry[0])
        return state, jax.tree.map(lambda rows, value: rows.at[row].set(value), carry[1], record)

    record = compiled.eval_shape(state)[1]
    return loop_body, jax.tree.map(lambda row: jnp.zeros((capacity, *row.shape), row.dtype), record)


@fuse_whole
def _generation_keys(
    key: Key[Array, ""], generation: Int32[Array, ""], count: int
) -> Key[Array, " count"]:
    return jax.random.split(jax.random.fold_in(key, generation), count)


def _evaluate_key(key: Key[Array, ""], generation: Int32[Array, ""]) -> Key[Array, ""]:
    return _generation_keys(key, generation, 3)[1]


def advance_chunk(*arguments: Any) -> Progress:
    """`advance` as one program for any number of generations up to `LONGEST_CHUNK`."""
    key, evolver, problem, until, state, generations = arguments
    return advance(key, evolver, problem, state, generations, LONGEST_CHUNK, until)


_compiled_chunk = program(advance_chunk)


def advance_in_chunks(parts: tuple[Any, ...], begun: Progress, generations: int) -> Progress:
    """Run the rest of a stage from Python, so that genomes can grow between compiled chunks.

    `parts` are the key, the evolver, the problem and `until`. `begun` is what `begin_stage` gave.
    """
    (state, first), evolver = begun, parts[1]
    chunks, done = [jax.device_get(take(first, None))], 0
    while done < generations and state.generation == done:
        state, room = evolver.make_room(state)
        count = min(generations - done, room, LONGEST_CHUNK)
        state, rows = _compiled_chunk(*parts, state, np.int32(count))
        chunks.append(take(jax.device_get(rows), slice(count)))
        done += count
    return state, jax.tree.map(lambda *rows: jnp.asarray(np.concatenate(rows)), *chunks)


def advance_together(
    parts: list[tuple[Any, Any, Any]], states: list[StageState], generations: Any
) -> tuple[list[StageState], list[Record]]:
    """`advance_chunk` for batches of different shapes, which one kernel scores together.

    Each part is a batch's keys, evolvers and problems. The problems' `evaluate_together` takes a
    list of `evaluate`'s arguments, each with an axis of runs. Every run gives what it would alone.
    """
    keys, evolvers, problems = zip(*parts, strict=True)

    def generation(states: list[StageState]) -> tuple[list[StageState], list[Record]]:
        proposals = list(map(jax.vmap(grouped(propose)), keys, evolvers, problems, states))
        calls = [
            (problem, proposal.evaluate_key, proposal.genomes, state.problem)
            for problem, proposal, state in zip(problems, proposals, states, strict=True)
        ]
        evaluated, settle_all = problems[0].evaluate_together(calls), jax.vmap(grouped(settle))
        settled = list(map(settle_all, evolvers, problems, states, proposals, evaluated))
        return [state for state, _ in settled], [record for _, record in settled]

    loop_body, histories = recording(generation, states, LONGEST_CHUNK)
    states, histories = lax.fori_loop(0, generations, loop_body, (states, histories))
    return states, jax.tree.map(lambda rows: rows.swapaxes(0, 1), histories)


def with_fresh_scores(
    key: Key[Array, ""], evolver: Evolver, problem: Problem, state: Any, problem_state: Any
) -> Any:
    """Score the survivors again, if the problem is noisy.

    `key` is that of the next candidates, so that parents and children face the same trials.
    """
    if problem.deterministic or not evolver.has_survivors(state):
        return state
    state = evolver.recall(state)
    scores, _ = problem.evaluate(key, evolver.population(state).genomes, copied(problem_state))
    return evolver.refresh(state, scores)


def count_evaluations(evolver: Evolver, problem: Problem) -> tuple[int, int, int]:
    """Count the genomes scored in generation 0, in a later one, and in a new stage."""
    counts: list[int] = []

    def trace(key: Key[Array, ""], evolver: Evolver) -> None:
        state = evolver.init(key)
        first = evolver.population(state).genomes
        state = evolver.rescore(state, problem.evaluate(key, first, problem.init(key))[0])
        held = len(evolver.population(state).scores.fitness)
        again = not problem.deterministic and evolver.has_survivors(state)
        asked = count_rows(evolver.ask(key, state)[0])
        extra = held if again else 0
        retests = extra if evolver.is_retested else 0
        counts.extend([count_rows(first) + retests, asked + extra, held + retests])

    jax.eval_shape(trace, named_key(0), evolver)
    return counts[0], counts[1], counts[2]
