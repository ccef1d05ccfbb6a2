"""What a worker computes on, and how many runs it takes at once."""

import os
import platform
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import entry_points
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from mtevo_jax.inputs.errors import InputError
from mtevo_jax.runner.limits import usable_memory
from mtevo_jax.runner.program_cache import use_program_cache

if TYPE_CHECKING:
    from mtevo_jax.study.condition import Condition

WORKER_BYTES = 600 * 2**20  # JAX, and a few compiled programs
PARENT_BYTES = 300 * 2**20  # of the process that hands the work out
LARGEST_CPU_BATCH = 2**30
SHARE_OF_A_CARD = 0.6  # the rest is for what an estimate misses
# While one has the card, the others set their next runs up and conclude their last.
WORKERS_ON_A_CARD = 3
MAX_RUNS_ON_A_CARD = 4096  # an estimate; more would leave the other workers nothing

ENVIRONMENTS = {
    # A generation's kernels are too small to share out, so each worker gets one thread.
    "cpu": {"JAX_PLATFORMS": "cpu", "PJRT_NPROC": "1", "OMP_NUM_THREADS": "1"},
    # JAX would otherwise claim most of a card at once, whoever else is on it.
    "gpu": {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"},
}


@dataclass(frozen=True)
class Device:
    platform: str  # "cpu" or "gpu"
    description: str
    memory: int  # bytes: of each card, or what this process or a cluster's worker may use
    count: int = 1  # of cards
    max_batch: int | None = None  # runs, once a wider batch has had its worker killed

    def batch_size(self, condition: "Condition", runs: int) -> int:
        """Of that many like runs. A core is fastest with what its cache holds."""
        if self.platform == "gpu":
            room = int(SHARE_OF_A_CARD * self.memory / WORKERS_ON_A_CARD)
            widest = MAX_RUNS_ON_A_CARD
        else:
            room = min(LARGEST_CPU_BATCH, self.memory - WORKER_BYTES)
            widest = condition.runs_on_a_core(runs)
        return max(min(room // condition.bytes_per_run(), widest, self.max_batch or widest), 1)

    def check_holds(self, condition: "Condition") -> None:
        if (needed := condition.bytes_per_run()) > self.memory:
            raise InputError(
                f"one run of {condition.name} needs about {needed / 2**30:.1f} GB, but the device "
                f"({self.description}) has {self.memory / 2**30:.1f} GB for it. Lower its "
                "population, network size, trials or generations, or allow it more memory."
            )


class WorkError(RuntimeError):
    """A `RuntimeError` for work that stopped, for a cause outside the program.

    It is raised when the workers are lost for good, or one run does not fit in memory. Its message
    names the cause.
    """


class DeviceRefused(WorkError):
    """A worker cannot use its device."""


_worker_number = 0


def claim_device(number: int) -> None:
    """In a new worker: take that one of the machine's devices, and hide the other cards."""
    global _worker_number
    _worker_number = number
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    cards = visible.split(",") if visible is not None else [str(number)]
    os.environ["CUDA_VISIBLE_DEVICES"] = cards[number % len(cards)]


def own_device(platform: str) -> Any:
    _prepare_for(platform)
    import jax

    try:
        devices = jax.local_devices(backend=platform)
    except RuntimeError as error:  # as where a GPU takes only one process, under Slurm
        raise DeviceRefused(f"a worker cannot use the {platform.upper()} ({error}).") from error
    if platform == "gpu" and (fault := _kernel_fault()):
        raise DeviceRefused(fault)
    return devices[_worker_number % len(devices)]


def _kernel_fault() -> str | None:
    """Plain `vmap` rounds differently, so a study never takes a GPU on which kernels fail."""
    from mtevo_jax.kernel.fusing import launch_fault

    fault = launch_fault("cuda")
    return fault and f"kernels do not work on this GPU: {fault}. Use --device cpu."


def keep_off_the_gpu() -> None:
    """For a process that only hands out work. A user's file would make JAX claim most of a GPU."""
    if may_be_a_gpu("auto"):
        import jax

        jax.config.update("jax_platforms", "cpu")


def _prepare_for(platform: str) -> None:
    """We do not start a cluster's workers, so each job begins with this."""
    if "jax" not in sys.modules:
        for name, value in ENVIRONMENTS[platform].items():
            os.environ.setdefault(name, value)
        use_program_cache()


def this_cpu() -> Device:
    return Device("cpu", f"cpu: {platform.machine()}", usable_memory())


def may_be_a_gpu(wanted: str) -> bool:
    """`wanted` is auto, cpu or gpu. JAX reaches a card only through a plug-in."""
    if wanted != "auto":
        return wanted == "gpu"
    return bool(entry_points(group="jax_plugins") or find_spec("jax_plugins"))


def find_device(wanted: str) -> Device:
    """On a worker, since looking at a card takes some of its memory."""
    if not may_be_a_gpu(wanted):
        return this_cpu()
    _prepare_for("gpu")
    import jax

    try:
        cards = jax.local_devices(backend="gpu")
    except RuntimeError:
        if wanted == "gpu":
            raise InputError(
                "--device gpu: JAX finds no GPU. Install its CUDA build (the extra 'cuda' of "
                "mtevo-jax), or use --device cpu."
            ) from None
        return this_cpu()
    if fault := _kernel_fault():
        if wanted == "gpu":
            raise InputError(f"--device gpu: {fault}")
        return this_cpu()
    # A card reports no figure under some allocators. Batches then shrink until they fit.
    memory = min((card.memory_stats() or {}).get("bytes_limit") or 2**36 for card in cards)
    memory = min([memory, *_free_bytes()])
    several = f"{len(cards)} x " if len(cards) > 1 else ""
    return Device("gpu", f"gpu: {several}{cards[0].device_kind}", memory, len(cards))


def _free_bytes() -> list[int]:
    """Of each visible GPU, if the driver says. JAX's figure ignores what other processes hold."""
    visible = [f"--id={ids}"] if (ids := os.environ.get("CUDA_VISIBLE_DEVICES")) else []
    command = ["nvidia-smi", "--query-gpu=memory.free", "--format=csv,noheader,nounits", *visible]
    with suppress(OSError, ValueError, subprocess.SubprocessError):
        return [int(mib) * 2**20 for mib in subprocess.check_output(command, timeout=30).split()]
    return []
