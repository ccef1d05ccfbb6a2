"""One stage of evolution on one problem: its beginning, a generation, and many generations."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Int32, Key, ScalarLike

from mtevo_jax.core.population import Population, merit
from mtevo_jax.core.protocols import Evolver, Problem, describe
from mtevo_jax.core.pytree import choose, pytree
from mtevo_jax.engine.record import Record, make_record
from mtevo_jax.kernel.fusing import fuse_on_cpu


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
    genomes = evolver.population(evolver_state).genomes
    scores, problem_state = problem.evaluate(evaluate_key, genomes, problem.init(init_key))
    state = StageState(
        evolver=evolver.rescore(evolver_state, scores),
        problem=problem_state,
        champion=Population(genomes, scores).best(),
        generation=jnp.int32(0),
    )
    return state, make_record(scores, scores, describe(evolver, state.evolver))


def step(
    key: Key[Array, ""], evolver: Evolver, problem: Problem, state: StageState
) -> tuple[StageState, Record]:
    """One generation. `key` is the stage's; the generation's own is derived from its number."""
    generation = state.generation + 1
    ask_key, evaluate_key, tell_key = _generation_keys(key, generation, 3)
    genomes, evolver_state = evolver.ask(ask_key, state.evolver)
    scores, problem_state = problem.evaluate(evaluate_key, genomes, state.problem)
    candidates = Population(genomes, scores)
    evolver_state = evolver.tell(tell_key, evolver_state, candidates)

    population = evolver.population(evolver_state)
    if problem.deterministic:
        champion = _fitter(state.champion, candidates.best())
    else:
        champion = population.best()
    record = make_record(population.scores, scores, describe(evolver, evolver_state))
    return StageState(evolver_state, problem_state, champion, generation), record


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
    # Jitted, so that finding the record's shape and running the loop share one trace.
    one_generation = jax.jit(lambda state: step(key, evolver, problem, state))

    def loop_body(row: Any, carry: tuple[StageState, Record]) -> tuple[StageState, Record]:
        state, record = one_generation(carry[0])
        return state, jax.tree.map(lambda rows, value: rows.at[row].set(value), carry[1], record)

    record = one_generation.eval_shape(state)[1]
    history = jax.tree.map(lambda leaf: jnp.zeros((capacity, *leaf.shape), leaf.dtype), record)
    if capacity == 0:
        return state, history
    if until is None:
        return lax.fori_loop(0, generations, loop_body, (state, history))

    def goes_on(carry: tuple[StageState, Record]) -> Array:
        short = merit(carry[0].champion.scores.fitness) < jnp.float32(until)
        return short & (carry[0].generation - state.generation < generations)

    return lax.while_loop(
        goes_on,
        lambda carry: loop_body(carry[0].generation - state.generation, carry),
        (state, history),
    )


@fuse_on_cpu
def _generation_keys(
    key: Key[Array, ""], generation: Int32[Array, ""], count: int
) -> Key[Array, " count"]:
    return jax.random.split(jax.random.fold_in(key, generation), count)


def _fitter(holder: Population, challenger: Population) -> Population:
    wins = merit(challenger.scores.fitness) > merit(holder.scores.fitness)
    return choose(wins, challenger, holder)
