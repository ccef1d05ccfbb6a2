"""Write files whole or not at all."""

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from itertools import islice
from pathlib import Path

MAX_OPEN_FILES = 128


class WriteError(OSError):
    """Its `filename` is the file or folder that could not be written."""


def write_whole(path: Path, content: str | bytes) -> None:
    write_all({path: content})


def write_all(contents: Mapping[Path, str | bytes]) -> None:
    """All are on the disk before the first takes its name, and they take them in their order.

    Several are written before any is synced, so that they share the wait for the disk.
    """
    for folder in {path.parent for path in contents}:
        with _writing(folder):
            folder.mkdir(parents=True, exist_ok=True)
    # Hidden, so that a reader of the whole history folder skips one that a crash left behind.
    drafts = {path: path.with_name(f".{path.name}.draft") for path in contents}
    waiting = iter(contents)
    try:
        while paths := list(islice(waiting, MAX_OPEN_FILES)):
            with _writing(paths[0]):
                _write_synced([drafts[path] for path in paths], [contents[path] for path in paths])
        with _writing(next(iter(contents), Path())):
            for path, draft in drafts.items():
                draft.replace(path)
    except BaseException:
        for draft in drafts.values():
            with suppress(OSError):
                draft.unlink()
        raise


def _write_synced(paths: list[Path], contents: list[str | bytes]) -> None:
    with ExitStack() as stack:
        files = [stack.enter_context(path.open("wb")) for path in paths]
        for file, content in zip(files, contents, strict=True):
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
        for file in files:
            os.fsync(file.fileno())


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    """The error names the path that the system names, if it names any."""
    try:
        yield
    except OSError as error:
        place = error.filename2 or error.filename or path
        raise WriteError(error.errno, error.strerror, str(place)) from None
