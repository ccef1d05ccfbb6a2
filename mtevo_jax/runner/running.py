"""Run a study into a results folder, with less at a time if memory runs out."""

import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from typing import Any

from mtevo_jax.core.formatting import counted
from mtevo_jax.results.checkpoints import Saved
from mtevo_jax.results.files import write_whole
from mtevo_jax.results.folder import RUN_FOLDERS, STOPPED_AT, ResultsFolder, Row, stopped_runs
from mtevo_jax.results.manifest import Manifest, current_versions
from mtevo_jax.runner import batches
from mtevo_jax.runner.batches import Batch, JobResult, Runs, TrainingJob, UnfitCheckpoint
from mtevo_jax.runner.devices import DeviceRefused, WorkError
from mtevo_jax.runner.preflight import Preflight
from mtevo_jax.runner.progress import Callback, ProgressDisplay
from mtevo_jax.runner.resuming import FolderProgress, combine
from mtevo_jax.runner.workers import Backend, Dispatch, OutOfMemory, WorkerKilled
from mtevo_jax.study.study import Study


def run_study(
    preflight: Preflight,
    folder: ResultsFolder,
    second_phase: bool,
    keep_states: bool,
    callback: Callback | None = None,
) -> list[Row]:
    """Do the runs that the folder lacks. Returns the rows of all that the study asks for."""
    study = preflight.study
    watcher = ProgressDisplay(study, preflight.backend.device.description, callback)

    def run_phase(phase: Study, chosen: dict[str, int]) -> list[Row]:
        while True:
            attempt = _Phase(phase, chosen, folder, preflight, watcher, keep_states)
            try:
                return attempt.run()
            except (DeviceRefused, OutOfMemory, WorkerKilled) as error:
                watcher.say(_lighten(preflight.backend, attempt, error))

    # Faults show before anything is made, even the lock.
    folder.check_writable(RUN_FOLDERS)
    if combine(study, folder) is study:
        preflight.shapes(study.conditions)
    preflight.programs(study.conditions)
    with folder.locked(), watcher:
        rows = run_phase(study, {})
        if second_phase and study.placeholders():
            # Once made, the choice stands, even if more replicates would change the ranking.
            chosen = Manifest.load(folder.manifest_path).chosen or study.choose(rows)
            if later := study.later_conditions(list(chosen)):
                rows += run_phase(study.model_copy(update={"conditions": later}), chosen)
    return rows


def _lighten(backend: Backend, failed: "_Phase", error: WorkError) -> str:
    """Halve the load for the next attempt and say so, or raise the error if it is the least."""
    backend.start(0)
    # A cluster's workers each have memory of their own, so fewer would not help.
    workers = failed.workers if backend.shares_memory else 1
    if isinstance(error, DeviceRefused):
        if workers <= backend.device.count:
            raise error
        backend.max_workers = backend.device.count
        return "A GPU refused a second worker; continuing with one on each."
    # Even the least load is tried once more, since the cause may have passed.
    if backend.max_batch and failed.widest <= 1 and workers <= 1:
        if isinstance(error, OutOfMemory):
            raise WorkError("one run does not fit in the device's free memory. Free some.")
        raise error
    backend.max_batch = max(failed.widest // 2, 1)
    trying = f"batches of {counted(backend.max_batch, 'run')}"
    if backend.shares_memory and (isinstance(error, WorkerKilled) or failed.widest == 1):
        backend.max_workers = max(workers // 2, 1)
        trying += f" on {counted(backend.max_workers, 'worker')}"
    cause = "A worker was killed, perhaps for" if isinstance(error, WorkerKilled) else "Out of"
    return f"{cause} memory; trying {trying}."


def batch_missing(
    missing: Mapping[Saved | None, Sequence[Runs]], preflight: Preflight
) -> Iterator[tuple[Saved | None, list[list[Batch]]]]:
    """Batch the runs that are left. Those under way stay with the runs they were saved with."""
    backend = preflight.backend
    conditions = {c.name: c for every in missing.values() for c, _ in every}
    shapes = preflight.shapes(list(conditions.values()))
    for saved, runs in missing.items():
        is_gpu = backend.device.platform == "gpu" and backend.shares_memory
        devices = min(backend.workers(), backend.device.count) if is_gpu else backend.workers()
        yield saved, batches.make_batches(runs, shapes, backend, 1 if saved else devices)


class _Phase:
    """One attempt at the runs of a study's first or second phase."""

    def __init__(
        self,
        study: Study,
        chosen: dict[str, int],
        folder: ResultsFolder,
        preflight: Preflight,
        watcher: ProgressDisplay,
        keep_states: bool,
    ) -> None:
        backend = preflight.backend
        self._study, self._folder, self._backend, self._watcher = study, folder, backend, watcher
        whole = combine(study, folder)
        programs = preflight.check_code(study, folder)
        self._keeps_states, held = keep_states, FolderProgress(study, whole, folder)
        missing = held.missing()
        self._queue = deque(
            job
            for saved, groups in batch_missing(missing, preflight)
            for job in batches.first_jobs(groups, saved, study, backend.workers(), keep_states)
        )
        self.widest = max((job.batch.width for job in self._queue), default=0)
        self._largest = max((job.batch.bytes for job in self._queue), default=0)
        self.workers = min(backend.workers(self._largest), len(self._queue))
        self._rows, self._stopped = held.rows, held.stopped
        self._checkpoints, self._states = held.checkpoints, held.states
        self._table_is_stale, self._table_due = bool(self._rows), 0.0

        manifest = folder.manifest() or Manifest(
            study={}, versions=current_versions(), device=backend.device.description
        )
        manifest.chosen = manifest.chosen or chosen
        parts = (part for c in study.conditions for part in (c.world, c.evolver.breeding))
        libraries = current_versions(*sorted({name for part in parts for name in part.libraries}))
        manifest.versions = libraries | manifest.versions
        manifest.programs = manifest.programs | programs
        # Until a longer run is finished, the folder stays that of the shorter study.
        self._extended, self._longer_manifest = held.extended, None
        if held.extended:
            first = {name: n for name, n in manifest.lengths.items() if name in held.extended}
            self._longer_manifest = manifest.with_study(whole)
            self._longer_manifest.first_lengths = first | manifest.first_lengths
            whole = combine(study, folder, extended=False)
        self._marked = stopped_runs(folder, manifest)
        write_whole(folder.manifest_path, manifest.with_study(whole).to_json())

        for path in self._checkpoints.damaged:
            watcher.say(f"{path} is damaged. Its runs resume from their last good checkpoint.")
        self._checkpoints.tidy()
        for note in held.notes(missing):
            watcher.say(note)

    def run(self) -> list[Row]:
        study, queue = self._study, self._queue
        asked = [(c.name, n) for c in study.conditions for n in range(study.replicates)]
        self._watcher.begin(queue, len(asked), self.workers)
        try:
            if queue:
                self._backend.start(self.workers)
                self._work(Dispatch(self._backend, queue, TrainingJob.task, self._largest))
        except BaseException:
            with suppress(OSError):  # the first cause is the one to tell
                self._write_table()
            raise
        self._write_table()
        self._checkpoints.tidy()
        self._states.tidy(self._keeps_states)
        return [self._rows[run] for run in asked]

    def _work(self, dispatch: Dispatch[TrainingJob]) -> None:
        for ended in dispatch.ended():
            if ended is not None:
                self._take_back(*ended, dispatch.fill)
            # Rewriting the table after every run would cost the square of their number.
            if self._table_is_stale and (now := time.monotonic()) >= self._table_due:
                self._write_table()
                self._table_due = now + 50 * (time.monotonic() - now)

    def _take_back(self, job: TrainingJob, future: Future[JobResult], refill: Any) -> None:
        """Queue whatever is left of a job's batch, and store its result."""
        try:
            with self._backend.explained():
                result = future.result()
        except UnfitCheckpoint:
            name, number = job.batch.names[0]
            self._watcher.say(f"The checkpoint of {name} {number} does not fit. It starts again.")
            self._queue.appendleft(replace(job, saved=None, checkpoint=None, token=""))
            return
        if rest := job.after(result):
            self._queue.appendleft(rest)
        refill()  # so that the worker does not wait for the disk
        self._store(result)
        self._watcher.advance(job.work - (rest.work if rest else 0), result)

    def _store(self, result: JobResult) -> None:
        if result.checkpoint:
            self._checkpoints.save(result.checkpoint)
        if result.last_state:
            self._states.save(result.last_state)
        finished = [(run.condition, run.replicate) for run in result.finished]
        if any(name in self._extended for name, _ in finished):
            self._adopt_the_longer_study()
        self._folder.drop_analyses(run for run in finished if run in self._stopped)
        made_with = result.versions | {"device": self._backend.device.description}
        rows = self._folder.add(result.finished, made_with)
        self._rows |= rows
        self._table_is_stale |= bool(rows)
        for run in rows:
            self._checkpoints.release(run)
            self._marked.pop(run, None)

    def _adopt_the_longer_study(self) -> None:
        """The table goes first, since its marks tell a reader which rows may be out of date."""
        if self._longer_manifest:
            self._marked, self._table_is_stale = self._stopped | self._marked, bool(self._rows)
            self._write_table()
            write_whole(self._folder.manifest_path, self._longer_manifest.to_json())
            self._longer_manifest = None

    def _write_table(self) -> None:
        if self._table_is_stale:
            marks = {run: {STOPPED_AT: length} for run, length in self._marked.items()}
            self._folder.write_table([row | marks.get(run, {}) for run, row in self._rows.items()])
            self._table_is_stale = False
