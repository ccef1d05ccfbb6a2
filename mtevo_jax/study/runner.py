"""Run a study into a results folder."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Protocol

from mtevo_jax.results.folder import ResultsFolder, Row
from mtevo_jax.results.manifest import Manifest, current_versions
from mtevo_jax.results.run import FinishedRun
from mtevo_jax.results.writing import write_whole
from mtevo_jax.study.continuation import combine
from mtevo_jax.study.devices import Device
from mtevo_jax.study.settings import Condition, Study
from mtevo_jax.study.workers import Job, Workers


class Watcher(Protocol):
    def begin(self, *, runs: int, skipped: int, cost: float, workers: int) -> None: ...
    def work_done(self, cost: float) -> None: ...
    def run_done(self) -> None: ...


def run_study(
    study: Study, folder: ResultsFolder, device: Device, workers: int | None, watcher: Watcher
) -> list[Row]:
    """Do the runs that the folder lacks, and give the rows of all that the study asks for."""
    combine(study, folder)  # refuse before anything is made, even the lock
    with folder.locked():
        rows = _open(study, folder, device)
        missing = {
            condition.name: [n for n in range(study.replicates) if (condition.name, n) not in rows]
            for condition in study.conditions
        }
        jobs = _jobs(study, missing, device)
        runs = sum(map(len, missing.values()))
        count = min(device.workers(workers), len(jobs))
        watcher.begin(
            runs=runs,
            skipped=len(study.conditions) * study.replicates - runs,
            cost=sum(c.cost() * len(missing[c.name]) for c in study.conditions),
            workers=count,
        )
        try:
            if jobs:
                with Workers(count, device.worker_environment()) as pool:
                    _collect(pool, jobs, folder, rows, device, watcher)
        finally:
            if rows:
                folder.write_table(list(rows.values()))
    return [rows[c.name, n] for c in study.conditions for n in range(study.replicates)]


def _open(study: Study, folder: ResultsFolder, device: Device) -> dict[tuple[str, int], Row]:
    """Enter the study in the manifest, and find the finished runs."""
    whole = combine(study, folder)
    manifest = folder.manifest() or Manifest(
        study={}, versions=current_versions(), device=device.description
    )
    manifest.study = whole.model_dump()
    write_whole(folder.manifest_path, manifest.to_json())
    runs = ((c.name, n) for c in whole.conditions for n in range(whole.replicates))
    return {run: row for run in runs if (row := folder.finished_row(*run))}


def _jobs(study: Study, missing: dict[str, list[int]], device: Device) -> list[Job]:
    jobs: list[Job] = []
    # Longest first, so that no worker is left with a long run at the end.
    for condition in sorted(study.conditions, key=lambda condition: -condition.cost()):
        replicates, size = missing[condition.name], device.batch_size(condition.bytes_per_run())
        for first in range(0, len(replicates), size):
            jobs.append(partial(_train, condition, study.seed, replicates[first : first + size]))
    return jobs


def _collect(
    pool: Workers,
    jobs: list[Job],
    folder: ResultsFolder,
    rows: dict[tuple[str, int], Row],
    device: Device,
    watcher: Watcher,
) -> None:
    made_with = current_versions() | {"device": device.description}
    table_due = 0.0
    for batch in pool.results(jobs, watcher.work_done):
        for run in batch:
            rows[run.condition, run.replicate] = folder.add(run, made_with)
            watcher.run_done()
        # Rewriting the table after every run would cost the square of their number.
        if (now := time.monotonic()) >= table_due:
            folder.write_table(list(rows.values()))
            table_due = now + 50 * (time.monotonic() - now)


def _train(
    condition: Condition, seed: int, replicates: Sequence[int], report: Callable[[float], None]
) -> list[FinishedRun]:
    from mtevo_jax.study.training import train  # only workers need JAX

    return train(condition, seed, replicates, report)
