"""Workers on a Dask cluster. They need this package, and no shared disk."""

import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Executor
from contextlib import contextmanager
from typing import Any

from mtevo_jax import __version__
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.study.devices import Device, find_device
from mtevo_jax.study.workers import WorkError

CONNECT_SECONDS = 10
RECOUNT_SECONDS = 2


@contextmanager
def connected(address: str) -> Iterator[Any]:
    """A client of the scheduler at that address."""
    try:
        from distributed import Client
    except ImportError:
        raise InputError(
            "--scheduler needs Dask. Install the extra 'cluster' of mtevo-jax."
        ) from None
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"--scheduler {address}: no Dask scheduler answers there ({error}). Give the address "
            "that it printed, such as tcp://127.0.0.1:8786."
        ) from None
    with client:
        yield client


class Cluster:
    """Batches are sized for the first worker to answer. Dask redoes a lost worker's jobs."""

    def __init__(self, client: Any, wanted: str, say: Callable[[str], None]) -> None:
        self._client = client
        self._workers, self._counted = 1, -float("inf")
        with self.executor(1) as executor:
            if not client.nthreads():
                say("Waiting for the cluster's first worker.")
            try:
                version, self.device = executor.submit(_introduction, wanted).result()
            except (ImportError, AttributeError) as error:
                version = f"none that works ({error})"
        if version != __version__:
            raise InputError(
                f"this is mtevo-jax {__version__}, but the cluster's workers have {version}. "
                "Install the same version there."
            )

    def workers(self, bytes_each: int = 0, overlap: bool = False) -> int:
        """Workers come and go. With none, one job waits for the next to join."""
        if time.monotonic() - self._counted > RECOUNT_SECONDS:
            with _explained():
                threads = self._client.nthreads()
            count = len(threads) if self.device.platform == "gpu" else sum(threads.values())
            self._workers, self._counted = max(count, 1), time.monotonic()
        return self._workers

    @contextmanager
    def executor(self, workers: int) -> Iterator[Executor]:
        executor = self._client.get_executor(pure=False)
        try:
            with _explained(), warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")  # a checkpoint
                yield executor
        finally:
            executor.shutdown(wait=False)


@contextmanager
def _explained() -> Iterator[None]:
    from distributed import KilledWorker
    from distributed.client import ClosedClientError
    from distributed.comm import CommClosedError

    try:
        yield
    except KilledWorker:
        raise WorkError("one job lost several workers in turn; give them more memory.") from None
    except (CancelledError, ClosedClientError, CommClosedError):
        raise WorkError("the connection to the Dask scheduler was lost.") from None


def _introduction(wanted: str) -> tuple[str, Device]:
    return __version__, find_device(wanted)
