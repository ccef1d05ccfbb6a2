"""Checks that tell an author what is wrong with a Problem or an Evolver."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from mtevo_jax.core import draws
from mtevo_jax.core.population import Genomes, Population, Scores
from mtevo_jax.core.protocols import Evolver, Problem
from mtevo_jax.core.pytree import count_rows, take
from mtevo_jax.engine.wrappers import as_evolver, unwrapped
from mtevo_jax.inputs import errors
from mtevo_jax.inputs.errors import ConformanceError, blaming, demanding, named_with_line, result_of

# A history's own columns, besides `best_NAME` for each part score.
PLACE_COLUMNS = ("condition", "replicate", "stage", "generation", "task_in_cycle")
HISTORY_COLUMNS = (*PLACE_COLUMNS, "best", "mean", "invalid", "best_so_far")
# JAX only warns of `counts.at[0].add(0.5)` on an array of integers, and drops the fraction.
TRUNCATION = r"scatter inputs have incompatible types.* dtype=b?float\d+ to dtype=(u?int|bool)"
USE_KEY = "Draw only from that key."
INDEX_TRIALS = 48  # sets of scores on which an operator's indices are checked


def check_problem(problem: Any, genomes: Genomes) -> None:
    """Try a problem on some genomes, and name its first fault.

    It finds a missing method, a field that JAX cannot trace, scores of the wrong shape, a state
    that changes its shape or type, a fraction that is cut to a whole number, a draw that ignores
    its key, scores that are all invalid, and a false claim to be deterministic.

    Args:
        problem: The `Problem` to check.
        genomes: A population of the genomes that it takes.

    Raises:
        ConformanceError: There is a fault. The message says how to fix it.
    """
    _check_problem_shapes(problem, genomes)
    name, (key, other_key) = type(problem).__name__, draws.split(draws.named_key(0, "check"), 2)

    def score(key: Any, problem: Any, genomes: Genomes) -> Scores:
        return problem.evaluate(key, genomes, problem.init(key))[0]

    # Traced twice, so that a draw from NumPy or a counter in Python shows.
    first, second = (jax.jit(lambda *given: score(*given)) for _ in range(2))
    scores, again = first(key, problem, genomes), second(key, problem, genomes)
    _demand(_same(scores, again), f"{name}.evaluate gave other scores for the same key. {USE_KEY}")
    _demand(np.isfinite(scores.fitness).any(), f"{name}.evaluate gave only NaN or infinite scores.")
    if problem.deterministic:
        backwards = np.s_[::-1]
        other = take(first(other_key, problem, take(genomes, backwards)), backwards)
        cause = f"{name} changes a genome's score with the key or its place in the population"
        _demand(_same(scores, other), f"{cause}. Set deterministic to False.")


def check_evolver(evolver: Any, problem: Any) -> None:
    """Try an evolver and a problem together for a generation, and name the first fault of either.

    Besides what `check_problem` finds, it finds an evolver's state that changes its shape or type,
    scores that are lost or cut to fewer digits, indices out of range, a draw that ignores its key,
    and NaN scores that spoil the genomes.

    Args:
        evolver: The `Evolver` to check.
        problem: A `Problem` that takes its genomes.

    Raises:
        ConformanceError: There is a fault. The message says how to fix it.
    """
    check_shapes(evolver, problem)
    evolver = as_evolver(evolver)
    name, key = evolver.name, draws.named_key(0, "check")
    state = jax.jit(lambda key: evolver.init(key))(key)
    check_problem(problem, evolver.population(state).genomes)

    def scored(genomes: Genomes, spoil: bool = False) -> Scores:
        scores = problem.evaluate(key, genomes, problem.init(key))[0]
        return jax.tree.map(lambda leaf: leaf.at[::2].set(jnp.nan) if spoil else leaf, scores)

    def generation(state: Any) -> tuple[Any, ...]:
        scores = scored(evolver.population(state).genomes)
        state = evolver.rescore(state, scores)
        genomes, asked = evolver.ask(key, state)
        told = evolver.tell(key, asked, Population(genomes, scored(genomes, spoil=True)))
        return scores, evolver.population(state).scores, evolver.ask(key, told)[0]

    # Traced twice, as in `check_problem`.
    first, second = (jax.jit(lambda state: generation(state)) for _ in range(2))
    (given, held, later), again = first(state), second(state)
    is_kept = evolver.has_archive or _same(given, held)  # an archive moves each genome to its cell
    _demand(is_kept, f"{name}.population does not give the scores that rescore took.")
    is_finite = all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(later))
    _demand(is_finite, f"{name} makes NaN genomes from NaN scores. Rank by merit(fitness).")
    _demand(_same(later, again[2]), f"{name} gave other genomes for the same key. {USE_KEY}")


def check_shapes(evolver: Any, problem: Any, *, breeding: bool = True) -> list[str]:
    """Run the checks that need only tracing. Returns the names of the part scores."""
    evolver = unwrapped(evolver)
    name, key = type(evolver).__name__, draws.named_key(0, "check")
    scores = _check_problem_shapes(problem, first_genomes(evolver))
    state = _traced(evolver, "init", key)
    if not breeding:
        return list(scores.parts)
    state = _traced(evolver, "rescore", state, scores)
    given, held = scores.fitness.dtype, _traced(evolver, "population", state).scores.fitness.dtype
    is_exact = jnp.promote_types(held, given) == held
    _demand(is_exact, f"{name}.rescore keeps scores of {given} as {held}, which loses digits.")
    described = _traced(evolver, "describe", state) if hasattr(evolver, "describe") else {}
    for column, value in described.items():
        with demanding(f"{name}.describe should give one number as {column!r}."):
            chex.assert_rank(value, 0)
        if column in (*HISTORY_COLUMNS, *(f"best_{part}" for part in scores.parts)):
            cause = f"{name}.describe gives {column!r}, which would overwrite"
            raise ConformanceError(f"{cause} the history's own column. Give it another name.")
    if as_evolver(evolver).has_archive:
        archive = _traced(evolver, "archived", state)
        is_valid = isinstance(archive, Population) and archive.scores.descriptor is not None
        _demand(is_valid, f"{name}.archived should give a Population with descriptors.")
    asked = _traced(evolver, "ask", key, state)
    _demand(_is_pair(asked), f"{name}.ask should give (genomes, state).")
    candidates = Population(asked[0], _check_problem_shapes(problem, asked[0]))
    _demand_like(state, _traced(evolver, "tell", key, asked[1], candidates), f"{name}.tell")
    with blaming(f"an operator of {name}"):
        check_indices(as_evolver(evolver), problem)
    return list(scores.parts)


def first_genomes(evolver: Any) -> Genomes:
    """The shapes of the genomes of an evolver's first population."""
    evolver = unwrapped(evolver)
    _check_part(evolver, ["init", "population", "rescore", "ask", "tell"])
    state = _traced(evolver, "init", draws.named_key(0, "check"))
    name, population = type(evolver).__name__, _traced(evolver, "population", state)
    _demand(isinstance(population, Population), f"{name}.population should give a Population.")
    return population.genomes


def _check_problem_shapes(problem: Any, genomes: Genomes) -> Scores:
    name, key = type(problem).__name__, draws.named_key(0, "check")
    _check_part(problem, ["deterministic", "init", "evaluate"])
    is_fixed = isinstance(jax.tree.map(lambda _: None, problem).deterministic, bool)
    _demand(is_fixed, f"{name}.deterministic should be True or False, as a constant or static().")
    state = _traced(problem, "init", key)
    result = _traced(problem, "evaluate", key, genomes, state)
    has_scores = _is_pair(result) and isinstance(result[0], Scores)
    _demand(has_scores, f"{name}.evaluate should give (Scores(fitness, parts), state).")
    (scores, after), count = result, count_rows(genomes)

    def check_floats(values: Any, shape: tuple[int | None, ...], wanted: str) -> None:
        found = f"each of the {count} genomes, not {values.dtype} of shape {values.shape}"
        with demanding(f"{name}.evaluate should give {wanted} for {found}."):
            chex.assert_shape(values, shape)
            chex.assert_type(values, float)

    for part, values in {"fitness": scores.fitness, **scores.parts}.items():
        check_floats(values, (count,), f"{part} as one float")
    _demand("so_far" not in scores.parts, f"{name} has a part so_far, as histories do. Rename it.")
    if scores.descriptor is not None:
        check_floats(scores.descriptor, (count, None), "descriptor as a row of floats")
    _demand_like(state, after, f"{name}.evaluate")
    return scores


def _is_pair(result: Any) -> bool:
    return isinstance(result, tuple) and len(result) == 2


def _check_part(part: Any, members: list[str]) -> None:
    name = getattr(part, "__name__", type(part).__name__)
    _demand(not isinstance(part, type), f"{name} is a class. Give an instance, {name}(...).")
    missing = [member for member in members if not _implements(part, member)]
    _demand(not missing, f"{name} lacks {', '.join(missing)}.")
    for path, leaf in jax.tree.leaves_with_path(part):
        _demand(leaf is not part, f"{name} is not a pytree. Decorate its class with @pytree.")
        if not isinstance(leaf, jax.Array | np.ndarray | np.generic | int | float):
            field = f"{name}{jax.tree_util.keystr(path)} is a {type(leaf).__name__}"
            raise ConformanceError(f"{field}, which JAX cannot trace. Declare it with = static().")


def _implements(part: Any, member: str) -> bool:
    is_inherited = getattr(type(part), member, None) is getattr(Evolver, member, NotImplemented)
    return hasattr(part, member) and not is_inherited


def _traced(part: Any, method: str, *arguments: Any) -> Any:
    def call(part: Any, *given: Any) -> Any:
        bound = getattr(part, method)
        # A problem that has no state says so with None.
        is_optional = method == "init" and hasattr(part, "evaluate")
        return bound(*given) if is_optional else result_of(bound, *given)

    # Our own problems run a user's world or decoder, and their names would only mislead.
    is_ours = method == "evaluate" and _is_ours(type(part))
    subject = "the evaluation" if is_ours else f"{type(part).__name__}.{method}"
    with blaming(subject), warnings.catch_warnings():
        warnings.filterwarnings("error", TRUNCATION)
        return jax.eval_shape(call, part, *arguments)


def _demand_like(before: Any, after: Any, subject: str) -> None:
    old, new = (dict(jax.tree.leaves_with_path(state)) for state in (before, after))
    for path in old | new:
        was, now = (
            f"{leaves[path].dtype}{list(leaves[path].shape)}" if path in leaves else "absent"
            for leaves in (old, new)
        )
        change = f"{subject} changes state{jax.tree_util.keystr(path)} from {was} to {now}"
        with demanding(f"{change}. Keep shapes and types the same: start a float at 0.0, not 0."):
            chex.assert_trees_all_equal_shapes_and_dtypes(old.get(path), new.get(path))


def _same(tree: Any, other: Any) -> bool:
    """Whether two pytrees are equal up to rounding, at the scale of their values."""

    def close(first: Any, second: Any) -> bool:
        sizes = np.abs(np.asarray(first, float))
        usual = np.median(sizes[np.isfinite(sizes)]) if np.isfinite(sizes).any() else 0
        return np.allclose(first, second, rtol=1e-4, atol=1e-5 * usual, equal_nan=True)

    return all(map(close, jax.tree.leaves(tree), jax.tree.leaves(other)))


def _demand(holds: Any, fault: str) -> None:
    if not holds:
        raise ConformanceError(fault)


def check_indices(evolver: Evolver, problem: Problem) -> None:
    """Refuse a user's operator whose indices are out of range, which JAX would clamp.

    A compiled generation cannot raise an error, so each is tried beforehand on spread, tied and
    partly invalid scores. One whose settings are traced cannot be tried.
    """
    foreign = [entry for entry in evolver.index_operators() if not _is_ours(entry.operator)]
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
            cause = f"{named_with_line(operator)} gives the index {wrong}, but there are {size}"
            raise ConformanceError(f"{cause} to pick from. Give indices from 0 to {size - 1}.")


def _is_ours(code: Any) -> bool:
    return errors.innermost(code).__module__.startswith("mtevo_jax.")


def _first_scores(key: Array, evolver: Evolver, problem: Problem) -> Scores:
    genomes = evolver.population(evolver.init(key)).genomes
    return problem.evaluate(key, genomes, problem.init(key))[0]


def _trial_scores(rng: np.random.Generator, size: int, like: Any) -> np.ndarray:
    scores = rng.random((INDEX_TRIALS, size, *like.shape[1:]))
    scores[1::3] = scores[1::3].round()
    scores[2::3, 1::2] = np.nan
    return scores.astype(like.dtype)


@jax.jit
def _ends(pick: Callable[..., Array], scores: Scores) -> Array:
    keys = jax.random.split(draws.named_key(0, "indices"), INDEX_TRIALS)
    indices = jax.lax.map(lambda trial: pick(*trial), (keys, scores))
    return jnp.stack([indices.min(initial=0), indices.max(initial=0)])
