"""The user's cache folder, which holds what has been compiled. Losing it costs only time."""

import json
import os
import time
import uuid
import warnings
import zipfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

import platformdirs

MAX_BYTES, MAX_DAYS = 2**30, 30
Entry = dict[str, bytes]  # its parts, by name


@cache
def usual_folder() -> Path | None:
    """The folder, without its oldest entries. None if it cannot be made."""
    folder = platformdirs.user_cache_path("mtevo-jax") / "programs"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError:
        return None
    with suppress(OSError):  # while another process prunes it
        total, oldest = 0, time.time() - MAX_DAYS * 86_400
        entries = [(path.stat(), path) for path in folder.iterdir()]
        for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
            total += status.st_size
            if total > MAX_BYTES or status.st_mtime < oldest:
                discard(path)
    return folder


def stored(path: Path, make: Callable[[], Entry], may_write: bool = True) -> Entry:
    """The entry at that path. One that is missing or damaged is made, and stored if it can be."""
    # zipfile's checksums show damage, which it answers with errors of many kinds.
    with suppress(Exception), zipfile.ZipFile(path) as archive:
        if json.loads(archive.comment) == archive.namelist():
            return {name: archive.read(name) for name in archive.namelist()}
    parts = make()
    if not may_write:
        return parts
    # Several processes may store one entry at once.
    draft = path.with_name(f"{uuid.uuid4().hex}.draft")
    with suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with zipfile.ZipFile(draft, "w") as archive:
            archive.comment = json.dumps(list(parts)).encode()
            for name, part in parts.items():
                archive.writestr(name, part)
        draft.replace(path)
    discard(draft)  # if the disk is full
    return parts


def discard(path: Path) -> None:
    """Another process may have done so first, and a folder that is shared may not allow it."""
    with suppress(OSError):
        path.unlink()


def use_program_cache() -> None:
    """Have JAX keep compiled programs between commands. Call this before JAX is imported."""
    # We prune the folder, since JAX's own eviction stops for good if a writer is killed.
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ and (folder := usual_folder()):
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    # JAX compiles again what it cannot read or write, as when two workers meet on an entry.
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")
    if chosen := os.environ.get("JAX_COMPILATION_CACHE_DIR"):
        with suppress(OSError):
            _discard_damaged(Path(chosen))


def _discard_damaged(folder: Path) -> None:
    """Check the entries that are new since the last check. JAX never replaces a damaged one."""
    marker = folder / "checked"
    since = marker.stat().st_mtime_ns if marker.exists() else 0
    marker.touch()
    for path in folder.glob("*-cache"):
        if path.stat().st_mtime_ns >= since and not _unpacks(path):
            discard(path)


ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


def _unpacks(path: Path) -> bool:
    """JAX compresses an entry with zstd if Python has that, and else with zlib."""
    try:
        content = path.read_bytes()
        if content.startswith(ZSTD_MAGIC):
            import pyarrow

            pyarrow.input_stream(pyarrow.py_buffer(content), compression="zstd").read()
        else:
            zlib.decompress(content)
    except (OSError, zlib.error):
        return False
    return True
