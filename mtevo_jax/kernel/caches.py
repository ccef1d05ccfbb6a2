"""The user's cache folder, which holds what has been compiled. Losing it costs only time."""

import io
import json
import time
import uuid
import zipfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

import platformdirs

MAX_BYTES = 2**30
MAX_DAYS = 30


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


def stored(path: Path, make: Callable[[], dict[str, bytes]]) -> dict[str, bytes]:
    """The entry at that path. One that is missing or damaged is made, and stored if it can be."""
    # zipfile's checksums show damage, which it answers with errors of many kinds.
    with suppress(Exception), zipfile.ZipFile(path) as archive:
        if json.loads(archive.comment) == archive.namelist():
            return {name: archive.read(name) for name in archive.namelist()}
    parts = make()
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.comment = json.dumps(list(parts)).encode()
        for name, part in parts.items():
            archive.writestr(name, part)
    # Several processes may store one entry at once.
    draft = path.with_name(f"{uuid.uuid4().hex}.draft")
    with suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        draft.write_bytes(content.getvalue())
        draft.replace(path)
    discard(draft)  # if the disk is full
    return parts


def discard(path: Path) -> None:
    """Another process may have done so first, and a folder that is shared may not allow it."""
    with suppress(OSError):
        path.unlink()
