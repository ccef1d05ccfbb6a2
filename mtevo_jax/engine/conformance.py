"""Checks that tell an author what is wrong with a Problem or an Evolver."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mtevo_jax.core import draws
from mtevo_jax.core.population import Genomes, Population, Scores
from mtevo_jax.core.pytree import take
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.inputs.fingerprints import is_library


class ConformanceError(InputError):
    pass


def check_problem(problem: Any, genomes: Genomes) -> None:
    """Raise a `ConformanceError` for the first fault. `genomes` is a population that it takes."""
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
    """Raise a `ConformanceError` for the first fault of either, as they would run together."""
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

    (given, held, later), again = (jax.jit(lambda state: generation(state))(state) for _ in "12")
    _demand(_same(given, held), f"{name}.population does not give the scores that rescore took.")
    _demand(
        all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(later)),
        f"{name} makes NaN genomes once told some NaN scores. Rank by merit(fitness).",
    )
    _demand(_same(later, again[2]), f"{name} gave other genomes for the same key.")


def check_shapes(evolver: Any, problem: Any, *, breeding: bool = True) -> list[str]:
    """The checks that need only tracing, and no compiling. Gives the part scores' names."""
    name, key = type(evolver).__name__, draws.named_key(0, "check")
    _check_part(evolver, ["init", "population", "rescore", "ask", "tell"])
    state = _traced(evolver, "init", key)
    population = _traced(evolver, "population", state)
    _demand(isinstance(population, Population), f"{name}.population should give a Population.")
    scores = _check_problem_shapes(problem, population.genomes)
    if not breeding:
        return list(scores.parts)
    state = _traced(evolver, "rescore", state, scores)
    asked = _traced(evolver, "ask", key, state)
    _demand(
        isinstance(asked, tuple) and len(asked) == 2, f"{name}.ask should give (genomes, state)."
    )
    candidates = Population(asked[0], _check_problem_shapes(problem, asked[0]))
    _demand_like(state, _traced(evolver, "tell", key, asked[1], candidates), f"{name}.tell")
    return list(scores.parts)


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
    with blaming(f"{type(part).__name__}.{method}"):
        return jax.eval_shape(lambda part, *given: getattr(part, method)(*given), part, *arguments)


@contextmanager
def blaming(subject: str) -> Iterator[None]:
    """Tell an error in a user's code by its last line there."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        # Code that was sent to a worker no longer knows its file.
        own = [f" in {f.name}, at line {f.lineno}" for f in frames if not is_library(f.filename)]
        hint = ""
        if isinstance(error, jax.errors.JAXTypeError) or "Tracer" in str(error):
            hint = " Use jax.numpy and jnp.where on traced values; what sets a shape is static()."
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise ConformanceError(
            f"{subject} failed{''.join(own[-1:])}: {type(error).__name__}: {cause}.{hint}"
        ) from error


def _demand_like(before: Any, after: Any, subject: str) -> None:
    old, new = (
        {jax.tree_util.keystr(path): f"{a.dtype}{list(a.shape)}" for path, a in leaves}
        for leaves in map(jax.tree.leaves_with_path, (before, after))
    )
    for path in old | new:
        _demand(
            old.get(path) == new.get(path),
            f"{subject} changes state{path} from {old.get(path, 'absent')} to "
            f"{new.get(path, 'absent')}. A loop needs the same shapes and types each time.",
        )


def _same(one: Any, other: Any) -> bool:
    pairs = zip(jax.tree.leaves(one), jax.tree.leaves(other), strict=True)
    return all(np.allclose(a, b, rtol=1e-4, atol=1e-6, equal_nan=True) for a, b in pairs)


def _demand(holds: Any, fault: str) -> None:
    if not holds:
        raise ConformanceError(fault)
