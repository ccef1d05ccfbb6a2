"""Carry a study on in less memory, after a worker has been killed."""

import dataclasses
from concurrent.futures import Executor
from contextlib import AbstractContextManager
from dataclasses import dataclass

from mtevo_jax.core.formatting import counted
from mtevo_jax.results.folder import ResultsFolder, Row
from mtevo_jax.runner import phases as runner
from mtevo_jax.runner.devices import Device, DeviceRefused
from mtevo_jax.runner.forecast import forecast
from mtevo_jax.runner.machine import Machine
from mtevo_jax.runner.workers import Backend, WorkerKilled
from mtevo_jax.study.study import Study


@dataclass(frozen=True)
class _Limited:
    """A backend that takes narrower batches than it would, and perhaps fewer at once."""

    backend: Backend
    device: Device
    max_workers: int | None

    def workers(self, bytes_each: int = 0, overlap: bool = False) -> int:
        workers = self.backend.workers(bytes_each, overlap)
        return min(workers, self.max_workers or workers)

    def executor(self, workers: int) -> AbstractContextManager[Executor]:
        return self.backend.executor(workers)


def run_in_what_fits(
    study: Study,
    folder: ResultsFolder,
    backend: Backend,
    watcher: runner.Watcher,
    *,
    second_phase: bool,
    keep_states: bool = True,
) -> list[Row]:
    """Run the study. After each kill it goes on from its checkpoints, with half the load."""
    limited = backend
    while True:
        try:
            return runner.run_study(
                study, folder, limited, watcher, second_phase=second_phase, keep_states=keep_states
            )
        except DeviceRefused:
            if not isinstance(backend, Machine) or limited.workers(0, True) <= backend.device.count:
                raise
            limited = _Limited(backend, limited.device, backend.device.count)
            watcher.say("A GPU refused a second worker; going on with one on each.")
            continue
        except WorkerKilled:
            load = forecast(study, folder, limited, second_phase=second_phase)
            # A cluster's workers each have memory of their own, so fewer would not help.
            sharing = load.workers if isinstance(backend, Machine) else 0
            # Even the least load is tried once, since the killed worker's may have been more.
            if limited is not backend and load.widest_batch <= 1 and sharing <= 1:
                raise
        width = max(load.widest_batch // 2, 1)
        workers = max(sharing // 2, 1) if sharing else None
        limited = _Limited(backend, dataclasses.replace(backend.device, max_batch=width), workers)
        trying = f"batches of {counted(width, 'run')}"
        if workers:
            trying += f" on {counted(workers, 'worker')}"
        watcher.say(f"A worker was killed, perhaps for memory; trying {trying}.")
