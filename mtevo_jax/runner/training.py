"""A batch of runs under way on this process's device, which can be saved and taken up again."""

import dataclasses
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property, partial
from typing import Any

import jax
import numpy as np

from mtevo_jax.core.draws import from_words
from mtevo_jax.core.population import Population
from mtevo_jax.core.protocols import make_room
from mtevo_jax.core.pytree import path_name, take
from mtevo_jax.core.seeds import named_words
from mtevo_jax.engine.curriculum import LONGEST_CHUNK, advance_chunk, first_state, stage_key
from mtevo_jax.engine.stage import Record, StageState, begin_stage, end_stage
from mtevo_jax.inputs.blame import blaming
from mtevo_jax.networks.graph.genomes import with_equal_slots
from mtevo_jax.results.checkpoints import Checkpoint
from mtevo_jax.results.run import ALONG, SKIPPED, START, FinishedRun, Outcome, Position
from mtevo_jax.runner.batches import Batch
from mtevo_jax.runner.plan import RunPlan
from mtevo_jax.runner.runs_axis import RunsAxis, make_calls
from mtevo_jax.study.condition import Condition
from mtevo_jax.study.course import Conclusion
from mtevo_jax.study.settings import StageSettings

CHUNK_SECONDS = 0.5

Columns = dict[str, np.ndarray]  # each by run and generation


class Training:
    def __init__(self, batch: Batch, seed: int) -> None:
        self._batch, self._seed, self._axis = batch, seed, RunsAxis(batch.width)
        self._plans = [_plan(condition, seed, replicate) for condition, replicate in batch.runs]
        self._condition = batch.runs[0][0]  # the others have stages of the same shapes and lengths
        self._stages = self._plans[0].stages
        self.position = START
        self.state: Any = None
        self._champions: list[Any] = []  # of the stages that have ended
        self._history: list[Columns] = []
        self._pace = 1

    @property
    def is_over(self) -> bool:
        return len(self._champions) == len(self._stages)

    @property
    def is_between_stages(self) -> bool:
        return self.position == START or len(self._champions) > self.position.stage

    def proceed(self) -> None:
        """Begin a stage, or do a chunk of its generations."""
        with _blaming(*self._batch.runs[0]):
            self._proceed()

    def _proceed(self) -> None:
        if self.is_between_stages:
            number = len(self._champions)
            self.state, first = self._begin(number, lambda call, *given: call(*given))
            self._note(Position(number, 0), take(self._axis.fetch(first), np.s_[:, None]))
            self._pace = 1
        else:
            count, started = self.plan_chunk(), time.perf_counter()
            call = self._axis.compiled(advance_chunk, shared=1)
            state, rows = call(*self.parts, self._until, self.state, np.int32(count))
            self.end_chunk(state, rows, count, started)

    def plan_chunk(self) -> int:
        """The most generations that the next chunk may have. The state grows to hold them."""
        self.state, room = make_room(self.parts[1], self.state)
        stage, done = self.position
        every = self._condition.common.validate_every
        left = self._stages[stage].generations - done
        return min(left, every - done % every if every else left, self._pace, room)

    def end_chunk(self, state: StageState, rows: Record, count: int, started: float) -> None:
        self.state, rows = state, take(self._axis.fetch(rows), np.s_[:, :count])
        self._note(Position(self.position.stage, self.position.generation + count), rows)
        fitting = count * CHUNK_SECONDS / (time.perf_counter() - started)
        self._pace = int(np.clip(fitting, 1, LONGEST_CHUNK))

    def conclude(self, first: int) -> list[FinishedRun]:
        """The runs from that one on, as many as take a moment."""
        runs = range(first, min(first + self._concluding_width, len(self._plans)))
        with _blaming(*self._batch.runs[first]):
            if hasattr(self._plans[first].evolvers[-1], "archived"):
                self._champions[-1] = self._ended[0]
            histories = [self.history(run) for run in runs]
            conclusions = [
                self._plans[run].conclude(
                    self.champions(run),
                    history,
                    partial(self._last_of, run),
                    partial(self._archive_of, run),
                )
                for run, history in zip(runs, histories, strict=True)
            ]
            return list(map(self._finished, runs, self._outcomes(conclusions), histories))

    @cached_property
    def _concluding_width(self) -> int:
        slowest = max(condition.concluding_cost() for condition in self._batch.conditions)
        return int(np.clip(CHUNK_SECONDS / slowest, 1, self._batch.width))

    def _outcomes(self, conclusions: list[Conclusion]) -> Iterator[Outcome]:
        width = self._concluding_width
        for first in range(0, len(conclusions), width):
            some = conclusions[first : first + width]
            calls = [call for conclusion in some for call in conclusion.calls.values()]
            results = iter(make_calls(calls, len(some), width))
            yield from (one.outcome({name: next(results) for name in one.calls}) for one in some)

    def _validation(self, position: Position, rows: int) -> Columns:
        """Columns of that many rows, with the champions' scores in the last."""
        champions = self._axis.fetch(self.state.champion)
        asked = [
            plan.validate(take(champions, run), position) for run, plan in enumerate(self._plans)
        ]
        columns: Columns = {}
        for run, outcome in enumerate(self._outcomes(asked)):
            for name, score in outcome.scores.items():
                if ALONG + name not in columns:
                    columns[ALONG + name] = np.full((self._axis.width, rows), np.nan)
                columns[ALONG + name][run, -1] = score
        return columns

    def history(self, run: int) -> Columns:
        """A row for each generation so far."""
        columns = self._columns()
        ran = columns["stage"][run] != SKIPPED
        return {name: column[run][ran] for name, column in columns.items()}

    def champions(self, run: int) -> list[Population]:
        """Of each stage that has begun."""
        so_far = [] if self.is_between_stages else [self._axis.fetch(self.state.champion)]
        return take(self._champions + so_far, run)

    def _last_of(self, run: int) -> Population:
        return take(self._last_population, run)

    def _archive_of(self, run: int) -> Population | None:
        return take(self._ended[1], run)

    def _finished(self, run: int, outcome: Outcome, history: Columns) -> FinishedRun:
        condition, replicate = self._batch.runs[run]
        lengths = {
            f"stage_{number}_generations": int((history["stage"] == number).sum()) - 1
            for number, stage in enumerate(self._stages)
            if stage.until is not None
        }
        outcome = dataclasses.replace(outcome, scores=outcome.scores | lengths)
        along = {name: history.pop(name) for name in list(history) if name.startswith(ALONG)}
        validation = None
        if every := condition.common.validate_every:
            due = history["generation"] % every == 0
            scores = {name.removeprefix(ALONG): column for name, column in along.items()}
            places = {name: history[name] for name in ("stage", "generation")}
            validation = {name: column[due] for name, column in (places | scores).items()}
        return FinishedRun(
            condition.name, replicate, outcome, history, condition.last_length, validation
        )

    @cached_property
    def _last_population(self) -> Population:
        return self._axis.fetch(self._axis.compiled(_population)(self.parts[1], self.state.evolver))

    @cached_property
    def _ended(self) -> tuple[Population, Population | None]:
        """The last champion and archive, with scores that did not select them."""
        return self._axis.fetch(self._axis.compiled(end_stage)(*self.parts, self.state))

    def arrays(self) -> list[dict[str, np.ndarray]]:
        """What a checkpoint holds, as its one part."""
        tree = _stored(self._axis.fetch(self.state), self._champions)
        arrays = {path_name(path): leaf for path, leaf in jax.tree.leaves_with_path(tree)}
        arrays |= {f"history/{name}": column for name, column in self._columns().items()}
        return [{name: array[: len(self._plans)] for name, array in arrays.items()}]

    def restore(self, checkpoint: Checkpoint) -> None:
        """The file holds only arrays. Tracing the stages so far shows how they fit together."""
        arrays, self.position = (
            checkpoint.arrays(self._filled(self._batch.names)),
            checkpoint.position,
        )
        for number in range(self.position.stage + 1):
            self.state, _ = self._begin(number, lambda call, *given: call.eval_shape(*given))
            if (number, self._stages[number].generations) <= self.position:
                self._champions.append(self.state.champion)
        tree = jax.tree.map_with_path(
            lambda path, _: arrays[path_name(path)], _stored(self.state, self._champions)
        )
        self.state = self._axis.place(tree["state"], like=self.state)
        self._champions = tree["champions"]
        prefix = "history/"
        self._history = [
            {n.removeprefix(prefix): a for n, a in arrays.items() if n.startswith(prefix)}
        ]

    def _begin(self, number: int, apply: Any) -> tuple[Any, Record]:
        axis, plans = self._axis, self._filled(self._plans)
        if number in plans[0].breeders:
            names = [
                (*name, number) if number else name for name in self._filled(self._batch.names)
            ]
            self._keys = from_words(axis.stack([named_words(self._seed, *n)[:2] for n in names]))
            evolver = axis.stack([plan.breeders[number].evolver for plan in plans])
            seeds = axis.stack(with_equal_slots([plan.seeds for plan in plans]))
            evolver_state = apply(axis.compiled(first_state), self._keys, evolver, seeds)
        else:
            evolver, evolver_state = self.parts[1], self.state.evolver
        problem = axis.stack([plan.stages[number].problem for plan in plans])
        self._until = axis.stack([plan.stages[number].until for plan in plans])
        keys = axis.compiled(stage_key, shared=1)(self._keys, np.int32(number))
        self.parts: tuple[Any, Any, Any] = keys, evolver, problem
        return apply(axis.compiled(begin_stage), *self.parts, evolver_state)

    def _filled(self, runs: list[Any]) -> list[Any]:
        return runs + runs[-1:] * (self._axis.width - len(runs))

    def _note(self, position: Position, record: Record) -> None:
        self.position = position
        condition = self._condition
        columns = _history_columns(position, record, condition.parts)
        if condition.world.tracks_champion:
            champion = record.champion
            columns["best_so_far"] = np.array(champion.parts.get("performance", champion.fitness))
        columns |= _turns(condition.stages[position.stage], columns["generation"])
        if (every := condition.common.validate_every) and position.generation % every == 0:
            columns |= self._validation(position, record.mean.shape[1])
        self._history.append(columns)
        if self._until is not None:
            reached = self._axis.fetch(self.state.generation)
            columns["stage"][columns["generation"] > reached[:, None]] = SKIPPED
            if reached.max() < position.generation:
                self.position = Position(position.stage, self._stages[position.stage].generations)
        if self.position.generation == self._stages[position.stage].generations:
            self._champions.append(self._axis.fetch(self.state.champion))

    def _columns(self) -> Columns:
        """A part score that only some stages have is NaN in the others."""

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


def _stored(state: Any, champions: list[Any]) -> dict[str, Any]:
    return {"state": state, "champions": champions}


def _population(evolver: Any, state: Any) -> Population:
    return evolver.population(state)


def _history_columns(last: Position, record: Record, parts: Sequence[str]) -> Columns:
    shape = record.mean.shape
    columns: dict[str, Any] = {
        "stage": np.int32(last.stage),
        "generation": np.arange(1 - shape[1], 1, dtype=np.int32) + last.generation,
        "best": record.best.fitness,
        "mean": record.mean,
        **{f"best_{part}": np.float32("nan") for part in parts},
        **{f"best_{part}": values for part, values in record.best.parts.items()},
        "invalid": record.invalid,
        **record.evolver,
    }
    # Copies, or each would keep its chunk's whole buffer alive.
    return {name: np.broadcast_to(column, shape).copy() for name, column in columns.items()}


def _turns(stage: StageSettings, generations: np.ndarray) -> Columns:
    """Which of a cycle's tasks each generation had. A float, since other stages have none."""
    if stage.every is None:
        return {}
    turns = stage.switches_by(generations) % len(stage.tasks)
    return {"task_in_cycle": turns.astype(np.float32)}
