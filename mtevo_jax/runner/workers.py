"""Where jobs run, and how they are handed out. Workers compute, and leave all writing to us."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from contextlib import AbstractContextManager, ExitStack
from typing import Any, Generic, Protocol, TypeVar

from mtevo_jax.runner.devices import Device, WorkError, own_device

POLL_SECONDS = 0.5


class Backend(Protocol):
    """This machine, or a cluster."""

    @property
    def device(self) -> Device: ...

    def workers(self, bytes_each: int = 0, overlap: bool = False) -> int:
        """How many jobs of that size it can do at once, now.

        With `overlap`, the jobs have enough work on the host to keep a card waiting.
        """

    def executor(self, workers: int) -> AbstractContextManager[Executor]: ...


class Job(Protocol):
    @property
    def brief(self) -> bool:
        """Whether waiting to be handed over would take a fair share of its time."""

    def task(self, platform: str) -> Any:
        """What a worker calls. It is made only when one is about to."""


J = TypeVar("J", bound=Job)


class Dispatch(Generic[J]):
    def __init__(
        self,
        backend: Backend,
        executor: Executor,
        jobs: deque[J],
        bytes_each: int = 0,
        overlap: bool = False,
    ) -> None:
        self._backend, self._executor, self._jobs, self._needs = (
            backend,
            executor,
            jobs,
            (bytes_each, overlap),
        )
        self._running: dict[Future[Any], J] = {}
        self._settings = current_settings()

    def fill(self) -> None:
        """A long job waits for a free worker, so one that is handed back goes on where it was."""
        workers, platform = self._backend.workers(*self._needs), self._backend.device.platform
        on_cpu = platform == "cpu"
        while self._jobs and len(self._running) < workers * (1 + (on_cpu and self._jobs[0].brief)):
            job = self._jobs.popleft()
            future = self._executor.submit(run_under, self._settings, platform, job.task(platform))
            self._running[future] = job

    def done(self) -> Iterator[tuple[J, Future[Any]] | None]:
        """Jobs as they end, and None now and then. Jobs may be added meanwhile."""
        while self._jobs or self._running:
            self.fill()
            ended = wait(self._running, POLL_SECONDS, FIRST_COMPLETED).done
            # Failures go last, so that what ended well beside them is kept.
            for future in sorted(ended, key=lambda one: one.cancelled() or bool(one.exception())):
                yield self._running.pop(future), future
            yield None


def do_all(backend: Backend, jobs: Sequence[J], keep: Callable[[J, Any], object]) -> None:
    """On workers of their own. `keep` is given each job and its result, as they end."""
    with backend.executor(min(backend.workers(), len(jobs))) as executor:
        for job, future in filter(None, Dispatch(backend, executor, deque(jobs)).done()):
            keep(job, future.result())


class WorkerKilled(WorkError):
    """A worker was killed, which is how a cgroup's or a Dask worker's memory limit shows."""


R = TypeVar("R")

# A worker takes on the caller's values of these, since they change results.
# Each is `jax_NAME` in JAX's configuration, and has the context manager `jax.NAME`.
JAX_SETTINGS = (
    "enable_x64",
    "default_matmul_precision",
    "default_prng_impl",
    "threefry_partitionable",
)


def current_settings() -> dict[str, Any]:
    """Empty if none can have been changed, which spares importing JAX."""
    if "jax" not in sys.modules and not any(
        f"JAX_{name.upper()}" in os.environ for name in JAX_SETTINGS
    ):
        return {}
    import jax

    return {name: jax.config.values[f"jax_{name}"] for name in JAX_SETTINGS}


def run_under(settings: Mapping[str, Any], platform: str, task: Callable[[], R]) -> R:
    own_device(platform)  # before JAX is imported
    import jax

    with ExitStack() as stack:
        for name, value in settings.items():
            stack.enter_context(getattr(jax, name)(value))
        return task()
