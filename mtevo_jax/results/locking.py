"""Hold a results folder against other processes."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock

from mtevo_jax.inputs.errors import InputError

# What `flock` answers on a file system without locks, as some of a cluster's are.
NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = _system_lock(folder) or _marker_lock(folder)
    except OSError as error:
        raise InputError(f"cannot write to {error.filename or folder}: {error.strerror}.") from None
    try:
        yield
    finally:
        lock.release()


def _system_lock(folder: Path) -> filelock.BaseFileLock | None:
    """A lock that ends with its process, however that ends. None if the file system has none."""
    # filelock's own fall-back would take the `.lock` that every folder has for a held one.
    lock = filelock.FileLock(folder / ".lock", blocking=False, fallback_to_soft=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise InputError(f"{folder} is in use by another mtevo. Wait for it.") from None
    except OSError as error:
        if error.errno in NO_LOCKS:
            return None
        raise
    return lock


def _marker_lock(folder: Path) -> filelock.BaseFileLock:
    """A file that names its holder. It outlives a kill, which only the holder's host can see."""
    marker = folder / ".holder"
    lock = filelock.MarkerSoftFileLock(marker, timeout=0.5)  # time to replace a dead holder's
    try:
        lock.acquire()
    except filelock.Timeout:
        owner = lock.owner
        holder = f"process {owner.pid} on {owner.hostname}" if owner else "another process"
        raise InputError(
            f"{folder} is marked as in use by {holder}. If that has ended, delete {marker} and "
            "try again: this file system has no locks that end with their process."
        ) from None
    return lock
