"""On a worker: find what a condition's runs look like and compute, without running them whole.

A digest of the traced program tells whether a user's code has changed. Where digests cannot be
compared, as after an upgrade or with a callback, the start of a stored run is replayed instead.
"""

import json
import math
import uuid
from collections.abc import Hashable, Iterator, Mapping, Sequence
from hashlib import sha256
from pathlib import Path
from platform import python_version
from typing import Any

import jax
import numpy as np

from mtevo_jax.core.draws import named_key
from mtevo_jax.core.population import Genomes, Scores
from mtevo_jax.core.protocols import Problem
from mtevo_jax.core.pytree import count_rows, program, take
from mtevo_jax.engine import stage as engine
from mtevo_jax.engine.conformance import check_shapes, first_genomes
from mtevo_jax.engine.evolving import first_state
from mtevo_jax.engine.problems import Cycle, each_problem
from mtevo_jax.engine.wrappers import as_evolver, unwrapped
from mtevo_jax.inputs.errors import InputError, blaming
from mtevo_jax.inputs.fingerprint import fingerprint
from mtevo_jax.inputs.model import explained
from mtevo_jax.kernel.compiler import source_digest
from mtevo_jax.kernel.digests import Digester, callbacks
from mtevo_jax.kernel.episode import COMPILED, equations
from mtevo_jax.networks.files import SavedNetwork
from mtevo_jax.results.checkpoints import StoredRun
from mtevo_jax.results.folder import Row
from mtevo_jax.results.manifest import Program
from mtevo_jax.runner.batches import RunShape
from mtevo_jax.runner.plan import RunPlan
from mtevo_jax.runner.training import Columns, Training, proceed, score_champions, structure_of
from mtevo_jax.study.condition import Condition

REPLAYED_ROWS = 20
TOLERANCE = 1e-4
# A generation holds parents, children and temporary copies of both. Batches shrink if it is more.
STATES_IN_MEMORY = 10
HISTORY_ROW_BYTES = 100


def survey(conditions: Sequence[Condition], seed: int, replicates: int) -> list[RunShape]:
    """Build each condition's first run, and find its shape. Equal shapes are one object."""
    labels: dict[Hashable, str] = {}
    shapes: dict[Hashable, RunShape] = {}
    fitted, found = set(), []

    def label(*trees: Any) -> str:
        """Pytree structures hold functions, so they cannot be sent back and compared."""
        key = structure_of(trees)
        return labels.get(key) or labels.setdefault(key, uuid.uuid4().hex)

    for condition in conditions:
        with blaming(f"the condition {condition.name}"):
            plan, common = RunPlan.of(condition, seed, 0), condition.common
            stages = zip(plan.evolvers, plan.stages, strict=True)
            programs = tuple(label(evolver, s.problem, s.until) for evolver, s in stages)
            start, lengths = common.start_from, tuple(s.generations for s in common.stages)
            count, setup = start and start.count, plan.setup
            schedule = lengths, common.validate_every, condition.measures.parts, count
            if (key := (programs, schedule)) not in shapes:
                # Only the world's own problems can share a kernel, in runs that never pause.
                pairs = zip(plan.stages, setup.problems, strict=True)
                can_share = all(s.problem is own[0] and s.until is None for s, own in pairs)
                can_share &= setup.shared_kernel is not None and not common.validate_every
                kernel = label(setup.shared_kernel) + repr(lengths) if can_share else None
                shapes[key] = RunShape(programs, schedule, *_bytes_of(plan), setup.lanes, kernel)
            if start and (start.digest, programs) not in fitted:
                for replicate in range(replicates if start.origin else 1):
                    solutions = RunPlan.of(condition, seed, replicate).solutions
                jax.eval_shape(first_state, named_key(0), plan.evolvers[0], solutions)
                fitted.add((start.digest, programs))
        found.append(shapes[key])
    return found


def _bytes_of(plan: RunPlan) -> tuple[int, int]:
    """The bytes of a run's state, and roughly those that it needs on its device."""

    def size(tree: Any) -> int:
        leaves = (leaf for leaf in jax.tree.leaves(tree) if hasattr(leaf, "dtype"))
        return sum(leaf.size * leaf.dtype.itemsize for leaf in leaves)

    evolver, condition = plan.evolvers[0], plan.condition
    genomes = first_genomes(evolver)  # it also names the faults of a user's evolver
    # MAP-Elites's state gets its archive only when it is first scored.
    archive = size(genomes) * condition.evolver.archive_size // count_rows(genomes)
    state = max(size(jax.eval_shape(evolver.init, named_key(0))), archive)
    rows = engine.LONGEST_CHUNK + sum(stage.generations for stage in condition.stages)
    return state, STATES_IN_MEMORY * state + size(plan.setup.problems) + HISTORY_ROW_BYTES * rows


def trace_programs(
    conditions: Sequence[Condition], seed: int, replicates: int, checks_the_first: bool
) -> dict[str, Program]:
    """Digest what conditions of one shape compute. A fault raises a `ConformanceError`."""
    programs: dict[str, Program] = {}
    digester = Digester()
    for condition in conditions:
        with blaming(f"the condition {condition.name}"):
            plans = [RunPlan.of(condition, seed, replicate) for replicate in range(replicates)]
            if checks_the_first and not programs:
                _check_parts(plans[0])
            programs[condition.name] = program_of(plans, digester)
    return programs


def _check_parts(plan: RunPlan) -> None:
    """Check the shapes that evolvers and problems give, and the parts that `front` names."""
    for evolver, whole in plan.pairs:
        for problem in [*each_problem(whole), *([whole] if isinstance(whole, Cycle) else [])]:
            parts = check_shapes(evolver, problem)
    for problem in plan.held_out:
        check_shapes(evolver, problem, breeding=False)
    with explained(plan.condition.name):
        plan.condition.check_front(parts)


def program_of(plans: Sequence[RunPlan], digester: Digester) -> Program:
    """Hash each of a condition's first replicates, stopping at one whose shapes differ."""
    key, digests = named_key(0), []
    first = _outline.trace(key, _parts(plans[0]))
    # A part's name is a column's name, so it counts. The names inside a state do not.
    names = [jax.tree_util.keystr(path) for path, _ in jax.tree.leaves_with_path(first.out_info[0])]
    python = list(map(fingerprint, callbacks(first.jaxpr)))
    settings = repr((names, jax.config.values["jax_threefry_partitionable"], python)).encode()
    for plan in plans:
        if structure_of(_parts(plan)) != structure_of(_parts(plans[0])):
            break
        results = digester.results(first.jaxpr, jax.tree.leaves((key, _parts(plan))))
        # Each variable of a state counts by its values before and after a generation, in no order.
        values = results[len(names) :]
        states = sorted(map(bytes.__add__, values[: len(values) // 2], values[len(values) // 2 :]))
        content = b"".join([settings, *results[: len(names)], *states])
        digests.append(sha256(content).hexdigest()[:16])
    # What the digests depend on. A callback's depends on Python's version too.
    package, version = source_digest(Path(__file__).parents[1]), python_version() if python else ""
    return Program(
        digests=digests,
        traced_by=sha256(f"{jax.__version__} {package} {version}".encode()).hexdigest()[:16],
        x64=jax.config.values["jax_enable_x64"],
        calls_python=bool(python),
        evaluations=[engine.count_evaluations(*pair) for pair in plans[0].pairs],
        settings=plans[0].setup.world_settings(),
        since_format=4 if _changed_in_format_4(plans[0], first) else 1,
    )


def _changed_in_format_4(plan: RunPlan, outline: Any) -> bool:
    """Format 4 changed noisy champions and archives, made powers exact, and compiled algebra."""
    kernels = [e.params["episode"] for e in equations(outline.jaxpr) if "episode" in e.params]
    used = {e.params.get("name", e.primitive.name) for kernel in kernels for e in equations(kernel)}
    ends = zip(plan.pairs, outline.out_info[2], strict=True)
    is_rescored = (engine.is_scored_at_the_end(*pair, end.evolver) for pair, end in ends)
    return bool(used & {"pow", "exp2", "log2", "log10", "top_k", *COMPILED}) or any(is_rescored)


def _parts(plan: RunPlan) -> dict[str, Any]:
    return {
        "evolvers": {n: as_evolver(unwrapped(built.evolver)) for n, built in plan.built.items()},
        "problems": [stage.problem for stage in plan.stages],
        "held_out": list(plan.held_out),
        "solutions": plan.solutions,
    }


@jax.jit
def _outline(key: Any, parts: dict[str, Any]) -> tuple[list[Any], ...]:
    """Everything that a run does: each stage's start and one generation, and the tests."""
    records, begun, states = [], [], []
    for number, problem in enumerate(parts["problems"]):
        if number in parts["evolvers"]:
            evolver = parts["evolvers"][number]
            evolver_state = evolver.init(key)
            if parts["solutions"] is not None:
                evolver_state = evolver.start_from(evolver_state, parts["solutions"])
        state, first = _begin_stage(key, evolver, problem, evolver_state)
        begun.append(state)
        state, later = _step(key, evolver, problem, state)
        records += [first, later]
        states.append(state)
        evolver_state = state.evolver
    alone = take(state.champion.genomes, None)
    records += [test.evaluate(key, alone, test.init(key))[0] for test in parts["held_out"]]
    return records, begun, states


# As in a run, where a Python number in a state becomes an array before the next call sees it.
_begin_stage, _step = jax.jit(engine.begin_stage), jax.jit(engine.step)


def first_difference(condition: Condition, seed: int, stored: StoredRun) -> str | None:
    """Say how a stored run now comes out differently, or None if it does not."""
    with blaming(f"the condition {condition.name}"):
        difference = _replay(condition, seed, stored)
    return difference and f"in replicate {stored.replicate}, {difference}"


def _replay(condition: Condition, seed: int, stored: StoredRun) -> str | None:
    runs, history, genomes = [(condition, stored.replicate)], stored.history, []
    if stored.checkpoint:
        resumed = Training(runs, 1, seed)
        try:
            resumed.restore(stored.checkpoint)
        except (KeyError, IndexError, ValueError):
            return "its checkpoint does not fit this code"
        history, genomes = resumed.history(0), [best.genomes for best in resumed.champions(0)]

    training, rows = Training(runs, 1, seed), min(len(history["best"]), REPLAYED_ROWS)
    proceed([training])
    while not training.is_over and len(training.history(0)["best"]) < rows:
        proceed([training])
    if difference := _in_the_start(history, training.history(0), rows):
        return difference

    if stored.checkpoint is None:  # a run that is shorter may have ended on another task
        condition = condition.with_last_length(int(history["generation"][-1]))
    plan = RunPlan.of(condition, seed, stored.replicate)
    if not condition.robot_code:
        return None
    like = plan.network(training.champions(0)[0].genomes, 0)
    networks = [plan.network(genome, stage) for stage, genome in enumerate(genomes)]
    networks += [condition.network.read(json.loads(text), like) for text in stored.champions]
    size = len(plan.evolvers[0].population(training.state.evolver).scores.fitness)
    return next(_in_the_champions(plan, networks, size, history, stored.scores), None)


def score_champion(condition: Condition, seed: int, replicate: int, data: dict[str, Any]) -> Row:
    """Test a champion as its run did, given the keys of its file."""
    plan = RunPlan.of(condition, seed, replicate)
    if len(plan.built) > 1:
        raise InputError("this champion was joined from two, so score it without --study.")
    shapes = first_genomes(plan.evolvers[0])
    like = plan.network(jax.tree.map(lambda leaf: np.zeros(leaf.shape[1:], leaf.dtype), shapes), 0)
    now = SavedNetwork("the study", plan.setup.file_data(like, len(condition.stages) - 1))
    SavedNetwork("the champion", data).check_fits(now.ports)
    (scores,) = score_champions([plan.setup], [condition.network.read(data, like)])
    return {name: score for name, score in scores.items() if score is not None}


def _in_the_start(stored: Columns, replayed: Columns, rows: int) -> str | None:
    """Compare the first rows. After the last digits differ, the runs may diverge."""
    names = [name for name in stored if name in replayed and name.startswith(("best", "mean"))]
    if len(replayed["best"]) < rows:
        return "it ends earlier"
    is_exact = True
    for row in range(rows):
        pairs = {name: (stored[name][row], replayed[name][row]) for name in names}
        for name, (old, new) in pairs.items():
            if not _close(old, new, stored[name][:rows]):
                change = f"{name} was {old:.6g} and is now {new:.6g}"
                when = f"in generation {stored['generation'][row]}"
                return f"{when}, {change}" if is_exact or row <= 1 else None
        is_exact &= all(np.array_equal(*pair, equal_nan=True) for pair in pairs.values())
    return None


def _in_the_champions(
    plan: RunPlan, genomes: list[Genomes], size: int, history: Columns, row: Mapping[str, Any]
) -> Iterator[str]:
    """Describe each score of the stored champions that has changed. `row` is a finished run's."""
    stages = plan.condition.stages
    for number, (stage, genome) in enumerate(zip(stages, genomes, strict=False)):
        problem = plan.network_problems(number)[0]
        scores = jax.device_get(_score(problem, take(genome, None), np.zeros(size, np.int32)))
        best = history["best"][history["stage"] == number]
        old = best.max(where=np.isfinite(best), initial=-np.inf)
        # A finished run's last champion is compared with its row, which holds its very score.
        is_in_the_row = bool(row) and number == len(stages) - 1
        # A search for diversity may drop its fittest before the history sees it.
        is_kept = not plan.condition.evolver.needs_descriptors
        is_the_best_ever = problem.deterministic and stage.cycle is None and is_kept
        if is_the_best_ever and not is_in_the_row and not _close(old, scores.fitness, best):
            yield f"the champion of stage {number} scored {old:.6g}, and now {scores.fitness:.6g}"
    now = score_champions([plan.setup], [plan.setup.champion(genomes)])[0] if row else {}
    for name, new in now.items():
        if not _close(row.get(name), new, best):
            yield f"its champion's {name} was {row.get(name)}, and is now {new}"


@program
def _score(problem: Problem, genome: Genomes, copies: Any) -> Scores:
    """Score a population of copies, since a user's problem may be made for that size."""
    key = named_key(0)
    return take(problem.evaluate(key, take(genome, copies), problem.init(key))[0], 0)


def _close(old: Any, new: Any, curve: np.ndarray) -> bool:
    """Compare up to rounding, at the scale of the curve's start. Invalid scores are equal."""
    old, new = (math.nan if score is None else float(score) for score in (old, new))
    if not (math.isfinite(old) and math.isfinite(new)):
        return math.isfinite(old) == math.isfinite(new)
    first = np.abs(curve[np.isfinite(curve)][:REPLAYED_ROWS], dtype=float)
    usual = float(np.median(first)) if len(first) else 0.0
    return math.isclose(old, new, rel_tol=TOLERANCE, abs_tol=TOLERANCE / 10 * usual)
