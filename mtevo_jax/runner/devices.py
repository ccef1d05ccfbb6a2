"""What a worker computes on, and the memory and cores that this process may use.

Slurm, systemd and containers set their limits on a Linux control group (cgroup), which may lie
deep in a tree of them. A limit on any group above it holds too.
"""

import math
import os
import platform
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import loky
import psutil

from mtevo_jax.inputs.errors import InputError
from mtevo_jax.kernel.caches import use_program_cache

WORKER_BYTES = 600 * 2**20  # JAX, and a few compiled programs
PARENT_BYTES = 300 * 2**20  # of the process that hands the work out

SHARE_OF_A_GPU = 0.6  # the rest is for what an estimate misses
# While one worker uses a GPU, the others set up their next runs and finish their last.
WORKERS_ON_A_GPU = 3
NO_GPU = "JAX finds no GPU. Install the extra 'cuda' of mtevo-jax, or use --device cpu."

ENVIRONMENTS = {
    # Processes scale better than threads, so a worker has one thread unless cores are spare.
    "cpu": {"JAX_PLATFORMS": "cpu", "PJRT_NPROC": "1", "OMP_NUM_THREADS": "1"},
    # JAX would otherwise claim most of a GPU at once, whoever else is on it.
    "gpu": {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"},
}


@dataclass(frozen=True)
class Device:
    platform: str  # "cpu" or "gpu"
    description: str
    memory: int  # bytes: of each GPU, or what this process or a cluster's worker may use
    count: int = 1  # of GPUs


class WorkError(RuntimeError):
    """A `RuntimeError` for work that stopped, for a cause outside the program.

    It is raised when the workers are lost for good, or one run does not fit in memory. Its message
    names the cause.
    """


class DeviceRefused(WorkError):
    """A worker cannot use its device."""


_worker_number = 0


def claim_device(number: int) -> None:
    """In a new worker, use the GPU of that number and hide the others."""
    global _worker_number
    _worker_number = number
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    gpus = visible.split(",") if visible is not None else [str(number)]
    os.environ["CUDA_VISIBLE_DEVICES"] = gpus[number % len(gpus)]


def own_device(platform: str) -> Any:
    """The JAX device that this worker computes on."""
    devices = _usable_devices(platform)
    return devices[_worker_number % len(devices)]


def _usable_devices(platform: str) -> list[Any]:
    prepare_for(platform)
    import jax

    try:
        devices = jax.local_devices(backend=platform)
    except RuntimeError as error:  # as where a GPU takes only one process, under Slurm
        raise DeviceRefused(f"a worker cannot use the {platform.upper()} ({error}).") from error
    if platform == "gpu":
        from mtevo_jax.kernel.fusing import launch_fault

        # Plain `vmap` rounds differently, so a study never takes a GPU on which kernels fail.
        if fault := launch_fault("cuda", False):
            raise DeviceRefused(f"kernels do not work on this GPU: {fault}. Use --device cpu.")
    return devices


def keep_off_the_gpu() -> None:
    """Keep the process that hands out work on the CPU, even if a user's file uses JAX."""
    if may_be_a_gpu("auto"):
        import jax

        jax.config.update("jax_platforms", "cpu")


def prepare_for(platform: str) -> None:
    """Set JAX's environment. Each job calls this, since we do not start Dask's workers."""
    if "jax" not in sys.modules:
        for name, value in ENVIRONMENTS[platform].items():
            os.environ.setdefault(name, value)
        use_program_cache()


def this_cpu() -> Device:
    return Device("cpu", f"cpu: {platform.machine()}", usable_memory())


@cache
def may_be_a_gpu(wanted: str) -> bool:
    """Whether JAX might find a GPU, which it reaches only through a plug-in."""
    if wanted != "auto":
        return wanted == "gpu"
    return bool(entry_points(group="jax_plugins") or find_spec("jax_plugins"))


def find_device(wanted: str) -> Device:
    """Call this on a worker, since looking at a GPU takes some of its memory."""
    if not may_be_a_gpu(wanted):
        return this_cpu()
    try:
        gpus = _usable_devices("gpu")
    except DeviceRefused as error:
        if wanted != "gpu":
            return this_cpu()
        raise InputError(f"--device gpu: {NO_GPU if error.__cause__ else error}") from None
    # A GPU reports no figure under some allocators. Batches then shrink until they fit.
    memory = min((gpu.memory_stats() or {}).get("bytes_limit") or 2**36 for gpu in gpus)
    memory = min([memory, *_free_bytes()])
    several = f"{len(gpus)} x " if len(gpus) > 1 else ""
    return Device("gpu", f"gpu: {several}{gpus[0].device_kind}", memory, len(gpus))


def _free_bytes() -> list[int]:
    """Ask the driver for each GPU's free memory. JAX's figure ignores other processes."""
    visible = [f"--id={ids}"] if (ids := os.environ.get("CUDA_VISIBLE_DEVICES")) else []
    command = ["nvidia-smi", "--query-gpu=memory.free", "--format=csv,noheader,nounits", *visible]
    with suppress(OSError, ValueError, subprocess.SubprocessError):
        return [int(mib) * 2**20 for mib in subprocess.check_output(command, timeout=30).split()]
    return []


MEMBERSHIPS = Path("/proc/self/cgroup")
CGROUPS = Path("/sys/fs/cgroup")
# In version 2 of cgroups, a process is killed at the first and all but stopped at the second.
# The last is version 1's.
MEMORY_FILES = ("memory.max", "memory.high", "memory.limit_in_bytes")
CPU_FILES = ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")


def usable_memory() -> int:
    """The bytes of memory that this process may use."""
    files = (group / name for group in _groups("memory") for name in MEMORY_FILES)
    return min([psutil.virtual_memory().total, *_numbers(files)])


def usable_cores() -> int:
    """loky knows the cores that the process is bound to, but only the top group's quota."""
    limits = [loky.cpu_count()]
    for group in _groups("cpu"):
        # Both versions give a quota and then a period. A period alone means that there is no quota.
        if len(share := _numbers(group / name for name in CPU_FILES)) == 2:
            limits.append(math.ceil(share[0] / share[1]))
    return min(limits)


def _groups(controller: str) -> Iterator[Path]:
    """The folders of this process's group and of those above it, in either version.

    In a container the top folder is the container's own group, and the others may not exist.
    """
    for line in _text(MEMBERSHIPS).splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers == "" or controller in controllers.split(","):
            top = CGROUPS / controller if controllers else CGROUPS
            group = Path(path.lstrip("/"))
            yield from (top / folder for folder in (group, *group.parents))


def _numbers(files: Iterable[Path]) -> list[int]:
    """Read the files' numbers, leaving out "max" and -1, which stand for no limit."""
    return [int(word) for file in files for word in _text(file).split() if word.isdecimal()]


def _text(path: Path) -> str:
    """Read a file, or give "" if there is none, as on systems other than Linux."""
    try:
        return path.read_text(errors="surrogateescape")
    except OSError:
        return ""
