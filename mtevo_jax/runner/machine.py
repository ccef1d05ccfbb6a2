"""Worker processes on this machine."""

import gc
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

import loky
from loky.backend import get_context
from loky.process_executor import TerminatedWorkerError

from mtevo_jax.runner.devices import (
    ENVIRONMENTS,
    PARENT_BYTES,
    SHARE_OF_A_CARD,
    WORKER_BYTES,
    WORKERS_ON_A_CARD,
    Device,
    WorkError,
    claim_device,
    find_device,
    may_be_a_gpu,
    this_cpu,
)
from mtevo_jax.runner.limits import usable_cores
from mtevo_jax.runner.workers import WorkerKilled


@dataclass(frozen=True)
class Machine:
    device: Device
    asked: int | None = None

    @classmethod
    def find(cls, wanted: str = "auto", workers: int | None = None) -> "Machine":
        if not may_be_a_gpu(wanted):
            return cls(this_cpu(), workers)
        with _processes([None], ENVIRONMENTS["gpu"]) as scout:
            return cls(scout.submit(find_device, wanted).result(), workers)

    def workers(self, bytes_each: int = 0, overlap: bool = False) -> int:
        """A card has one. To `overlap` it has several, if their batches fit side by side."""
        if self.device.platform == "gpu":
            fitting = int(SHARE_OF_A_CARD * self.device.memory) // max(bytes_each, 1)
            each = min(max(fitting, 1), WORKERS_ON_A_CARD) if overlap else 1
            return min(self.asked or max(_cores() - 1, self.device.count), each * self.device.count)
        fitting = max((self.device.memory - PARENT_BYTES) // (WORKER_BYTES + bytes_each), 1)
        return self.asked or min(_cores(), fitting)

    @contextmanager
    def executor(self, workers: int) -> Iterator[Executor]:
        cards = self.device.count if self.device.platform == "gpu" else workers
        with _processes(
            [number % cards for number in range(workers)], ENVIRONMENTS[self.device.platform]
        ) as pool:
            yield pool


_cores = cache(usable_cores)


@contextmanager
def _processes(devices: Sequence[int | None], environment: dict[str, str]) -> Iterator[Executor]:
    """One for each device's number. With None, it sees them all."""
    tickets = get_context().SimpleQueue()
    tickets.put(0)
    # loky would replace a worker that has grown, and its compiled programs with it.
    environment = environment | {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e18"}
    pool = loky.ProcessPoolExecutor(
        len(devices), env=environment, initializer=_start, initargs=(os.getpid(), devices, tickets)
    )
    # A daemon, such as a `multiprocessing.Pool`'s worker, may start no process, which it might
    # orphan. Ours exit with their parent.
    parent = multiprocessing.current_process()
    was_daemon, parent.daemon = parent.daemon, False
    try:
        yield pool
    except TerminatedWorkerError:
        remedy = "Try fewer --workers." if len(devices) > 1 else "Allow it more, or free some."
        raise WorkerKilled(f"a worker was killed, perhaps for memory. {remedy}") from None
    except BrokenExecutor as error:
        cause = str(error.__cause__ or error).strip('"\n').splitlines()[-1]
        raise WorkError(f"a job could not be passed to or from a worker ({cause}).") from error
    finally:
        pool.shutdown(kill_workers=True)
        parent.daemon = was_daemon


def _start(parent: int, devices: Sequence[int | None], tickets: Any) -> None:
    gc.set_threshold(100_000)  # importing and tracing make many objects, and little garbage
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()
    tickets.put((ticket := tickets.get()) + 1)
    if (number := devices[ticket]) is not None:
        claim_device(number)


def _exit_with(parent: int) -> None:
    """A parent that is killed outright cannot stop its workers."""
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)
