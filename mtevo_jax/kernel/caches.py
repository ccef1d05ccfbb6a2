"""The user's cache folders, which hold what has been compiled. Losing them costs only time."""

import os
import time
import uuid
from contextlib import suppress
from functools import cache
from pathlib import Path

import platformdirs

MAX_BYTES = 2**30
MAX_DAYS = 30


@cache
def cache_folder(name: str) -> Path | None:
    """The folder, without its oldest entries. None if it cannot be made."""
    folder = platformdirs.user_cache_path("mtevo-jax") / name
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
                path.unlink()
    return folder


def store_whole(path: Path, content: bytes) -> None:
    """Several processes may store one entry at once. A full disk only means no entry."""
    draft = path.with_name(f"{uuid.uuid4().hex}.draft")
    with suppress(OSError):
        draft.write_bytes(content)
        os.replace(draft, path)
