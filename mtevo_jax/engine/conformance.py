"""Checks that tell an author what is wrong with a Problem or an Evolver."""

import warnings
from collections.abc import Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mtevo_jax.core import draws
from mtevo_jax.core.population import Genomes, Population, Scores
from mtevo_jax.core.pytree import take
from mtevo_jax.engine.indices import check_indices
from mtevo_jax.inputs.blame import blaming, result_of
from mtevo_jax.inputs.errors import ConformanceError

# The columns that a history may have of its own, besides `best_` and each part's name.
HISTORY_COLUMNS = (
    *("condition", "replicate", "stage", "generation", "best", "mean", "invalid"),
    *("best_so_far", "task_in_cycle"),
)
# JAX only warns of `counts.at[0].add(0.5)` on an array of integers, and drops the fraction.
TRUNCATION = r"scatter inputs have incompatible types.* dtype=b?float\d+ to dtype=(u?int|bool)"


def check_problem(problem: Any, genomes: Genomes) -> None:
    """Try a problem on some genomes, and name its first fault.

    It finds a missing method, a field that JAX cannot trace, scores of the wrong shape, a state
    that changes its shape or type, a fraction that is cut to a whole number, a draw that ignores
    its key, scores that are all invalid, and a false claim to be deterministic.

    Args:
        problem: The `Problem` to check.
        genomes: A population of the genomes that it takes.

    Raises:
        ConformanceError: There is a fault. The message says how to mend it.
    """
    _check_problem_shapes(problem, genomes)
    name, (key, other_key) = type(problem).__name__, draws.split(draws.named_key(0, "check"), 2)

    def score(key: Any, problem: Any, genomes: Genomes) -> Scores:
        return problem.evaluate(key, genomes, problem.init(key))[0]

    # Traced twice, so that a draw from NumPy or a counter in Python shows.
    first, second = (jax.jit(lambda *given: score(*given)) for _ in range(2))
    scores = first(key, problem, genomes)
    _demand(
        _same(scores, second(key, problem, genomes)),
        f"{name}.evaluate gave other scores for the same key. Draw only from that key.",
    )
    _demand(np.isfinite(scores.fitness).any(), f"{name}.evaluate gave only NaN or infinite scores.")
    if problem.deterministic:
        backwards = np.s_[::-1]
        _demand(
            _same(scores, take(first(other_key, problem, take(genomes, backwards)), backwards)),
            f"{name} says that it is deterministic, but a genome's score changes with the key or "
            "its place in the population. Set deterministic to False.",
        )


def check_evolver(evolver: Any, problem: Any) -> None:
    """Try an evolver and a problem together for a generation, and name the first fault of either.

    Besides what `check_problem` finds, it finds an evolver's state that changes its shape or type,
    scores that are lost or cut to fewer digits, indices out of range, a draw that ignores its key,
    and NaN scores that spoil the genomes.

    Args:
        evolver: The `Evolver` to check.
        problem: A `Problem` that takes its genomes.

    Raises:
        ConformanceError: There is a fault. The message says how to mend it.
    """
    check_shapes(evolver, problem)
    name, key = type(evolver).__name__, draws.named_key(0, "check")
    state = jax.jit(lambda key: evolver.init(key))(key)
    check_problem(problem, evolver.population(state).genomes)

    def scored(genomes: Genomes, spoil: bool = False) -> Scores:
        scores = problem.evaluate(key, genomes, problem.init(key))[0]
        return jax.tree.map(lambda one: one.at[::2].set(jnp.nan) if spoil else one, scores)

    def generation(state: Any) -> tuple[Any, ...]:
        state = evolver.rescore(state, scores := scored(evolver.population(state).genomes))
        genomes, asked = evolver.ask(key, state)
        told = evolver.tell(key, asked, Population(genomes, scored(genomes, spoil=True)))
        return scores, evolver.population(state).scores, evolver.ask(key, told)[0]

    # Traced twice, as in `check_problem`.
    first, second = (jax.jit(lambda state: generation(state)) for _ in range(2))
    (given, held, later), again = first(state), second(state)
    _demand(
        # An archive moves each genome to its cell.
        hasattr(evolver, "archived") or _same(given, held),
        f"{name}.population does not give the scores that rescore took.",
    )
    _demand(
        all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(later)),
        f"{name} makes NaN genomes once told some NaN scores. Rank by merit(fitness).",
    )
    _demand(_same(later, again[2]), f"{name} gave other genomes for the same key.")


def check_shapes(evolver: Any, problem: Any, *, breeding: bool = True) -> list[str]:
    """The checks that need no generation to be compiled. Gives the part scores' names."""
    name, key = type(evolver).__name__, draws.named_key(0, "check")
    scores = _check_problem_shapes(problem, first_genomes(evolver))
    state = _traced(evolver, "init", key)
    if not breeding:
        return list(scores.parts)
    state = _traced(evolver, "rescore", state, scores)
    held = _traced(evolver, "population", state).scores.fitness.dtype
    _demand(
        jnp.promote_types(held, scores.fitness.dtype) == held,
        f"{name}.rescore keeps scores of {scores.fitness.dtype} as {held}, which loses digits.",
    )
    _check_description(evolver, state, scores.parts)
    if hasattr(evolver, "archived"):
        archive = _traced(evolver, "archived", state)
        _demand(
            isinstance(archive, Population) and archive.scores.descriptor is not None,
            f"{name}.archived should give a Population whose scores have descriptors.",
        )
    asked = _traced(evolver, "ask", key, state)
    _demand(
        isinstance(asked, tuple) and len(asked) == 2, f"{name}.ask should give (genomes, state)."
    )
    candidates = Population(asked[0], _check_problem_shapes(problem, asked[0]))
    _demand_like(state, _traced(evolver, "tell", key, asked[1], candidates), f"{name}.tell")
    with blaming(f"an operator of {name}"):
        check_indices(evolver, problem)
    return list(scores.parts)


def first_genomes(evolver: Any) -> Genomes:
    """The shapes of its first population's genomes."""
    _check_part(evolver, ["init", "population", "rescore", "ask", "tell"])
    state = _traced(evolver, "init", draws.named_key(0, "check"))
    population = _traced(evolver, "population", state)
    _demand(
        isinstance(population, Population),
        f"{type(evolver).__name__}.population should give a Population.",
    )
    return population.genomes


def _check_problem_shapes(problem: Any, genomes: Genomes) -> Scores:
    name, key = type(problem).__name__, draws.named_key(0, "check")
    _check_part(problem, ["deterministic", "init", "evaluate"])
    _demand(
        isinstance(jax.tree.map(lambda _: None, problem).deterministic, bool),
        f"{name}.deterministic should be True or False: a plain class attribute, or static().",
    )
    state = _traced(problem, "init", key)
    result = _traced(problem, "evaluate", key, genomes, state)
    _demand(
        isinstance(result, tuple) and len(result) == 2 and isinstance(result[0], Scores),
        f"{name}.evaluate should give (Scores(fitness, parts), state).",
    )
    (scores, after), count = result, jax.tree.leaves(genomes)[0].shape[0]
    for part, values in {"fitness": scores.fitness, **scores.parts}.items():
        _demand(
            values.shape == (count,) and jnp.issubdtype(values.dtype, jnp.floating),
            f"{name}.evaluate should give {part} as one float for each of the {count} genomes, "
            f"not {values.dtype} of shape {values.shape}.",
        )
    _demand("so_far" not in scores.parts, f"{name} has a part so_far, as histories do. Rename it.")
    if (descriptor := scores.descriptor) is not None:
        _demand(
            descriptor.ndim == 2
            and len(descriptor) == count
            and jnp.issubdtype(descriptor.dtype, jnp.floating),
            f"{name}.evaluate should give descriptor as a row of floats for each of the {count} "
            f"genomes, not {descriptor.dtype} of shape {descriptor.shape}.",
        )
    _demand_like(state, after, f"{name}.evaluate")
    return scores


def _check_part(part: Any, members: list[str]) -> None:
    name = getattr(part, "__name__", type(part).__name__)
    _demand(not isinstance(part, type), f"{name} is a class. Give an instance, {name}(...).")
    missing = [member for member in members if not hasattr(part, member)]
    _demand(not missing, f"{name} lacks {', '.join(missing)}.")
    for path, leaf in jax.tree.leaves_with_path(part):
        _demand(leaf is not part, f"{name} is not a pytree. Decorate its class with @pytree.")
        _demand(
            isinstance(leaf, jax.Array | np.ndarray | np.generic | int | float),
            f"{name}{jax.tree_util.keystr(path)} is a {type(leaf).__name__}, which JAX cannot "
            "trace. Declare it with = static().",
        )


def _traced(part: Any, method: str, *arguments: Any) -> Any:
    def call(part: Any, *given: Any) -> Any:
        bound = getattr(part, method)
        # A problem that has no state says so with None.
        is_optional = method == "init" and hasattr(part, "evaluate")
        return bound(*given) if is_optional else result_of(bound, *given)

    with blaming(f"{type(part).__name__}.{method}"), warnings.catch_warnings():
        warnings.filterwarnings("error", TRUNCATION)
        return jax.eval_shape(call, part, *arguments)


def _check_description(evolver: Any, state: Any, parts: Iterable[str]) -> None:
    if not hasattr(evolver, "describe"):
        return
    name = type(evolver).__name__
    for key, value in _traced(evolver, "describe", state).items():
        _demand(value.shape == (), f"{name}.describe should give one number as {key!r}.")
        _demand(
            key not in (*HISTORY_COLUMNS, *(f"best_{part}" for part in parts)),
            f"{name}.describe gives {key!r}, which would overwrite the history's own column. "
            "Give it another name.",
        )


def _demand_like(before: Any, after: Any, subject: str) -> None:
    old, new = (
        {jax.tree_util.keystr(path): f"{a.dtype}{list(a.shape)}" for path, a in leaves}
        for leaves in map(jax.tree.leaves_with_path, (before, after))
    )
    for path in old | new:
        _demand(
            old.get(path) == new.get(path),
            f"{subject} changes state{path} from {old.get(path, 'absent')} to "
            f"{new.get(path, 'absent')}. A loop needs the same shapes and types each time, "
            "so start a float at 0.0, not 0.",
        )


def _same(one: Any, other: Any) -> bool:
    """Up to rounding, at whatever scale the values have."""

    def close(first: Any, second: Any) -> bool:
        sizes = np.abs(np.asarray(first, float))
        usual = np.median(sizes[np.isfinite(sizes)]) if np.isfinite(sizes).any() else 0
        return np.allclose(first, second, rtol=1e-4, atol=1e-5 * usual, equal_nan=True)

    return all(map(close, jax.tree.leaves(one), jax.tree.leaves(other)))


def _demand(holds: Any, fault: str) -> None:
    if not holds:
        raise ConformanceError(fault)
