"""Ask and tell, for a loop of one's own. Each is pure, and the state keeps its structure."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike

from mtevo_jax.core import draws
from mtevo_jax.core.population import Genomes, Population, Scores
from mtevo_jax.core.protocols import Evolver, Problem, make_room
from mtevo_jax.engine.growth import refuse_overflow
from mtevo_jax.engine.seeding import as_seeds, seeded
from mtevo_jax.engine.stage import begin_stage


def init(
    key: Array, evolver: Evolver, problem: Problem | None = None, start_from: Any = None
) -> Any:
    """Start a loop of your own, which then calls `ask` and `tell` in each generation.

    Args:
        key: A JAX random key.
        evolver: The `Evolver` that breeds the genomes.
        problem: A `Problem` on which to score the first population. The state then keeps that
            problem's part scores. Without one, the population starts unscored.
        start_from: Known solutions for the first population, as `evolve` takes them.

    Returns:
        The evolver's first state.
    """
    init_key, score_key = draws.split(draws.typed(key), 2)
    state = evolver.init(init_key)
    if (seeds := as_seeds(start_from, evolver, problem)) is not None:
        state = seeded(evolver, state, seeds)
    if problem is not None:
        state = begin_stage(score_key, evolver, problem, state)[0].evolver
    # The state keeps its types from here on, so it must hold the widest scores that it can be told.
    held = evolver.population(state).scores
    is_wide = all(one.dtype == jnp.result_type(float) for one in jax.tree.leaves(held))
    # An archive takes its shape when it is first given scores.
    if is_wide and (problem is not None or not hasattr(evolver, "archived")):
        return state
    return evolver.rescore(state, jax.tree.map(lambda one: one.astype(float), held))


def ask(key: Array, evolver: Evolver, state: Any) -> tuple[Genomes, Any]:
    """Ask an evolver for the genomes to score next.

    Called plainly, it lets graph genomes grow. Inside a JAX transformation their arrays keep their
    size, and the program raises an error once they are outgrown.

    Args:
        key: A JAX random key.
        evolver: The `Evolver` that made the state.
        state: What `init` or `tell` gave.

    Returns:
        The genomes, with a row for each candidate, and the state to hand to `tell`.
    """
    if not any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(state)):
        return evolver.ask(draws.typed(key), make_room(evolver, state)[0])
    genomes, state = evolver.ask(draws.typed(key), state)
    refuse_overflow(evolver, state)
    return genomes, state


def tell(
    key: Array, evolver: Evolver, state: Any, genomes: Genomes, scores: Scores | ArrayLike
) -> Any:
    """Tell an evolver the scores of the genomes that it asked for.

    Unlike `evolve`, it does not score survivors again. So if the scores are noisy, give a
    `GeneticAlgorithm` some `elites`.

    Args:
        key: A JAX random key.
        evolver: The `Evolver` that made the state.
        state: The state that `ask` gave.
        genomes: The genomes that `ask` gave.
        scores: Their `Scores`, or just the fitness of each. Higher is better. Part scores are kept
            only if `init` was given a problem that has them. MAP-Elites and novelty search need
            `Scores` with descriptors.

    Returns:
        The next state. It has the same structure as the last, so it can be the carry of a `scan`.
    """
    if not isinstance(scores, Scores):
        scores = Scores(jnp.asarray(scores).astype(float), {})
    held, absent = evolver.population(state).scores, jnp.full(scores.fitness.shape, jnp.nan)
    parts = {
        name: scores.parts.get(name, absent).astype(one.dtype) for name, one in held.parts.items()
    }
    descriptor = None
    if held.descriptor is not None:
        unknown = jnp.full((len(absent), held.descriptor.shape[1]), jnp.nan)
        # An evolver with an archive says that it needs them. Any other can do without.
        if (descriptor := scores.descriptor) is not None or not hasattr(evolver, "archived"):
            descriptor = jnp.asarray(unknown if descriptor is None else descriptor)
            descriptor = descriptor.astype(held.descriptor.dtype)
    kept = Scores(scores.fitness.astype(held.fitness.dtype), parts, descriptor)
    return evolver.tell(draws.typed(key), state, Population(genomes, kept))
