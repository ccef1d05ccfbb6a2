"""On a worker: train a batch of runs for a few seconds, and finish or checkpoint them."""

import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any

import jax
import numpy as np

from mtevo_jax.core.draws import from_words
from mtevo_jax.core.population import Genomes, Population
from mtevo_jax.core.pytree import path_name, program, take
from mtevo_jax.core.seeds import named_words
from mtevo_jax.engine import stage as stages
from mtevo_jax.engine.evolving import first_state, stage_key
from mtevo_jax.engine.stage import LONGEST_CHUNK, Record, StageState, begin_stage, end_stage
from mtevo_jax.inputs.errors import blaming
from mtevo_jax.kernel.episode import key_type, to_key, to_words
from mtevo_jax.kernel.memory import is_out_of_memory
from mtevo_jax.networks.graph.network import with_equal_slots
from mtevo_jax.results.checkpoints import Checkpoint, without_history
from mtevo_jax.results.manifest import current_versions
from mtevo_jax.results.records import ALONG, SKIPPED, START, FinishedRun, Outcome, Position, Stretch
from mtevo_jax.runner.batches import JobResult, Run, TrainingJob, UnfitCheckpoint
from mtevo_jax.runner.plan import FinalState, RunPlan, RunSetup, try_alone
from mtevo_jax.runner.programs import stored
from mtevo_jax.study.condition import Condition

CHUNK_SECONDS = 0.5
MAX_CONCLUDED = 64  # runs whose champions are tested in one call
MAX_PROGRAMS = 12  # that a worker keeps compiled
Columns = dict[str, np.ndarray]  # each by run and generation

_in_progress: dict[str, list["Training"]] = {}  # by the token of the job that left them
_programs: set[Hashable] = set()


def train(job: TrainingJob) -> JobResult:
    """Work on a batch until it is finished, or its time is up."""
    deadline, batch = time.monotonic() + job.seconds, job.batch
    trainings = _in_progress.pop(job.token, None) or take_up(job)
    first, before = trainings[0], trainings[0].position
    runs = [(training, run) for training in trainings for run in range(len(training.plans))]
    finished, known = list[FinishedRun](), first.rows
    # The clock is read last, so that every job gets further.
    while (done := job.concluded + len(finished)) < len(runs):
        if first.is_over:
            finished += Training.conclude(*runs[done])
        else:
            proceed(trainings)
        if time.monotonic() > deadline:
            break

    started, is_last = time.monotonic(), job.concluded + len(finished) == len(runs)
    last_state = checkpoint = None
    if job.keeps_state and finished and not job.concluded:
        arrays = [without_history(training.arrays()) for training in trainings]
        last_state = Checkpoint.pack(batch.names, first.position, *arrays)
    if not is_last and first.position != before:
        checkpoint = Checkpoint.pack(batch.names, first.position, *map(Training.arrays, trainings))
    if token := "" if is_last else uuid.uuid4().hex:
        _in_progress[token] = trainings
    saving, versions = time.monotonic() - started, current_versions()
    stretches = [training.since(known) for training in trainings if training.rows > known]
    return JobResult(finished, checkpoint, last_state, saving, token, versions, stretches)


def take_up(job: TrainingJob) -> list["Training"]:
    """Build a job's batch, and restore any checkpoint."""
    _in_progress.clear()
    # Compiled programs would pile up in a sweep over many structures.
    if len(_programs) >= MAX_PROGRAMS and not job.batch.programs <= _programs:
        jax.clear_caches()
        _programs.clear()
    _programs.update(job.batch.programs)
    # Parts that share a kernel all need an axis of runs.
    width = job.batch.width if len(parts := job.batch.parts) == 1 else None
    trainings = [Training(runs, width or max(len(runs), 2), job.seed) for _, runs in parts]
    try:
        if job.checkpoint:
            for training in trainings:
                training.restore(job.checkpoint)
    except (KeyError, IndexError, ValueError, OSError) as error:
        if is_out_of_memory(error):
            raise
        raise UnfitCheckpoint from None
    return trainings


def proceed(trainings: Sequence["Training"]) -> None:
    """Begin a stage, or do a chunk of its generations. Several trainings share one kernel."""
    first = trainings[0]
    with _blaming(*first.runs[0]):
        if first.is_between_stages:
            for training in trainings:
                training.begin_stage()
            return
        count, started = min(map(Training.plan_chunk, trainings)), time.perf_counter()
        if len(trainings) == 1:
            call = first.axis.compiled(stages.advance_chunk, shared=1)
            advanced = [call(*first.parts, first.until, first.state, np.int32(count))]
        else:
            parts, states = zip(*((t.parts, t.state) for t in trainings), strict=True)
            together = _advance_together(list(parts), list(states), np.int32(count))
            advanced = list(zip(*together, strict=True))
        for training, (state, rows) in zip(trainings, advanced, strict=True):
            training.end_chunk(state, rows, count, started)


class Training:
    """Runs of one structure, under way on this process's device."""

    def __init__(self, runs: Sequence[Run], width: int, seed: int) -> None:
        self.runs, self._seed, self.axis = runs, seed, RunsAxis(width)
        self.plans = [_plan(condition, seed, replicate) for condition, replicate in runs]
        self._names = [(condition.name, replicate) for condition, replicate in runs]
        self._condition = runs[0][0]  # the others have stages of the same shapes and lengths
        self._stages = self.plans[0].stages
        self.position = START
        self.state: Any = None
        self._champions: list[Any] = []  # of the stages that have ended
        self._history: list[Columns] = []
        self._pace = 1  # the generations that fit in a chunk's time

    @property
    def is_over(self) -> bool:
        return len(self._champions) == len(self._stages)

    @property
    def is_between_stages(self) -> bool:
        return self.position == START or len(self._champions) > self.position.stage

    @property
    def rows(self) -> int:
        """The length of its history."""
        return sum(chunk["stage"].shape[1] for chunk in self._history)

    def since(self, row: int) -> Stretch:
        """Its runs' histories from that row on."""
        count = len(self._names)
        return Stretch(self._names, {n: own[:count, row:] for n, own in self._columns().items()})

    def begin_stage(self) -> None:
        number = len(self._champions)
        self.state, first = self._begin(number, lambda call, *given: call(*given))
        self._note(Position(number, 0), take(self.axis.fetch(first), np.s_[:, None]))
        self._pace = 1

    def plan_chunk(self) -> int:
        """The most generations that the next chunk may have. The state grows to hold them."""
        self.state, room = self.parts[1].make_room(self.state)
        stage, done = self.position
        every = self._condition.common.validate_every
        left = self._stages[stage].generations - done
        return min(left, every - done % every if every else left, self._pace, room)

    def end_chunk(self, state: StageState, rows: Record, count: int, started: float) -> None:
        self.state, rows = state, take(self.axis.fetch(rows), np.s_[:, :count])
        self._note(Position(self.position.stage, self.position.generation + count), rows)
        fitting = count * CHUNK_SECONDS / (time.perf_counter() - started)
        self._pace = int(np.clip(fitting, 1, LONGEST_CHUNK))

    def conclude(self, first: int) -> list[FinishedRun]:
        """Test the champions of some runs from that one on, and make their files."""
        runs = range(first, min(first + MAX_CONCLUDED, len(self.plans)))
        with _blaming(*self.runs[first]):
            archives = None
            if self.parts[1].has_archive:
                self._champions[-1], archives = self._ended
            champions = [self.plans[run].networks(self.champions(run)) for run in runs]
            setups = [self.plans[run].setup for run in runs]
            tested = map(lambda s, own: s.champion([c.genomes for c in own]), setups, champions)
            finished, scores = [], self._scores(setups, list(tested))
            for run, networks, own in zip(runs, champions, scores, strict=True):
                plan, history = self.plans[run], self.history(run)
                last, spent = partial(self._last_of, run), partial(plan.evaluations_by, history)
                final = FinalState(networks, history, last, spent)
                outcome = plan.outcome(own, final, take(archives, run))
                finished.append(self._finished(run, outcome, history))
        return finished

    def _scores(self, setups: list[RunSetup], networks: list[Genomes]) -> list[dict[str, Any]]:
        width = min(self.axis.width, MAX_CONCLUDED)
        chunks = (slice(first, first + width) for first in range(0, len(setups), width))
        return [row for c in chunks for row in score_champions(setups[c], networks[c], width)]

    def _validation(self, position: Position, rows: int) -> Columns:
        """Test the champions so far. Their scores go in the last of that many rows."""
        genomes, plans = self.axis.fetch(self.state.champion).genomes, self.plans
        networks = [p.network(take(genomes, run), position.stage) for run, p in enumerate(plans)]
        columns: Columns = defaultdict(lambda: np.full((self.axis.width, rows), np.nan))
        setups = [plan.setup_until(position) for plan in plans]
        for run, scores in enumerate(self._scores(setups, networks)):
            for name, score in scores.items():
                columns[ALONG + name][run, -1] = score
        return columns

    def history(self, run: int) -> Columns:
        """A row for each generation so far."""
        columns = self._columns()
        ran = columns["stage"][run] != SKIPPED
        return {name: column[run][ran] for name, column in columns.items()}

    def champions(self, run: int) -> list[Population]:
        """The champion of each stage that has begun."""
        so_far = [] if self.is_between_stages else [self.axis.fetch(self.state.champion)]
        return take(self._champions + so_far, run)

    def _last_of(self, run: int) -> Population:
        return take(self._last_population, run)

    def _finished(self, run: int, outcome: Outcome, history: Columns) -> FinishedRun:
        condition, totals = self.runs[run][0], dict(outcome.scores)
        for number, stage in enumerate(self._stages):
            if stage.until is not None:
                totals[f"stage_{number}_generations"] = int((history["stage"] == number).sum()) - 1
        outcome = replace(outcome, scores=totals)
        along = {name: history.pop(name) for name in list(history) if name.startswith(ALONG)}
        validation = None
        if every := condition.common.validate_every:
            due = history["generation"] % every == 0
            scores = {name.removeprefix(ALONG): column for name, column in along.items()}
            places = {name: history[name] for name in ("stage", "generation")}
            validation = {name: column[due] for name, column in (places | scores).items()}
        return FinishedRun(*self._names[run], outcome, history, condition.last_length, validation)

    @cached_property
    def _last_population(self) -> Population:
        return self.axis.fetch(self.axis.compiled(_population)(self.parts[1], self.state.evolver))

    @cached_property
    def _ended(self) -> tuple[Population, Population | None]:
        """The last champion and archive, with scores that did not select them."""
        return self.axis.fetch(self.axis.compiled(end_stage)(*self.parts, self.state))

    def arrays(self) -> dict[str, np.ndarray]:
        """What a checkpoint holds, by pytree path."""
        tree = {"state": self.axis.fetch(self.state), "champions": self._champions}
        arrays = {path_name(path): leaf for path, leaf in jax.tree.leaves_with_path(tree)}
        arrays |= {f"history/{name}": column for name, column in self._columns().items()}
        return {name: array[: len(self.plans)] for name, array in arrays.items()}

    def restore(self, checkpoint: Checkpoint) -> None:
        """The file holds only arrays. Tracing the stages so far shows how they fit together."""
        arrays = checkpoint.arrays(self.axis.padded(self._names))
        self.position = checkpoint.position
        for number in range(self.position.stage + 1):
            self.state, _ = self._begin(number, lambda call, *given: call.eval_shape(*given))
            if (number, self._stages[number].generations) <= self.position:
                self._champions.append(self.state.champion)
        model = {"state": self.state, "champions": self._champions}
        tree = jax.tree.map_with_path(lambda path, _: arrays[path_name(path)], model)
        self.state = self.axis.place(tree["state"], like=self.state)
        self._champions = tree["champions"]
        history = [name for name in arrays if name.startswith("history/")]
        self._history = [{name.removeprefix("history/"): arrays[name] for name in history}]

    def _begin(self, number: int, apply: Any) -> tuple[Any, Record]:
        axis, plans = self.axis, self.plans
        if number in plans[0].built:
            names = [(*name, number) if number else name for name in self._names]
            self._keys = from_words(axis.stack([named_words(self._seed, *n)[:2] for n in names]))
            evolver = axis.stack([plan.built[number].evolver for plan in plans])
            solutions = axis.stack(with_equal_slots([plan.solutions for plan in plans]))
            evolver_state = apply(axis.compiled(first_state), self._keys, evolver, solutions)
        else:
            evolver, evolver_state = self.parts[1], self.state.evolver
        problem = axis.stack([plan.stages[number].problem for plan in plans])
        self.until = axis.stack([plan.stages[number].until for plan in plans])
        keys = axis.compiled(stage_key, shared=1)(self._keys, np.int32(number))
        self.parts: tuple[Any, Any, Any] = keys, evolver, problem
        return apply(axis.compiled(begin_stage), *self.parts, evolver_state)

    def _note(self, position: Position, record: Record) -> None:
        self.position, condition = position, self._condition
        length = self._stages[position.stage].generations
        columns = _history_columns(position, record, condition.measures.parts)
        if condition.measures.tracks_champion:
            champion = record.champion
            columns["best_so_far"] = np.array(champion.parts.get("performance", champion.fitness))
        if (stage := condition.stages[position.stage]).cycle:
            # A float, since other stages have NaN there.
            columns["task_in_cycle"] = stage.task_in(columns["generation"]).astype(np.float32)
        if (every := condition.common.validate_every) and position.generation % every == 0:
            columns |= self._validation(position, record.mean.shape[1])
        self._history.append(columns)
        if self.until is not None:
            reached = self.axis.fetch(self.state.generation)
            columns["stage"][columns["generation"] > reached[:, None]] = SKIPPED
            if reached.max() < position.generation:
                self.position = Position(position.stage, length)
        if self.position.generation == length:
            self._champions.append(self.axis.fetch(self.state.champion))

    def _columns(self) -> Columns:
        """Join the chunks of history. A part score that a stage lacks is NaN there."""

        def column(rows: Columns, name: str) -> np.ndarray:
            return rows[name] if name in rows else np.full_like(rows["mean"], np.nan)

        if len(self._history) > 1:
            names = dict.fromkeys(name for rows in self._history for name in rows)
            self._history = [{n: np.hstack([column(r, n) for r in self._history]) for n in names}]
        return self._history[0]


def _plan(condition: Condition, seed: int, replicate: int) -> RunPlan:
    with _blaming(condition, replicate):
        return RunPlan.of(condition, seed, replicate)


def _blaming(condition: Condition, replicate: int) -> AbstractContextManager[None]:
    """A user's code may fail for a later replicate, though it passed its preflight."""
    subject = f"replicate {replicate} of the condition {condition.name}"
    return blaming(subject) if condition.has_foreign_code else nullcontext()


def _population(evolver: Any, state: Any) -> Population:
    return evolver.population(state)


def _history_columns(last: Position, record: Record, parts: Sequence[str]) -> Columns:
    shape = record.mean.shape
    generations = np.arange(1 - shape[1], 1, dtype=np.int32) + last.generation
    columns: dict[str, Any] = {"stage": np.int32(last.stage), "generation": generations}
    columns |= {"best": record.best.fitness, "mean": record.mean}
    scores = dict.fromkeys(parts, np.float32("nan")) | dict(record.best.parts)
    columns |= {f"best_{part}": values for part, values in scores.items()}
    columns |= {"invalid": record.invalid, **record.evolver}
    # Copies, or each would keep its chunk's whole buffer alive.
    return {name: np.broadcast_to(column, shape).copy() for name, column in columns.items()}


@dataclass(frozen=True)
class RunsAxis:
    """A batch's leading axis. A lone run has none, since `vmap` would slow its loops."""

    width: int

    def padded(self, runs: list[Any]) -> list[Any]:
        """Repeat the last run up to the width."""
        return runs + runs[-1:] * (self.width - len(runs))

    def stack(self, trees: list[Any]) -> Any:
        """Stack on the host, since JAX would compile a program for each number of runs."""

        def stacked(*leaves: Any) -> np.ndarray:
            return np.asarray(leaves if key_type(leaves[0]) is None else without_keys(leaves))

        return self.place(jax.tree.map(stacked, *self.padded(trees)), like=trees[0])

    def place(self, rows: Any, like: Any) -> Any:
        """Move arrays to the device. `like` shows which leaves are keys."""
        placed = jax.device_put(take(rows, 0) if self.width == 1 else rows)
        return jax.tree.map(lambda model, leaf: to_key(leaf, key_type(model)), like, placed)

    def fetch(self, tree: Any) -> Any:
        """Move arrays to the host, where they always have an axis of runs."""
        return take(jax.device_get(without_keys(tree)), None if self.width == 1 else slice(None))

    def compiled(self, function: Callable[..., Any], shared: int = 0) -> Any:
        """Map a function over the runs, except for its last `shared` arguments."""
        return _compiled(function, shared, mapped=self.width > 1)


def without_keys(tree: Any) -> Any:
    """NumPy cannot hold a key, only its words."""
    return jax.tree.map(to_words, tree)


@cache
def _compiled(function: Callable[..., Any], shared: int, *, mapped: bool) -> Any:
    def over_runs(*arguments: Any) -> Any:
        axes = (0,) * (len(arguments) - shared) + (None,) * shared
        return jax.vmap(function, axes)(*arguments)

    return program(stored(over_runs if mapped else function, function, shared, mapped))


def score_champions(
    setups: Sequence[RunSetup], networks: Sequence[Genomes], width: int = 1
) -> list[dict[str, Any]]:
    """Test each run's champion. Tests of one name and shape are done in one call.

    A call is padded to `width` runs, so that no other size is compiled.
    """
    results: list[dict[str, Any]] = [{} for _ in setups]
    alike: dict[Hashable, list[tuple[int, Any]]] = {}
    for run, (setup, network) in enumerate(zip(setups, networks, strict=True)):
        for name, test in setup.tests().items():
            results[run][name] = None  # keeps the tests' order
            call = test, network
            alike.setdefault((name, structure_of(call)), []).append((run, call))
    axis = RunsAxis(width)
    for (name, _), calls in alike.items():  # type: ignore[misc]
        found = axis.fetch(axis.compiled(try_alone)(*axis.stack([call for _, call in calls])))
        for row, (run, _) in enumerate(calls):
            results[run][name] = take(found, row)
    return [setup.scores(own) for setup, own in zip(setups, results, strict=True)]


def structure_of(tree: Any) -> Hashable:
    """Pytrees with equal structures can be stacked, and share a compiled program."""
    leaves, structure = jax.tree.flatten(tree)
    types = [(getattr(leaf, "shape", ()), getattr(leaf, "dtype", type(leaf))) for leaf in leaves]
    return structure, *types


_advance_together = program(stages.advance_together)
