"""One stage of evolution on one problem: its beginning, a generation, and many generations."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int32, Key, ScalarLike

from mtevo_jax.core.compilation import in_types_of
from mtevo_jax.core.population import Genomes, Population, Scores, merit
from mtevo_jax.core.protocols import Evolver, Problem, describe, recall
from mtevo_jax.core.pytree import choose, pytree, take
from mtevo_jax.core.sums import at_least_32_bits, ordered_mean
from mtevo_jax.engine.cycles import Cycle
from mtevo_jax.engine.noise import with_fresh_scores
from mtevo_jax.kernel.fusing import fuse_on_cpu


@pytree
class Record:
    best: Scores  # of the population's fittest individual
    mean: Float[Array, "*generations"]  # of the population's valid scores
    invalid: Int32[Array, "*generations"]  # evaluations that gave NaN or an infinity
    evolver: dict[str, Array]  # whatever it says of itself
    champion: Scores  # of the stage's champion so far


def make_record(
    population: Scores, evaluated: Scores, champion: Scores, evolver: dict[str, Array]
) -> Record:
    valid = jnp.isfinite(population.fitness)
    return Record(
        best=take(
            Scores(population.fitness, population.parts), jnp.argmax(merit(population.fitness))
        ),
        mean=ordered_mean(jnp.where(valid, population.fitness, 0), valid.sum(dtype=jnp.int32)),
        invalid=(~jnp.isfinite(evaluated.fitness)).sum(dtype=jnp.int32),
        evolver=evolver,
        champion=Scores(champion.fitness, champion.parts),
    )


@pytree
class StageState:
    """All that a stage needs to carry on, given its key.

    On a deterministic problem the champion is the best individual that the stage has seen. Under
    noise that would be the luckiest one, so there it is the current population's best.
    """

    evolver: Any
    problem: Any
    champion: Population
    generation: Int32[Array, "*runs"]


def begin_stage(
    key: Key[Array, ""], evolver: Evolver, problem: Problem, evolver_state: Any
) -> tuple[StageState, Record]:
    """Generation 0: score the population that is handed on, afresh."""
    init_key, evaluate_key = _generation_keys(key, jnp.int32(0), 2)
    evolver_state = recall(evolver, evolver_state)
    genomes = evolver.population(evolver_state).genomes
    scores, problem_state = problem.evaluate(evaluate_key, genomes, problem.init(init_key))
    state = StageState(
        evolver=evolver.rescore(evolver_state, scores),
        problem=problem_state,
        champion=Population(genomes, scores).best(),
        generation=jnp.int32(0),
    )
    return state, make_record(
        scores, scores, state.champion.scores, describe(evolver, state.evolver)
    )


@pytree
class Proposal:
    """A generation that has been bred, and waits for its scores."""

    genomes: Genomes
    evolver: Any
    evaluate_key: Key[Array, "*runs"]
    tell_key: Key[Array, "*runs"]


def step(
    key: Key[Array, ""], evolver: Evolver, problem: Problem, state: StageState
) -> tuple[StageState, Record]:
    """One generation. `key` is the stage's; the generation's own is derived from its number."""
    if isinstance(problem, Cycle):
        problem, state = _in_its_turn(key, evolver, problem, state)
    proposal = propose(key, evolver, problem, state)
    evaluated = problem.evaluate(proposal.evaluate_key, proposal.genomes, state.problem)
    return settle(evolver, problem, state, proposal, *evaluated)


def _in_its_turn(
    key: Key[Array, ""], evolver: Evolver, cycle: Cycle, state: StageState
) -> tuple[Cycle, StageState]:
    """The next generation's problem and state. A new turn begins just as a new stage does."""
    problem, switches = cycle.after(state.generation)

    def begin(state: StageState) -> StageState:
        begun, _ = begin_stage(turn_key(key, state.generation), evolver, problem, state.evolver)
        return in_types_of(state, dataclasses.replace(begun, generation=state.generation))

    return problem, lax.cond(switches, begin, lambda state: state, state)


def turn_key(key: Key[Array, ""], generation: int | Int32[Array, ""]) -> Key[Array, ""]:
    """For the turn that begins after that generation. No generation has so high a number."""
    return jax.random.fold_in(key, generation + 2**30)


def propose(key: Key[Array, ""], evolver: Evolver, problem: Problem, state: StageState) -> Proposal:
    ask_key, evaluate_key, tell_key = _generation_keys(key, state.generation + 1, 3)
    parents = with_fresh_scores(evaluate_key, evolver, problem, state.evolver, state.problem)
    genomes, evolver_state = evolver.ask(ask_key, parents)
    return Proposal(genomes, evolver_state, evaluate_key, tell_key)


def settle(
    evolver: Evolver,
    problem: Problem,
    state: StageState,
    proposal: Proposal,
    scores: Scores,
    problem_state: Any,
) -> tuple[StageState, Record]:
    candidates = Population(proposal.genomes, scores)
    evolver_state = evolver.tell(proposal.tell_key, proposal.evolver, candidates)

    population = evolver.population(evolver_state)
    if problem.deterministic:
        champion = _fitter(state.champion, candidates.best())
    else:
        champion = population.best()
    record = make_record(
        population.scores, scores, champion.scores, describe(evolver, evolver_state)
    )
    return StageState(evolver_state, problem_state, champion, state.generation + 1), record


def advance(
    key: Key[Array, ""],
    evolver: Evolver,
    problem: Problem,
    state: StageState,
    generations: int | Int32[Array, ""],
    capacity: int,
    until: ScalarLike | None = None,
) -> tuple[StageState, Record]:
    """Run up to `capacity` generations; the history's first `generations` rows are filled.

    `generations` may be traced, so that one compiled program serves stages of any length. It
    stops early once the champion's fitness is `until`; the state's generation then tells where.
    """
    loop_body, history = recording(
        lambda state: step(key, evolver, problem, state), state, capacity
    )
    if capacity == 0:
        return state, history
    if until is None:
        return lax.fori_loop(0, generations, loop_body, (state, history))

    def goes_on(carry: tuple[StageState, Record]) -> Array:
        fitness = at_least_32_bits(merit(carry[0].champion.scores.fitness))
        short = fitness < jnp.asarray(until, fitness.dtype)
        return short & (carry[0].generation - state.generation < generations)

    return lax.while_loop(
        goes_on,
        lambda carry: loop_body(carry[0].generation - state.generation, carry),
        (state, history),
    )


def recording(
    generation: Callable[[Any], tuple[Any, Any]], state: Any, capacity: int
) -> tuple[Callable[[Any, Any], Any], Any]:
    """The body of a loop that runs a generation and fills in its row, and an empty history."""
    # Jitted, so that finding the record's shape and running the loop share one trace.
    compiled = jax.jit(generation)

    def loop_body(row: Any, carry: tuple[Any, Any]) -> tuple[Any, Any]:
        state, record = compiled(carry[0])
        return state, jax.tree.map(lambda rows, value: rows.at[row].set(value), carry[1], record)

    record = compiled.eval_shape(state)[1]
    return loop_body, jax.tree.map(
        lambda leaf: jnp.zeros((capacity, *leaf.shape), leaf.dtype), record
    )


@fuse_on_cpu
def _generation_keys(
    key: Key[Array, ""], generation: Int32[Array, ""], count: int
) -> Key[Array, " count"]:
    return jax.random.split(jax.random.fold_in(key, generation), count)


def _fitter(holder: Population, challenger: Population) -> Population:
    wins = merit(challenger.scores.fitness) > merit(holder.scores.fitness)
    return choose(wins, challenger, holder)
