"""Files on disk: safe names, reads and writes that name their faults, and a folder's lock."""

import errno
import hashlib
import os
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path

import filelock

from mtevo_jax.inputs.errors import InputError

# Windows keeps these for devices, whatever follows a dot.
RESERVED = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)")

MAX_OPEN_FILES = 128
RENAMING_SECONDS = 0.5

# What `flock` answers on a file system without locks, as some of a cluster's are.
NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP)


# Names


@lru_cache(maxsize=4096)
def file_name(name: str) -> str:
    """Different names give different files, even where the file system ignores case."""
    plain = re.sub(r"[^a-z0-9]+", "-", name.lower())[:60].strip("-")
    if plain == name and not RESERVED.fullmatch(plain):
        return plain
    return f"{plain or 'x'}_{hashlib.sha256(name.encode()).hexdigest()[:10]}"


def cell_text(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from reading the text as a formula."""
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "'")) else text


# Reading


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn the system's refusal to read that path, or one under it, into an InputError."""
    try:
        yield
    except OSError as error:
        fault = f"{error.filename or path} cannot be read: {error.strerror}"
        raise InputError(f"{fault}. Make it readable, and try again.") from None


def read_if_present(path: Path) -> bytes | None:
    with reading(path), suppress(FileNotFoundError):
        return path.read_bytes()
    return None


def names_in(folder: Path) -> list[str]:
    """List a folder. Unlike `glob`, it does not take an unreadable folder for an empty one."""
    with reading(folder), suppress(FileNotFoundError):
        return [entry.name for entry in os.scandir(folder)]
    return []


def check_writable(folder: Path) -> None:
    """Refuse a folder that cannot be made, or cannot take new files. Nothing is written."""
    if obstacle := _obstacle(folder):
        raise InputError(f"cannot write to {folder}: {obstacle}. Fix that, or choose another.")


def _obstacle(folder: Path) -> str | None:
    for place in (folder, *folder.parents):
        try:
            place.lstat()
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            continue  # the nearest part of the path that can be seen shows why
        except OSError as error:
            return error.strerror
        if os.path.isfile(place):  # noqa: PTH113  (pathlib's raises if a link's target is barred)
            return f"{place} is a file, not a folder"
        if not os.path.isdir(place):  # noqa: PTH112
            return f"{place} does not lead to a folder"
        is_allowed = os.access(place, os.W_OK | os.X_OK)
        return None if is_allowed else f"{place} is read-only, or not yours to write in"
    return "the current folder is gone or barred"


# Writing


class WriteError(OSError):
    """A failure to write. Its `filename` is the file or folder that could not be written."""


def write_whole(path: Path, content: str | bytes) -> None:
    write_all({path: content})


def write_all(contents: Mapping[Path, str | bytes]) -> None:
    """Write files atomically. All are on the disk before any is renamed, in the order given.

    Several are written before any is synced, so that they share the wait for the disk.
    """
    drafts = {path: _draft_of(path) for path in contents}
    waiting = iter(contents)
    try:
        for folder in {path.parent for path in contents}:
            folder.mkdir(parents=True, exist_ok=True)
        while paths := list(islice(waiting, MAX_OPEN_FILES)):
            with ExitStack() as stack:
                files = [stack.enter_context(drafts[path].open("wb")) for path in paths]
                for file, content in zip(files, map(contents.__getitem__, paths), strict=True):
                    file.write(content.encode() if isinstance(content, str) else content)
                    file.flush()
                for file in files:
                    os.fsync(file.fileno())
        for path, draft in drafts.items():
            draft.replace(path)
    except BaseException as error:
        for draft in drafts.values():
            with suppress(OSError):
                draft.unlink()
        if isinstance(error, OSError):
            place = error.filename2 or error.filename or next(iter(contents))
            raise WriteError(error.errno, error.strerror, str(place)) from None
        raise


def wait_for(path: Path) -> None:
    """Wait a moment if `write_all` is about to replace that file."""
    if _draft_of(path).exists():
        time.sleep(RENAMING_SECONDS)


def _draft_of(path: Path) -> Path:
    """It is hidden, so that a reader of the whole history folder skips one that a crash left."""
    return path.with_name(f".{path.name}.draft")


# Locking


def locked(folder: Path, patience: float = 0) -> AbstractContextManager[object]:
    """Lock a folder for a `with` block. `patience` is the seconds to wait for another process.

    On a file system without locks, a marker file names the holder. It outlives a killed holder,
    which only that holder's host can detect.
    """
    marker = filelock.MarkerSoftFileLock(folder / ".holder")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        # The timeout gives it time to replace a dead holder's marker.
        return _system_lock(folder, patience) or marker.acquire(timeout=0.5)
    except filelock.Timeout:
        owner = marker.owner
        holder = f"process {owner.pid} on {owner.hostname}" if owner else "another process"
        remedy = f"If that has ended, delete {marker.lock_file} and try again."
        raise InputError(f"{folder} is marked as in use by {holder}. {remedy}") from None
    except OSError as error:
        raise InputError(f"cannot write to {error.filename or folder}: {error.strerror}.") from None


def _system_lock(folder: Path, patience: float) -> AbstractContextManager[object] | None:
    """A lock that ends with its process, however that ends. None if the file system has none."""
    try:
        # filelock's own fall-back would take the `.lock` that every folder has for a held one.
        return filelock.FileLock(folder / ".lock", fallback_to_soft=False).acquire(patience)
    except filelock.Timeout:
        raise InputError(f"{folder} is in use by another mtevo. Wait for it.") from None
    except OSError as error:
        if error.errno in NO_LOCKS:
            return None
        raise
