"""Keep an evolver from living on lucky scores.

Under noise, the survivors of many generations are those that were luckiest once, and no child
can beat them. So wherever old scores would compete with new ones, they are measured again.
"""

import dataclasses
from typing import Any

import jax
from jaxtyping import Array, Key

from mtevo_jax.core.compilation import depends_on_first
from mtevo_jax.core.draws import named_key
from mtevo_jax.core.population import Population
from mtevo_jax.core.protocols import Evolver, Problem, is_retested, recall, refresh
from mtevo_jax.core.pytree import copied
from mtevo_jax.engine.one_by_one import unwrapped


def with_fresh_scores(
    key: Key[Array, ""], evolver: Evolver, problem: Problem, state: Any, problem_state: Any
) -> Any:
    """The evolver's state, with its survivors scored again if they need it.

    `key` is that of the next candidates, so that parents and children face the same trials.
    """
    if problem.deterministic or not keeps_old_scores(key, evolver, state):
        return state
    state = recall(evolver, state)
    scores, _ = problem.evaluate(key, evolver.population(state).genomes, copied(problem_state))
    return refresh(evolver, state, scores)


def keeps_old_scores(key: Key[Array, ""], evolver: Evolver, state: Any) -> bool:
    """Whether a survivor's score can come from before its generation, other than by breeding.

    An evolver that wraps another may say so itself, since its data flow hides the other's.
    """
    if hasattr(evolver, "has_survivors"):
        return evolver.has_survivors(state)
    return survives("fitness", key, evolver, state)


def survives(field: str, key: Key[Array, ""], evolver: Evolver, state: Any) -> bool:
    """Whether that field of the population's scores can outlive a generation."""
    evolver = unwrapped(evolver)
    held = evolver.population(state).scores
    genomes = jax.eval_shape(evolver.ask, key, state)[0]
    count = len(jax.tree.leaves(genomes)[0])
    new = jax.tree.map(lambda one: jax.ShapeDtypeStruct((count, *one.shape[1:]), one.dtype), held)

    def surviving(old: Array, candidates: Population) -> Array:
        scores = dataclasses.replace(held, **{field: old})
        _, asked = evolver.ask(key, refresh(evolver, copied(state), scores))
        told = evolver.tell(key, asked, candidates)
        return getattr(evolver.population(recall(evolver, told)).scores, field)

    return depends_on_first(surviving, getattr(held, field), Population(genomes, new))


def count_evaluations(evolver: Evolver, problem: Problem) -> tuple[int, int, int]:
    """The genomes that are scored in a run's generation 0, in each later one, and afresh."""
    counts: list[int] = []

    def trace(key: Key[Array, ""], evolver: Evolver) -> None:
        state = evolver.init(key)
        first = evolver.population(state).genomes
        state = evolver.rescore(state, problem.evaluate(key, first, problem.init(key))[0])
        held = len(evolver.population(state).scores.fitness)
        again = not problem.deterministic and keeps_old_scores(key, evolver, state)
        asked = len(jax.tree.leaves(evolver.ask(key, state)[0])[0])
        extra = held if again else 0
        retests = extra if is_retested(evolver) else 0
        counts.extend([len(jax.tree.leaves(first)[0]) + retests, asked + extra, held + retests])

    jax.eval_shape(trace, named_key(0), unwrapped(evolver))
    return counts[0], counts[1], counts[2]
