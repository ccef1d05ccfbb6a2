"""Refuse a user's operator whose indices are out of range. JAX would clamp them, silently."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from mtevo_jax.core import draws
from mtevo_jax.core.population import Scores
from mtevo_jax.core.protocols import Evolver, Problem, index_operators
from mtevo_jax.inputs.blame import innermost, named_with_line
from mtevo_jax.inputs.errors import ConformanceError

TRIALS = 48


def check_indices(evolver: Evolver, problem: Problem) -> None:
    """Try each on scores that are spread, tied and partly invalid, of the problem's kind.

    A compiled generation cannot raise an error, so this is done beforehand. An operator whose
    settings are traced by a caller's transformation cannot be tried.
    """
    foreign = [one for one in index_operators(evolver) if not _is_ours(one.operator)]
    if not foreign:
        return
    model = jax.eval_shape(_first_scores, draws.named_key(0), evolver, problem)
    for operator, size, pick in foreign:
        scores = jax.tree.map(partial(_trial_scores, np.random.default_rng(0), size), model)
        with jax.ensure_compile_time_eval():
            ends = _ends(pick, scores)
        if isinstance(ends, jax.core.Tracer):
            continue
        lowest, highest = np.asarray(ends).tolist()
        if lowest < -size or highest >= size:  # as in NumPy, -1 is the last
            wrong = highest if highest >= size else lowest
            raise ConformanceError(
                f"{named_with_line(operator)} gives the index {wrong}, but there are {size} to "
                f"pick from. Give indices from 0 to {size - 1}."
            )


def _is_ours(operator: Any) -> bool:
    return innermost(operator).__module__.startswith("mtevo_jax.")


def _first_scores(key: Array, evolver: Evolver, problem: Problem) -> Scores:
    genomes = evolver.population(evolver.init(key)).genomes
    return problem.evaluate(key, genomes, problem.init(key))[0]


def _trial_scores(rng: np.random.Generator, size: int, like: Any) -> np.ndarray:
    scores = rng.random((TRIALS, size, *like.shape[1:]))
    scores[1::3] = scores[1::3].round()
    scores[2::3, 1::2] = np.nan
    return scores.astype(like.dtype)


@jax.jit
def _ends(pick: Callable[..., Array], scores: Scores) -> Array:
    keys = jax.random.split(draws.named_key(0, "indices"), TRIALS)
    indices = jax.lax.map(lambda trial: pick(*trial), (keys, scores))
    return jnp.stack([indices.min(initial=0), indices.max(initial=0)])
