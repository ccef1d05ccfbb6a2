"""Workers on a Dask cluster. They need this package, and no shared disk."""

import dataclasses
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future, wait
from contextlib import contextmanager, suppress
from math import inf
from typing import Any

from mtevo_jax import __version__
from mtevo_jax.core.formatting import counted
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.runner.devices import WORKER_BYTES, Device, WorkError, find_device
from mtevo_jax.runner.workers import POLL_SECONDS, Backend, WorkerKilled, run_task

CONNECT_SECONDS = 10
RECOUNT_SECONDS = 2
# By default a Dask worker starts no job while it uses more than this share of its memory limit.
PAUSING_SHARE = 0.8
MAX_PAUSE_SECONDS = 15


def connected(address: str) -> Any:
    """A client of the scheduler at that address. Use it in a `with` block, which closes it."""
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs Dask. Install mtevo-jax's extra 'cluster'.") from None
    try:
        return Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        remedy = "Give the address that it printed, such as tcp://127.0.0.1:8786."
        raise InputError(f"no Dask scheduler answers at {address} ({error}). {remedy}") from None


class _Worker:
    """A worker as its scheduler last heard of it."""

    def __init__(self, info: dict[str, Any]) -> None:
        self.threads, self.limit = info["nthreads"], info["memory_limit"] or None  # in bytes
        self.is_paused, jobs = info["status"] == "paused", info["metrics"].get("task_counts", {})
        self.running, self.waiting = jobs.get("executing", 0), jobs.get("ready", 0)

    def jobs_at_once(self, bytes_each: int) -> int:
        fitting = (PAUSING_SHARE * (self.limit or inf) - WORKER_BYTES) / max(bytes_each, 1)
        return max(int(min(self.threads, fitting)), 1)


class Cluster(Backend):
    """The workers of a Dask cluster. Dask redoes a lost worker's jobs.

    Batches are sized for the first worker to answer, and for the least memory limit at that time.
    """

    def __init__(self, client: Any, wanted: str, say: Callable[[str], None]) -> None:
        self._client, self._say, self._executor = client, say, client.get_executor(pure=False)
        self._workers: list[_Worker] | None = None
        self._counted, self._stalled_since = -inf, inf
        with self.explained():
            self._recount()
            answer = self._executor.submit(_introduction, wanted)
            while not wait([answer], POLL_SECONDS).done:
                self._present()
            try:
                version, device = answer.result()
            except (ImportError, AttributeError) as error:
                version = f"none that works ({error})"
        if version != __version__:
            fault = f"this is mtevo-jax {__version__}, but the cluster's workers have {version}."
            raise InputError(f"{fault} Install the same version there.")
        limits = [int(PAUSING_SHARE * w.limit) for w in self._recount() if w.limit]
        if device.platform == "cpu":
            device = dataclasses.replace(device, memory=min([device.memory, *limits]))
        self.device = device

    def workers(self, bytes_each: int = 0) -> int:
        """Workers come and go. With none, one job waits for the next to join."""
        ready = [worker for worker in self._present() if not worker.is_paused]
        if self.device.platform == "gpu":
            return max(len(ready), 1)
        return max(sum(worker.jobs_at_once(bytes_each) for worker in ready), 1)

    def start(self, count: int) -> None:
        if count == 0:
            # This cancels the jobs that are left, which fails in many ways with no scheduler.
            with suppress(Exception):
                self._executor.shutdown(wait=False)
                self._executor = self._client.get_executor(pure=False)

    def submit(self, worker: int, *arguments: Any) -> Future[Any]:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")  # a checkpoint
            return self._executor.submit(run_task, *arguments)

    def _present(self) -> list[_Worker]:
        is_stale = time.monotonic() - self._counted > RECOUNT_SECONDS
        return self._recount() if is_stale or self._workers is None else self._workers

    def _recount(self) -> list[_Worker]:
        with self.explained():
            # `Client.scheduler_info` would answer from memory if the scheduler were lost.
            info = self._client.sync(self._client.scheduler.identity, n_workers=-1)
        workers = list(map(_Worker, info["workers"].values()))
        if not workers and self._workers != []:
            self._say("Waiting for a worker to join the cluster.")
        self._workers, self._counted = workers, time.monotonic()
        self._refuse_long_pause(workers)
        return workers

    def _refuse_long_pause(self, workers: list[_Worker]) -> None:
        """Dask has nothing of ours to spill, so a worker that is paused and idle stays paused."""
        paused = [worker for worker in workers if worker.is_paused]
        holds_us_up = len(paused) == len(workers) or any(worker.waiting for worker in paused)
        is_stalled = paused and holds_us_up and not any(worker.running for worker in workers)
        self._stalled_since = min(self._stalled_since, self._counted) if is_stalled else inf
        if self._counted - self._stalled_since >= MAX_PAUSE_SECONDS:
            share = f"{len(paused)} of its {counted(len(workers), 'worker')}"
            limit = f"a memory limit of {(paused[0].limit or 0) / 2**30:.2f} GB"
            remedy = "Restart them with a higher --memory-limit."
            raise WorkError(f"Dask has paused {share} near {limit}, and no job runs. {remedy}")

    @contextmanager
    def explained(self) -> Iterator[None]:
        from distributed import KilledWorker, comm

        try:
            yield
        except KilledWorker:
            raise WorkerKilled("one job lost several workers; give them more memory.") from None
        except Exception as error:
            # A closed client fails in many ways, such as with an AttributeError.
            is_closed = self._client.status != "running"
            if not is_closed and not isinstance(error, CancelledError | comm.CommClosedError):
                raise
            raise WorkError("the connection to the Dask scheduler was lost.") from None


def _introduction(wanted: str) -> tuple[str, Device]:
    return __version__, find_device(wanted)
