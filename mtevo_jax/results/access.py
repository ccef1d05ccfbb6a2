"""Refuse a path that cannot be read or written, with the real cause."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mtevo_jax.inputs.errors import InputError


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn the system's refusal to read that path, or one under it, into an InputError."""
    try:
        yield
    except OSError as error:
        raise InputError(
            f"{error.filename or path} cannot be read: {error.strerror}. Make it readable, and "
            "try again."
        ) from None


def read_if_present(path: Path) -> bytes | None:
    with reading(path):
        try:
            return path.read_bytes()
        except FileNotFoundError:
            return None


def names_in(folder: Path) -> list[str]:
    """Unlike `glob`, it does not take a folder that cannot be read for an empty one."""
    with reading(folder):
        try:
            return [entry.name for entry in os.scandir(folder)]
        except FileNotFoundError:
            return []


def check_writable(folder: Path) -> None:
    """Refuse a folder that cannot be made, or cannot take new files. Nothing is written."""
    if obstacle := _obstacle(folder):
        raise InputError(
            f"cannot write to {folder}: {obstacle}. Mend that, or choose another place."
        )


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
        if not os.access(place, os.W_OK | os.X_OK):
            return f"{place} is read-only, or not yours to write in"
        return None
    return "the current folder is gone or barred"
