"""Where jobs run, and how they are handed out. Workers compute, and the parent does all writing."""

import gc
import multiprocessing
import os
import pkgutil
import signal
import sys
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cache
from typing import Any, Generic, NamedTuple, TypeVar

import loky
from loky.process_executor import TerminatedWorkerError

from mtevo_jax.kernel.memory import is_out_of_memory
from mtevo_jax.runner import devices
from mtevo_jax.runner.devices import PARENT_BYTES, WORKER_BYTES, Device, WorkError

J = TypeVar("J")
POLL_SECONDS = 0.5
BRIEF_SECONDS = 1.0  # after a job so short, each worker gets its next one in advance

# A worker inherits the caller's values of these settings, since they change results.
# Each is `jax_NAME` in JAX's configuration, and has the context manager `jax.NAME`.
INHERITED = "enable_x64", "default_matmul_precision", "default_prng_impl", "threefry_partitionable"


def current_settings() -> dict[str, Any]:
    """The caller's JAX settings. It is empty if none can have changed, to spare an import."""
    is_set = any(f"JAX_{name.upper()}" in os.environ for name in INHERITED)
    if "jax" not in sys.modules and not is_set:
        return {}
    import jax

    return {name: jax.config.values[f"jax_{name}"] for name in INHERITED}


class WorkerKilled(WorkError):
    """A worker was killed, which is how a cgroup's or a Dask worker's memory limit shows."""


class OutOfMemory(WorkError):
    """A job could not allocate its arrays."""


class Task(NamedTuple):
    """A call for a worker. Its function is named as `module:name`, so the parent needs no JAX."""

    function: str
    arguments: tuple[Any, ...]


_gpu = threading.Lock()  # a cluster's worker may have several threads


def run_task(task: Task, platform: str, settings: Mapping[str, Any]) -> Any:
    """On a worker: make the call on its device, under the caller's JAX settings."""
    device = devices.own_device(platform)  # before JAX is imported
    import jax

    with _gpu if platform == "gpu" else nullcontext(), ExitStack() as stack:
        for name, value in {"default_device": device, **settings}.items():
            stack.enter_context(getattr(jax, name)(value))
        try:
            return pkgutil.resolve_name(task.function)(*task.arguments)
        except Exception as error:
            if not is_out_of_memory(error):
                raise
    # Raised out here, so that no traceback holds on to the arrays.
    raise OutOfMemory("a job ran out of memory. Free some, or use fewer --workers.")


class Backend(AbstractContextManager["Backend"]):
    """This machine's workers, or a cluster's. Use it in a `with` block, which stops them."""

    device: Device
    shares_memory = False  # whether fewer workers would leave each more
    # The runner lowers these after it runs out of memory.
    max_workers: int | None = None
    max_batch: int | None = None

    def __exit__(self, *_: object) -> None:
        self.start(0)

    def workers(self, bytes_each: int = 0) -> int:
        """How many jobs of that size it can do at once, now."""
        raise NotImplementedError

    def start(self, count: int) -> None:
        """Have that many workers ready. With 0, stop them all and drop their jobs."""

    def submit(self, worker: int, *arguments: Any) -> Future[Any]:
        """Call `run_task`, on that worker if it can be chosen."""
        raise NotImplementedError

    def explained(self) -> AbstractContextManager[None]:
        """Turn its own failures into a `WorkError`."""
        return nullcontext()

    def run(self, jobs: Sequence[J], task_of: Callable[[J], Task]) -> Iterator[tuple[J, Any]]:
        """Do the jobs, and give each with its result as it ends."""
        for job, future in filter(None, Dispatch(self, deque(jobs), task_of).ended()):
            with self.explained():
                result = future.result()
            yield job, result


class Dispatch(Generic[J]):
    """Hands a queue of jobs to the workers. A job's task is made only when it is due."""

    def __init__(
        self, backend: Backend, jobs: deque[J], task_of: Callable[[J], Task], bytes_each: int = 0
    ) -> None:
        self._backend, self._jobs, self._task_of, self._bytes = backend, jobs, task_of, bytes_each
        self._running: dict[Future[Any], tuple[J, int, float]] = {}  # with its worker and start
        self._settings, self._last_freed, self._depth = current_settings(), 0, 1

    def fill(self) -> None:
        """Give the idle workers jobs. The last to end goes first, as it still holds its batch."""
        backend, count = self._backend, self._backend.workers(self._bytes)
        while self._jobs and len(self._running) < count * self._depth:
            loads = Counter(worker for _, worker, _ in self._running.values())
            worker = min(range(count), key=lambda n: (loads[n], n != self._last_freed))
            job = self._jobs.popleft()
            task = self._task_of(job)
            with backend.explained():
                future = backend.submit(worker, task, backend.device.platform, self._settings)
            self._running[future] = job, worker, time.monotonic()

    def ended(self) -> Iterator[tuple[J, Future[Any]] | None]:
        """Give jobs as they end, and None now and then. Jobs may be added meanwhile."""
        while self._jobs or self._running:
            self.fill()
            ended = wait(self._running, POLL_SECONDS, FIRST_COMPLETED).done
            # Failures go last, so that what ended well beside them is kept.
            for future in sorted(ended, key=lambda f: f.cancelled() or bool(f.exception())):
                job, self._last_freed, started = self._running.pop(future)
                is_brief = time.monotonic() - started < BRIEF_SECONDS
                self._depth = 2 if is_brief and self._backend.device.platform == "cpu" else 1
                yield job, future
            yield None


class Machine(Backend):
    """Worker processes on this machine. Each lasts for a whole command."""

    shares_memory = True

    def __init__(self, device: Device, workers: int | None = None) -> None:
        self.device, self.max_workers = device, workers
        self._processes: list[Any] = []
        self._threads = 1  # of each process

    @classmethod
    def find(cls, wanted: str = "auto", workers: int | None = None) -> "Machine":
        if not devices.may_be_a_gpu(wanted):
            return cls(devices.this_cpu(), workers)
        scout = cls(Device("gpu", "", 0, count=0))
        with scout, scout.explained():
            scout.start(1)
            return cls(scout._processes[0].submit(devices.find_device, wanted).result(), workers)

    def workers(self, bytes_each: int = 0) -> int:
        device = self.device
        if device.platform == "gpu":
            fitting = int(devices.SHARE_OF_A_GPU * device.memory) // max(bytes_each, 1)
            each = min(max(fitting, 1), devices.WORKERS_ON_A_GPU)
            return min(self.max_workers or max(_cores() - 1, device.count), each * device.count)
        fitting = max((device.memory - PARENT_BYTES) // (WORKER_BYTES + bytes_each), 1)
        return self.max_workers or min(_cores(), fitting)

    def start(self, count: int) -> None:
        """The workers share out the cores, unless their number is limited."""
        platform = self.device.platform
        is_on_a_cpu = platform == "cpu"
        threads = _cores() // count if count and is_on_a_cpu and not self.max_workers else 1
        # XLA sizes its pool of threads once, so another size needs new processes.
        with ThreadPoolExecutor() as at_once:
            while len(self._processes) > (count if threads == self._threads else 0):
                at_once.submit(self._processes.pop().shutdown, kill_workers=True)
        self._threads = threads
        # loky would replace a worker that has grown, and its compiled programs with it.
        environment = {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e18"} | devices.ENVIRONMENTS[platform]
        if is_on_a_cpu:
            environment["PJRT_NPROC"] = str(threads)
        # A daemon, such as a `multiprocessing.Pool`'s worker, may not start processes, which it
        # might orphan. Ours exit with their parent.
        parent = multiprocessing.current_process()
        was_daemon, parent.daemon = parent.daemon, False
        try:
            for number in range(len(self._processes), count):
                self._processes.append(loky.ProcessPoolExecutor(1, env=environment))
                self._processes[number].submit(_start, os.getpid(), number, self.device)
        finally:
            parent.daemon = was_daemon

    def submit(self, worker: int, *arguments: Any) -> Future[Any]:
        return self._processes[worker].submit(run_task, *arguments)

    def run(self, jobs: Sequence[J], task_of: Callable[[J], Task]) -> Iterator[tuple[J, Any]]:
        if (count := min(self.workers(), len(jobs))) > len(self._processes):
            self.start(count)
        return super().run(jobs, task_of)

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except TerminatedWorkerError:
            several = len(self._processes) > 1
            remedy = "Try fewer --workers." if several else "Allow it more, or free some."
            raise WorkerKilled(f"a worker was killed, perhaps for memory. {remedy}") from None
        except BrokenExecutor as error:
            cause = str(error.__cause__ or error).strip('"\n').splitlines()[-1]
            raise WorkError(f"a job could not be passed to or from a worker ({cause}).") from error


_cores = cache(devices.usable_cores)


def _start(parent: int, number: int, device: Device) -> None:
    gc.set_threshold(0)  # importing makes many objects, and no garbage
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()
    if device.count:  # the process that looks for GPUs sees them all
        devices.claim_device(number % device.count)
        devices.prepare_for(device.platform)
        pkgutil.resolve_name("mtevo_jax.runner.training")  # while it waits for its first job
    gc.freeze()
    gc.set_threshold(100_000)  # tracing makes little


def _exit_with(parent: int) -> None:
    """A parent that is killed outright cannot stop its workers."""
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)
