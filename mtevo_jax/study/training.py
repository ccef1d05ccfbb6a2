"""Run a batch of runs on this process's device, a chunk of generations at a time."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import jax
import numpy as np

from mtevo_jax.core.compilation import program
from mtevo_jax.core.draws import named_key
from mtevo_jax.core.protocols import make_room
from mtevo_jax.core.pytree import take
from mtevo_jax.engine.curriculum import init_key, stage_key
from mtevo_jax.engine.record import Record
from mtevo_jax.engine.stage import advance, begin_stage
from mtevo_jax.results.run import FinishedRun
from mtevo_jax.study.batches import Batch

LONGEST_CHUNK = 1000  # generations
CHUNK_SECONDS = 0.5  # between reports of progress


def train(batch: Batch, seed: int, report: Callable[[float], None]) -> list[FinishedRun]:
    """`report` is told the cost of each piece of work as it is done."""
    runs = [*batch.runs, *[batch.runs[-1]] * (batch.width - len(batch.runs))]
    plans, axis = [condition.plan(seed, n) for condition, n in runs], _RunsAxis(batch.width)

    def start(evolvers: list[Any], *more_names: int) -> tuple[Any, Any, Any]:
        keys = axis.stack([named_key(seed, c.name, n, *more_names) for c, n in runs])
        evolver = axis.stack(evolvers)
        return keys, evolver, axis.compiled(_init)(keys, evolver)

    keys, evolver, evolver_state = start([plan.evolver for plan in plans])
    champions, histories = [], []
    for number, stage in enumerate(plans[0].stages):
        if number in plans[0].restarts:
            keys, evolver, evolver_state = start([plan.restarts[number] for plan in plans], number)
        problem = axis.stack([plan.stages[number].problem for plan in plans])
        parts = axis.compiled(stage_key, shared=1)(keys, np.int32(number)), evolver, problem
        cost = sum(c.generation_cost(c.stages[number]) for c, _ in batch.runs)
        state, first = axis.compiled(begin_stage)(*parts, evolver_state)
        chunks = [take(axis.fetch(first), np.s_[:, None])]
        report(cost)

        left, pace = stage.generations, 1
        while left:
            state, room = make_room(evolver, state)
            count, started = min(left, pace, room), time.perf_counter()
            state, rows = axis.compiled(_advance, shared=1)(*parts, state, np.int32(count))
            chunks.append(jax.tree.map(np.copy, take(axis.fetch(rows), np.s_[:, :count])))
            fitting = count * CHUNK_SECONDS / (time.perf_counter() - started)
            left, pace = left - count, int(np.clip(fitting, 1, LONGEST_CHUNK))
            report(count * cost)

        evolver_state = state.evolver
        champions.append(axis.fetch(state.champion))
        histories.append(jax.tree.map(lambda *rows: np.concatenate(rows, axis=1), *chunks))

    finished = []
    for run, (condition, replicate) in enumerate(batch.runs):
        history = _history_columns(take(histories, run), condition.parts)
        outcome = plans[run].conclude(take(champions, run), history)
        finished.append(FinishedRun(condition.name, replicate, outcome, history))
    return finished


@dataclass(frozen=True)
class _RunsAxis:
    """Several runs are mapped. A lone one is not: `vmap` would slow its gathers and loops."""

    runs: int

    def stack(self, trees: list[Any]) -> Any:
        if self.runs == 1:
            return jax.device_put(trees[0])
        return jax.device_put(jax.tree.map(_stacked, *trees))

    def fetch(self, tree: Any) -> Any:
        """On the host, and always with an axis of runs."""
        return take(jax.device_get(tree), None if self.runs == 1 else slice(None))

    def compiled(self, function: Callable[..., Any], shared: int = 0) -> Any:
        """The last `shared` arguments are the same for every run."""
        return _compiled(function, shared, mapped=self.runs > 1)


def _stacked(*leaves: Any) -> Any:
    """On the host, since JAX would compile a program for each number of runs."""
    if isinstance(leaves[0], jax.Array) and jax.numpy.issubdtype(
        leaves[0].dtype, jax.dtypes.prng_key
    ):
        words = np.stack([jax.random.key_data(leaf) for leaf in leaves])
        return jax.random.wrap_key_data(jax.device_put(words), impl=jax.random.key_impl(leaves[0]))
    return np.stack(leaves)


@cache
def _compiled(function: Callable[..., Any], shared: int, *, mapped: bool) -> Any:
    def over_runs(*arguments: Any) -> Any:
        axes = (0,) * (len(arguments) - shared) + (None,) * shared
        return jax.vmap(function, axes)(*arguments)

    return program(over_runs if mapped else function)


def _init(key: jax.Array, evolver: Any) -> Any:
    return evolver.init(init_key(key))


def _advance(*arguments: Any) -> Any:
    key, evolver, problem, state, generations = arguments
    return advance(key, evolver, problem, state, generations, LONGEST_CHUNK)


def _history_columns(stages: list[Record], parts: Sequence[str]) -> dict[str, np.ndarray]:
    def columns(number: int, record: Record) -> dict[str, Any]:
        rows = len(record.mean)
        absent = np.full(rows, np.nan, np.float32)
        return {
            "stage": np.full(rows, number, np.int32),
            "generation": np.arange(rows, dtype=np.int32),
            "best": record.best.fitness,
            "mean": record.mean,
            **{f"best_{part}": record.best.parts.get(part, absent) for part in parts},
            "invalid": record.invalid,
            **record.evolver,
        }

    tables = [columns(number, record) for number, record in enumerate(stages)]
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
