"""Run a study into a results folder."""

import time
from collections import deque
from concurrent.futures import Future
from contextlib import suppress
from typing import Protocol

from mtevo_jax.results.folder import STOPPED_AT, ResultsFolder, Row
from mtevo_jax.results.lengths import stopped_runs
from mtevo_jax.results.manifest import Manifest, current_versions
from mtevo_jax.results.run import START
from mtevo_jax.results.writing import write_whole
from mtevo_jax.runner import turns
from mtevo_jax.runner.continuation import combine
from mtevo_jax.runner.devices import WorkError
from mtevo_jax.runner.holdings import Holdings
from mtevo_jax.runner.identity import check_code, programs_of_study
from mtevo_jax.runner.schedule import Work, check_can_run, plan_work
from mtevo_jax.runner.turns import OutOfMemory, TurnResult, UnfitCheckpoint
from mtevo_jax.runner.workers import Backend, Dispatch
from mtevo_jax.study.study import Study


class Watcher(Protocol):
    def begin(
        self, *, runs: int, skipped: int, resumed: int, cost: float, workers: int
    ) -> None: ...
    def advance(self, *, cost: float, runs: int) -> None: ...
    def say(self, text: str) -> None: ...


def run_study(
    study: Study,
    folder: ResultsFolder,
    backend: Backend,
    watcher: Watcher,
    *,
    second_phase: bool = True,
    keep_states: bool = True,
) -> list[Row]:
    """Do the runs that the folder lacks, and give the rows of all that the study asks for."""
    check_can_run(study, folder, backend)  # before anything is made, even the lock
    programs_of_study(study, backend)
    with folder.locked():
        rows = _Phase(study, {}, folder, backend, watcher, keep_states).run()
        if second_phase and study.placeholders():
            # Once made, the choice stands, even if more replicates would change the ranking.
            chosen = Manifest.load(folder.manifest_path).chosen or study.choose(rows)
            if later := study.later_conditions(list(chosen)):
                second = study.model_copy(update={"conditions": later})
                rows += _Phase(second, chosen, folder, backend, watcher, keep_states).run()
    return rows


class _Phase:
    def __init__(
        self,
        study: Study,
        chosen: dict[str, int],
        folder: ResultsFolder,
        backend: Backend,
        watcher: Watcher,
        keep_states: bool,
    ) -> None:
        self._study, self._folder, self._backend, self._watcher = study, folder, backend, watcher
        whole = combine(study, folder)
        programs = check_code(study, folder, backend)
        self._keeps_states, held = keep_states, Holdings(study, whole, folder)
        self._rows, self._stopped = held.rows, held.stopped
        self._checkpoints, self._states = held.checkpoints, held.states
        self._table_is_stale, self._table_due = bool(self._rows), 0.0

        manifest = folder.manifest() or Manifest(
            study={}, versions=current_versions(), device=backend.device.description
        )
        manifest.chosen = manifest.chosen or chosen
        manifest.programs = manifest.programs | programs
        # Until a longer run is finished, the folder stays that of the shorter study.
        self._lengthened, self._longer_manifest = held.lengthened, None
        if held.lengthened:
            first = {name: n for name, n in manifest.lengths.items() if name in held.lengthened}
            self._longer_manifest = manifest.with_study(whole)
            self._longer_manifest.first_lengths = first | manifest.first_lengths
            whole = combine(study, folder, lengthened=False)
        self._marked = stopped_runs(folder, manifest)
        write_whole(folder.manifest_path, manifest.with_study(whole).to_json())

        for path in self._checkpoints.damaged:
            watcher.say(
                f"{path} is damaged. Its runs go on from their last good checkpoint, if any."
            )
        self._checkpoints.tidy()
        missing = held.missing()
        for sentence in held.carrying_on(missing):
            watcher.say(sentence)
        work = plan_work(missing, study.seed, backend, turns.TURN_SECONDS, keep_states)
        self._queue = deque(work)

    def run(self) -> list[Row]:
        study, queue = self._study, self._queue
        asked = [(c.name, n) for c in study.conditions for n in range(study.replicates)]
        batches = [work.turn.batch for work in queue]
        runs, largest = (
            sum(len(one.runs) for one in batches),
            max((one.bytes for one in batches), default=0),
        )
        overlap = any(one.conditions[0].keeps_a_card_waiting(one.width) for one in batches)
        workers = min(self._backend.workers(largest, overlap), len(queue))
        self._watcher.begin(
            runs=runs,
            skipped=len(asked) - runs,
            resumed=sum(len(work.turn.batch.runs) for work in queue if work.position != START),
            cost=sum(work.cost for work in queue),
            workers=workers,
        )
        try:
            if queue:
                with self._backend.executor(workers) as executor:
                    self._work(Dispatch(self._backend, executor, queue, largest, overlap))
        except BaseException:
            with suppress(OSError):  # the first cause is the one to tell
                self._write_table()
            raise
        self._write_table()
        self._checkpoints.tidy()
        self._states.tidy()
        if not self._keeps_states:
            self._states.drop_all()
        return [self._rows[run] for run in asked]

    def _work(self, dispatch: Dispatch[Work]) -> None:
        for ended in dispatch.done():
            if ended is not None and (result := self._take_back(*ended)):
                dispatch.fill()  # so that the worker does not wait for the disk
                self._store(result)
            # Rewriting the table after every run would cost the square of their number.
            if self._table_is_stale and (now := time.monotonic()) >= self._table_due:
                self._write_table()
                self._table_due = now + 50 * (time.monotonic() - now)

    def _take_back(self, work: Work, future: Future[TurnResult]) -> TurnResult | None:
        """Queue whatever is left of the work."""
        try:
            result = future.result()
        except OutOfMemory:
            self._narrow(work)
            return None
        except UnfitCheckpoint:
            name, replicate = work.turn.batch.names[0]
            self._watcher.say(
                f"The checkpoint of {name} {replicate} does not fit. It starts again."
            )
            self._queue.appendleft(work.afresh())
            return None
        if rest := work.after(result, turns.TURN_SECONDS):
            self._queue.appendleft(rest)
        cost = work.cost - (rest.cost if rest else 0)
        self._watcher.advance(cost=cost, runs=len(result.finished))
        return result

    def _narrow(self, failed: Work) -> None:
        """Halve it, and the like batches that wait, which would fail too."""
        batch = failed.turn.batch
        if (widest := batch.width // 2) == 0:
            raise WorkError(
                f"one run of {batch.names[0][0]} does not fit in the device's free memory. Free "
                "some, or use a larger device."
            )
        self._watcher.say(f"Out of memory with {batch.width} runs at once; trying {widest}.")
        waiting = [failed, *self._queue]
        self._queue.clear()
        for work in waiting:
            alike = work.turn.batch.structure == batch.structure and work.turn.batch.width > widest
            self._queue.extend(work.narrowed(widest) if alike else [work])

    def _store(self, result: TurnResult) -> None:
        if result.checkpoint:
            self._checkpoints.save(result.checkpoint)
        if result.last_state:
            self._states.save(result.last_state)
        finished = [(run.condition, run.replicate) for run in result.finished]
        if any(name in self._lengthened for name, _ in finished):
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
