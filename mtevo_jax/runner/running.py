"""Run a study into a results folder, with less at a time if memory runs out."""

import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace

from mtevo_jax.core.formatting import counted
from mtevo_jax.results.archives import write_runs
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

Jobs = Dispatch[TrainingJob]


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
            attempt = _Phase(phase, folder, preflight, watcher)
            try:
                return attempt.run(chosen, keep_states)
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
        self, study: Study, folder: ResultsFolder, preflight: Preflight, watcher: ProgressDisplay
    ) -> None:
        """Find the runs that are left, and batch them. Nothing is written yet."""
        self._study, self._folder, self._watcher = study, folder, watcher
        self._backend, self._whole = preflight.backend, combine(study, folder)
        self._programs = preflight.check_code(study, folder)
        self._held = FolderProgress(study, self._whole, folder)
        self._missing, self._queue = self._held.missing(), deque[TrainingJob]()
        self._groups = list(batch_missing(self._missing, preflight))
        self._table_is_stale, self.widest, self.workers = bool(self._held.rows), 0, 0

    def run(self, chosen: dict[str, int], keep_states: bool) -> list[Row]:
        """`chosen` has the conditions that a second phase follows up, and their ranks."""
        study, queue, held, backend = self._study, self._queue, self._held, self._backend
        for saved, groups in self._groups:
            queue += batches.first_jobs(groups, saved, study, backend.workers(), keep_states)
        self.widest = max((job.batch.width for job in queue), default=0)
        largest = max((job.batch.bytes for job in queue), default=0)
        self.workers = min(backend.workers(largest), len(queue))

        self._write_manifest(chosen)
        for path in held.checkpoints.damaged:
            self._watcher.say(f"{path} is damaged. Its runs resume from the last good checkpoint.")
        held.checkpoints.tidy()
        for note in held.notes(self._missing):
            self._watcher.say(note)
        asked = [(c.name, n) for c in study.conditions for n in range(study.replicates)]
        self._watcher.begin(queue, len(asked), self.workers)
        try:
            if queue:
                backend.start(self.workers)
                self._work(Dispatch(backend, queue, TrainingJob.task, largest))
        except BaseException:
            with suppress(OSError):  # the first cause is the one to tell
                self._write_table()
            raise
        self._write_table()
        held.checkpoints.tidy()
        held.states.tidy(keep_states)
        return [held.rows[run] for run in asked]

    def _write_manifest(self, chosen: dict[str, int]) -> None:
        study, folder, whole, extended = self._study, self._folder, self._whole, self._held.extended
        device = self._backend.device.description
        manifest = folder.manifest() or Manifest(study={}, versions={}, device=device)
        manifest.chosen = manifest.chosen or chosen
        parts = (part for c in study.conditions for part in (c.world, c.evolver.breeding))
        libraries = current_versions(*sorted({name for part in parts for name in part.libraries}))
        manifest.versions = libraries | manifest.versions
        manifest.programs = manifest.programs | self._programs
        # Until a longer run is finished, the folder stays that of the shorter study.
        self._longer_manifest = manifest.with_study(whole) if extended else None
        if self._longer_manifest:
            first = {name: n for name, n in manifest.lengths.items() if name in extended}
            self._longer_manifest.first_lengths = first | manifest.first_lengths
            whole = combine(study, folder, extended=False)
        self._marked = stopped_runs(folder, manifest)
        write_whole(folder.manifest_path, manifest.with_study(whole).to_json())

    def _work(self, dispatch: Jobs) -> None:
        table_due = 0.0
        for ended in dispatch.ended():
            if ended is not None:
                self._take_back(*ended, dispatch)
            # Rewriting the table after every run would cost the square of their number.
            if self._table_is_stale and (now := time.monotonic()) >= table_due:
                self._write_table()
                table_due = now + 50 * (time.monotonic() - now)

    def _take_back(self, job: TrainingJob, future: Future[JobResult], dispatch: Jobs) -> None:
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
        dispatch.fill()  # so that the worker does not wait for the disk
        self._store(result)
        self._watcher.advance(job.work - (rest.work if rest else 0), result)

    def _store(self, result: JobResult) -> None:
        held, finished = self._held, [(run.condition, run.replicate) for run in result.finished]
        if result.checkpoint:
            held.checkpoints.save(result.checkpoint)
        if result.last_state:
            held.states.save(result.last_state)
        if self._longer_manifest and any(name in held.extended for name, _ in finished):
            # The table goes first, since its marks tell a reader which rows may be out of date.
            self._marked, self._table_is_stale = held.stopped | self._marked, bool(held.rows)
            self._write_table()
            write_whole(self._folder.manifest_path, self._longer_manifest.to_json())
            self._longer_manifest = None
        self._folder.drop_analyses(run for run in finished if run in held.stopped)
        made_with = result.versions | {"device": self._backend.device.description}
        held.rows |= self._folder.add(result.finished, made_with)
        self._table_is_stale |= bool(finished)
        for run in finished:
            self._marked.pop(run, None)
        held.checkpoints.release(finished)

    def _write_table(self) -> None:
        if self._table_is_stale:
            rows, marks = self._held.rows, {run: {STOPPED_AT: n} for run, n in self._marked.items()}
            write_runs(self._folder, [row | marks.get(run, {}) for run, row in rows.items()])
            self._table_is_stale = False
