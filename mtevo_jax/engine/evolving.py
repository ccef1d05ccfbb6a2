"""The two ways to evolve from Python: `evolve` for a whole curriculum, and `ask` and `tell`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Int32, Key, ScalarLike

from mtevo_jax.core import draws
from mtevo_jax.core.population import Genomes, Population, Scores
from mtevo_jax.core.protocols import Evolver, Problem
from mtevo_jax.core.pytree import concatenate, count_rows, program, pytree, static, take
from mtevo_jax.engine.conformance import check_indices
from mtevo_jax.engine.problems import Cycle, Decoded, each_problem
from mtevo_jax.engine.stage import Record, advance, advance_in_chunks, begin_stage, end_stage
from mtevo_jax.engine.wrappers import as_evolver
from mtevo_jax.inputs.errors import InputError, prefixed
from mtevo_jax.networks.control import Networks
from mtevo_jax.networks.graph.network import Graphs, with_equal_slots
from mtevo_jax.networks.graph.settings import MAX_NODES
from mtevo_jax.networks.ports import ports_of_problem

# The known solutions that a run starts from


def starting_genomes(given: Any, evolver: Evolver, problem: Problem | None) -> Genomes:
    """Make a population of the evolver's genomes from a caller's `start_from`."""
    if given is None:
        return None
    like = jax.eval_shape(lambda: evolver.population(evolver.init(draws.named_key(0)))).genomes
    first = each_problem(problem)[0]
    decode = first.decode if isinstance(first, Decoded) else None
    if isinstance(given, str | Path):
        raise InputError("start_from takes genomes or networks. Open a file with load_network.")
    if isinstance(given, list | tuple) and given and all(map(np.isscalar, jax.tree.leaves(given))):
        given = jnp.asarray(given)
    if isinstance(given, Population):
        given = given.genomes
    is_a_list = type(given) in (list, tuple) and type(given) is not type(like)
    genomes = []
    for solution in given if is_a_list else [given]:
        if hasattr(solution, "__saved_network__"):
            solution.__saved_network__().check_fits(ports_of_problem(first))
        genome = getattr(solution, "genome", solution)
        if _axes(genome) == _axes(like) and _same_structure(genome, like):
            genomes += [take(genome, n) for n in range(count_rows(genome))]
        else:
            genomes.append(genome)
    with prefixed("start_from"):
        return stacked([as_genome(genome, like, decode) for genome in genomes]) if genomes else None


def as_genome(solution: Genomes, like: Genomes, decode: Any) -> Genomes:
    """Convert one solution to the form of the genomes `like`, which `decode` decodes."""
    if isinstance(solution, Networks) and not _same_structure(solution, like):
        if hasattr(decode, "encode"):
            solution = decode.encode(solution)
        elif not isinstance(like, Networks):
            raise InputError("it is a network, but no decoder of ours turns it into a genome.")
    wanted = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape[1:], leaf.dtype), like)
    given, bred = _described(solution), _described(wanted)
    if given != bred or not _same_structure(solution, wanted):
        raise InputError(f"it is {given}, but the evolver breeds {bred}.")
    return jax.tree.map(_cast, wanted, solution)


def _cast(model: jax.ShapeDtypeStruct, leaf: Any) -> jax.Array:
    has_fractions = jnp.issubdtype(jnp.result_type(leaf), jnp.floating)
    if has_fractions and not jnp.issubdtype(model.dtype, jnp.floating):
        raise InputError(f"it holds floats, which would be cut to the evolver's {model.dtype}.")
    return jnp.asarray(leaf, model.dtype)


def stacked(genomes: Sequence[Genomes]) -> Genomes:
    return jax.tree.map(lambda *leaves: jnp.stack(leaves), *with_equal_slots(genomes))


def _same_structure(genome: Genomes, other: Genomes) -> bool:
    return len({jax.tree.structure(genome), jax.tree.structure(other)}) == 1


def _axes(genome: Genomes) -> list[int]:
    return [np.ndim(leaf) for leaf in jax.tree.leaves(genome)]


def _described(genome: Genomes) -> str:
    """Describe everything in which a solution must match the evolver's genomes."""
    if isinstance(genome, Networks):
        return genome.description
    return "a genome of shape " + ", ".join(str(np.shape(leaf)) for leaf in jax.tree.leaves(genome))


# Curricula


@pytree
class Stage:
    """One stage of a curriculum: a problem, and how long to train on it.

    Attributes:
        problem: The `Problem` that scores the genomes, or a list of problems that alternate.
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
        is_a_cycle = type(self.problem) in (list, tuple)
        if is_a_cycle != (self.every is not None):
            raise InputError("a stage takes `every` with a list of problems, and only then.")
        if self.every is not None and (self.every < 1 or len(self.problem) < 2):
            raise InputError("a cycle needs two problems or more, and `every` of 1 or more.")
        if is_a_cycle and self.until is not None:
            raise InputError("a stage whose problems alternate cannot end early; leave out until.")


def problem_of(stage: Stage) -> Problem:
    """The stage's problem, with a list of problems made into a `Cycle`."""
    if stage.every is None and not hasattr(stage.problem, "evaluate"):
        cause = f"{type(stage.problem).__name__} is no Problem, since it has no method evaluate"
        raise InputError(f"{cause}. Make one of a world with mt.world_problem(world).")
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


def first_state(key: Key[Array, ""], evolver: Evolver, solutions: Genomes = None) -> Any:
    state = evolver.init(jax.random.fold_in(key, 0))
    return state if solutions is None else evolver.start_from(state, solutions)


def evolve(
    key: Array, evolver: Any, stages: Sequence[Stage], start_from: Any = None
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
    key, evolver = draws.typed(key), as_evolver(evolver)
    problems = [problem_of(stage) for stage in stages]
    solutions = starting_genomes(start_from, evolver, next(iter(problems), None))
    leaves = jax.tree.leaves((jax.random.fold_in(key, 0), evolver, stages, solutions))
    traced = any(isinstance(leaf, jax.core.Tracer) for leaf in leaves)
    start, begin, end = STEPS if traced else COMPILED_STEPS
    evolver_state, results, is_sure_to_fit = start(key, evolver, solutions), [], True
    if traced:
        total = sum(stage.generations for stage in stages)
        evolver_state, is_sure_to_fit = with_room_for(total, evolver, evolver_state)
    for number, (stage, problem) in enumerate(zip(stages, problems, strict=True)):
        parts, length = (stage_key(key, number), evolver, problem), stage.generations
        check_indices(evolver, problem)
        state, first = begin(*parts, evolver_state)
        if traced:
            state, later = advance(*parts, state, length, length, stage.until)
            history = concatenate(take(first, None), later)
        else:
            state, history = advance_in_chunks((*parts, stage.until), (state, first), length)
        history = take(history, jnp.minimum(jnp.arange(length + 1), state.generation))
        evolver_state = state.evolver
        population = evolver.population(evolver_state)
        champion, archive = end(*parts, state)
        results.append(StageResult(champion, population, history, state.generation, archive))
    if not is_sure_to_fit:
        refuse_overflow(evolver, evolver_state)
    return results


STEPS: list[Any] = [first_state, begin_stage, end_stage]
COMPILED_STEPS = list(map(program, STEPS))


def init(key: Array, evolver: Any, problem: Problem | None = None, start_from: Any = None) -> Any:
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
    evolver = as_evolver(evolver)
    init_key, score_key = draws.split(draws.typed(key), 2)
    state = evolver.init(init_key)
    if (solutions := starting_genomes(start_from, evolver, problem)) is not None:
        state = evolver.start_from(state, solutions)
    if problem is not None:
        state = begin_stage(score_key, evolver, problem, state)[0].evolver
    # The state's dtypes are fixed from here on, so its scores must have the widest float.
    held = evolver.population(state).scores
    is_wide = all(leaf.dtype == jnp.result_type(float) for leaf in jax.tree.leaves(held))
    # An archive takes its shape when it is first given scores.
    if is_wide and (problem is not None or not evolver.has_archive):
        return state
    return evolver.rescore(state, jax.tree.map(lambda leaf: leaf.astype(float), held))


def ask(key: Array, evolver: Any, state: Any) -> tuple[Genomes, Any]:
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
    evolver = as_evolver(evolver)
    if not any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(state)):
        return evolver.ask(draws.typed(key), evolver.make_room(state)[0])
    genomes, state = evolver.ask(draws.typed(key), state)
    refuse_overflow(evolver, state)
    return genomes, state


def tell(key: Array, evolver: Any, state: Any, genomes: Genomes, scores: Scores | ArrayLike) -> Any:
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
    evolver = as_evolver(evolver)
    if not isinstance(scores, Scores):
        scores = Scores(jnp.asarray(scores).astype(float), {})
    held, absent = evolver.population(state).scores, jnp.full(scores.fitness.shape, jnp.nan)
    given = dict.fromkeys(held.parts, absent) | scores.parts
    parts = {name: given[name].astype(old.dtype) for name, old in held.parts.items()}
    descriptor = None
    if held.descriptor is not None:
        unknown = jnp.full((len(absent), held.descriptor.shape[1]), jnp.nan)
        # An evolver with an archive says that it needs them. Any other can do without.
        if (descriptor := scores.descriptor) is not None or not evolver.has_archive:
            descriptor = jnp.asarray(unknown if descriptor is None else descriptor)
            descriptor = descriptor.astype(held.descriptor.dtype)
    kept = Scores(scores.fitness.astype(held.fitness.dtype), parts, descriptor)
    return evolver.tell(draws.typed(key), state, Population(genomes, kept))


T = TypeVar("T")


def with_room_for(generations: int, evolver: Evolver, state: T) -> tuple[T, bool]:
    """Enlarge growing genomes' arrays for that many generations, under a transformation.

    Also says whether they are sure to fit. Larger arrays are slower, so past 200 generations they
    allow for a new node in every fourth one, which is eight times the default rate.
    """
    room = 0
    while room < min(generations, 150 + generations // 4):
        state, more = evolver.make_room(state)
        room += more
    return state, room >= generations


def refuse_overflow(evolver: Evolver, state: Any) -> None:
    """Raise an error when the program runs, if a mutation may have found no room."""
    genomes = evolver.population(state).genomes
    if evolver.can_grow and isinstance(genomes, Graphs) and genomes.node_slots < MAX_NODES:
        is_full = genomes.node_count == genomes.node_slots
        is_full |= genomes.link_count + 2 > genomes.link_slots
        jax.debug.callback(_refuse, jnp.any(evolver.describe(state).get("dropped", is_full)))


def _refuse(has_overflowed: Any) -> None:
    if has_overflowed:
        raise OverflowError(
            "the genomes have outgrown their arrays, which cannot grow inside a JAX "
            "transformation. Call evolve or ask plainly, or give neat_evolver more spare_nodes."
        )
