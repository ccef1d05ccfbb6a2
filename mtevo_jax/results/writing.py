"""Write files whole or not at all."""

import os
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from itertools import islice
from pathlib import Path

MAX_OPEN_FILES = 128


def write_whole(path: Path, content: str | bytes) -> None:
    write_all({path: content})


def write_all(contents: Mapping[Path, str | bytes]) -> None:
    """Several are written before any is synced, so that they share the wait for the disk."""
    for folder in {path.parent for path in contents}:
        folder.mkdir(parents=True, exist_ok=True)
    waiting = iter(contents)
    while paths := list(islice(waiting, MAX_OPEN_FILES)):
        # Hidden, so that a reader of the whole history folder skips one that a crash left behind.
        drafts = [path.with_name(f".{path.name}.draft") for path in paths]
        try:
            with ExitStack() as stack:
                files = [stack.enter_context(draft.open("wb")) for draft in drafts]
                for file, content in zip(files, map(contents.__getitem__, paths), strict=True):
                    file.write(content.encode() if isinstance(content, str) else content)
                    file.flush()
                for file in files:
                    os.fsync(file.fileno())
            for draft, path in zip(drafts, paths, strict=True):
                draft.replace(path)
        except BaseException:
            for draft in drafts:
                with suppress(OSError):
                    draft.unlink()
            raise
