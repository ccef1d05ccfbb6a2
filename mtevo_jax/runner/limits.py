"""The memory and the cores that this process may use.

Slurm, systemd and containers set their limits on a Linux control group (cgroup), which may lie
deep in a tree of them. A limit on any group above it holds too.
"""

import math
from collections.abc import Iterator
from pathlib import Path

import loky
import psutil

MEMBERSHIPS = Path("/proc/self/cgroup")
CGROUPS = Path("/sys/fs/cgroup")
# In version 2 of cgroups, a process is killed at the first and all but stopped at the second.
# The last is version 1's.
MEMORY_FILES = ("memory.max", "memory.high", "memory.limit_in_bytes")


def usable_memory() -> int:
    """In bytes."""
    limits = [psutil.virtual_memory().total]
    for group in _groups("memory"):
        for name in MEMORY_FILES:
            limits += _numbers(group / name)
    return min(limits)


def usable_cores() -> int:
    """loky knows the cores that the process is bound to, but only the top group's quota."""
    limits = [loky.cpu_count()]
    for group in _groups("cpu"):
        share = _numbers(group / "cpu.max") or (
            _numbers(group / "cpu.cfs_quota_us") + _numbers(group / "cpu.cfs_period_us")
        )
        if len(share) == 2:  # a period alone means that there is no quota
            quota, period = share
            limits.append(math.ceil(quota / period))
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


def _numbers(path: Path) -> list[int]:
    """Those in the file. "max" and -1, which stand for no limit, are left out."""
    return [int(word) for word in _text(path).split() if word.isdecimal()]


def _text(path: Path) -> str:
    """Empty where there is no such file, as on other systems than Linux."""
    try:
        return path.read_text(errors="surrogateescape")
    except OSError:
        return ""
