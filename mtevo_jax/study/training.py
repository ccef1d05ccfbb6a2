"""Run a batch of replicates on this process's device, a chunk of generations at a time."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import jax
import numpy as np

from mtevo_jax.core.compilation import program
from mtevo_jax.core.draws import named_key
from mtevo_jax.core.pytree import take
from mtevo_jax.engine.curriculum import init_key, stage_key
from mtevo_jax.engine.record import Record
from mtevo_jax.engine.stage import advance, begin_stage
from mtevo_jax.results.run import FinishedRun
from mtevo_jax.study.settings import Condition

LONGEST_CHUNK = 1000  # generations
CHUNK_SECONDS = 0.5  # between reports of progress


def train(
    condition: Condition, seed: int, replicates: Sequence[int], report: Callable[[float], None]
) -> list[FinishedRun]:
    """`report` is told the cost of each piece of work as it is done."""
    plans = [condition.plan(seed, replicate) for replicate in replicates]
    batch = _Batch(len(plans))
    keys = batch.stack([named_key(seed, condition.name, replicate) for replicate in replicates])
    evolver = batch.stack([plan.evolver for plan in plans])
    evolver_state = batch.compiled(_init)(keys, evolver)

    champions, histories = [], []
    for number, settings in enumerate(condition.stages):
        if number in plans[0].restarts:
            keys = batch.stack([named_key(seed, condition.name, n, number) for n in replicates])
            evolver = batch.stack([plan.restarts[number] for plan in plans])
            evolver_state = batch.compiled(_init)(keys, evolver)
        problem = batch.stack([plan.stages[number].problem for plan in plans])
        parts = batch.compiled(stage_key, shared=1)(keys, np.int32(number)), evolver, problem
        cost = condition.generation_cost(settings) * len(plans)
        state, first = batch.compiled(begin_stage)(*parts, evolver_state)
        chunks = [take(batch.fetch(first), np.s_[:, None])]
        report(cost)

        left, pace = settings.generations, 1
        while left:
            count, started = min(left, pace), time.perf_counter()
            state, rows = batch.compiled(_advance, shared=1)(*parts, state, np.int32(count))
            chunks.append(take(batch.fetch(rows), np.s_[:, :count]))
            fitting = count * CHUNK_SECONDS / (time.perf_counter() - started)
            left, pace = left - count, int(np.clip(fitting, 1, LONGEST_CHUNK))
            report(count * cost)

        evolver_state = state.evolver
        champions.append(batch.fetch(state.champion))
        histories.append(jax.tree.map(lambda *rows: np.concatenate(rows, axis=1), *chunks))

    return [
        FinishedRun(
            condition.name,
            replicate,
            plan.conclude(take(champions, run)),
            _history_columns(take(histories, run), condition.parts),
        )
        for run, (replicate, plan) in enumerate(zip(replicates, plans, strict=True))
    ]


@dataclass(frozen=True)
class _Batch:
    """Several runs are mapped. A lone one is not: `vmap` would slow its gathers and loops."""

    runs: int

    def stack(self, trees: list[Any]) -> Any:
        if self.runs == 1:
            return jax.device_put(trees[0])
        return jax.tree.map(lambda *leaves: jax.numpy.stack(leaves), *trees)

    def fetch(self, tree: Any) -> Any:
        """On the host, and always with an axis of runs."""
        return take(jax.device_get(tree), None if self.runs == 1 else slice(None))

    def compiled(self, function: Callable[..., Any], shared: int = 0) -> Any:
        """The last `shared` arguments are the same for every run."""
        return _compiled(function, shared, mapped=self.runs > 1)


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
        }

    tables = [columns(number, record) for number, record in enumerate(stages)]
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
