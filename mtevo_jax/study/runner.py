"""Run a study into a results folder."""

import time
from collections.abc import Callable
from functools import partial
from typing import Protocol

from mtevo_jax.results.folder import ResultsFolder, Row
from mtevo_jax.results.manifest import Manifest, current_versions
from mtevo_jax.results.run import FinishedRun
from mtevo_jax.results.writing import write_whole
from mtevo_jax.study.batches import Batch, make_batches
from mtevo_jax.study.continuation import combine
from mtevo_jax.study.devices import Device
from mtevo_jax.study.settings import Study
from mtevo_jax.study.workers import Workers


class Watcher(Protocol):
    def begin(self, *, runs: int, skipped: int, cost: float, workers: int) -> None: ...
    def work_done(self, cost: float) -> None: ...
    def run_done(self) -> None: ...


def run_study(
    study: Study,
    folder: ResultsFolder,
    device: Device,
    workers: int | None,
    watcher: Watcher,
    *,
    second_phase: bool = True,
) -> list[Row]:
    """Do the runs that the folder lacks, and give the rows of all that the study asks for."""
    combine(study, folder)  # refuse before anything is made, even the lock
    with folder.locked():
        manifest = folder.manifest() or Manifest(
            study={}, versions=current_versions(), device=device.description
        )
        rows = _run_phase(study, manifest, folder, device, workers, watcher)
        if second_phase:
            # Once made, the choice stands, even if more replicates would change the ranking.
            manifest.chosen = manifest.chosen or study.choose(rows)
            if later := study.later_conditions(list(manifest.chosen)):
                second = study.model_copy(update={"conditions": later})
                rows += _run_phase(second, manifest, folder, device, workers, watcher)
    return rows


def _run_phase(
    study: Study,
    manifest: Manifest,
    folder: ResultsFolder,
    device: Device,
    workers: int | None,
    watcher: Watcher,
) -> list[Row]:
    whole = combine(study, folder)
    manifest.study = whole.model_dump()
    write_whole(folder.manifest_path, manifest.to_json())
    planned = ((c.name, n) for c in whole.conditions for n in range(whole.replicates))
    rows = {run: row for run in planned if (row := folder.finished_row(*run))}

    asked = [(c, n) for c in study.conditions for n in range(study.replicates)]
    missing = [(c, n) for c, n in asked if (c.name, n) not in rows]
    batches = make_batches(missing, device)
    count = min(device.workers(workers), len(batches))
    cost = sum(batch.cost() for batch in batches)
    watcher.begin(runs=len(missing), skipped=len(asked) - len(missing), cost=cost, workers=count)

    made_with, table_due = current_versions() | {"device": device.description}, 0.0
    jobs = (partial(_train, batch, study.seed) for batch in batches)
    try:
        if batches:
            with Workers(count, device.worker_environment()) as pool:
                for finished in pool.results(jobs, watcher.work_done):
                    for run in finished:
                        rows[run.condition, run.replicate] = folder.add(run, made_with)
                        watcher.run_done()
                    # Rewriting the table after every run would cost the square of their number.
                    if (now := time.monotonic()) >= table_due:
                        folder.write_table(list(rows.values()))
                        table_due = now + 50 * (time.monotonic() - now)
    finally:
        if rows:
            folder.write_table(list(rows.values()))
    return [rows[condition.name, replicate] for condition, replicate in asked]


def _train(batch: Batch, seed: int, report: Callable[[float], None]) -> list[FinishedRun]:
    from mtevo_jax.study.training import train  # only workers need JAX

    return train(batch, seed, report)
