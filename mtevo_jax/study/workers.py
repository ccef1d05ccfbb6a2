"""Worker processes: they compute, and leave all writing to their parent."""

import itertools
import os
import signal
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any, Self

import loky
from loky.backend import get_context

# A job is called with a function through which it reports the cost of what it has done.
Job = Callable[[Callable[[float], None]], Any]

POLL_SECONDS = 0.2

_progress: Any = None  # in a worker, the queue to its parent


class Workers:
    def __init__(self, count: int, environment: dict[str, str]) -> None:
        self._count = count
        self._progress = get_context().SimpleQueue()
        # Compiled programs pile up in a worker. With psutil, loky replaces one that has grown by
        # 300 MB, between jobs. That bounds the memory, and is nothing to warn about.
        warnings.filterwarnings("ignore", "A worker was restarted", module="loky")
        self._pool = loky.ProcessPoolExecutor(
            count, env=environment, initializer=_start, initargs=(self._progress, os.getpid())
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        self._pool.shutdown(kill_workers=error is not None)

    def results(self, jobs: Iterable[Job], on_progress: Callable[[float], None]) -> Iterator[Any]:
        """Start the jobs in order, and give their results as they finish."""
        waiting = iter(jobs)
        running: set[Future[Any]] = set()
        while True:
            # A short queue keeps the workers busy without holding every job's result at once.
            for job in itertools.islice(waiting, 2 * self._count - len(running)):
                running.add(self._pool.submit(_do, job))
            if not running:
                return
            done, running = wait(running, POLL_SECONDS, FIRST_COMPLETED)
            while not self._progress.empty():
                on_progress(self._progress.get())
            yield from (future.result() for future in done)


def _start(progress: Any, parent: int) -> None:
    global _progress
    _progress = progress
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()


def _exit_with(parent: int) -> None:
    """A parent that is killed outright cannot stop its workers."""
    while os.getppid() == parent:
        time.sleep(POLL_SECONDS)
    os._exit(1)


def _do(job: Job) -> Any:
    return job(_progress.put)
