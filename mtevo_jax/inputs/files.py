"""Read files into plain data."""

import json
import re
import tomllib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import mode
from typing import Any

from mtevo_jax.inputs.errors import InputError

LARGEST_FILE_MB = 64


def read_json(path: Path, limit_mb: int = LARGEST_FILE_MB) -> Any:
    return _read(path, "JSON", partial(json.loads, object_pairs_hook=without_repeats), limit_mb)


def read_toml(path: Path) -> dict[str, Any]:
    return _read(path, "TOML", lambda raw: tomllib.loads(raw.decode("utf-8-sig")), LARGEST_FILE_MB)


def read_text(path: Path, language: str) -> str:
    return _read(path, language, lambda raw: raw.decode("utf-8-sig"), LARGEST_FILE_MB)


def read_bytes(path: Path, limit_mb: int = LARGEST_FILE_MB) -> bytes:
    try:
        with path.open("rb") as file:
            raw = file.read(limit_mb * 2**20 + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}. Check the path.") from None
    if len(raw) > limit_mb * 2**20:
        raise InputError(f"{path}: larger than the limit of {limit_mb} MB.")
    if not raw.strip():
        raise InputError(f"{path}: the file is empty.")
    return raw


def _read(path: Path, language: str, parse: Callable[[bytes], Any], limit_mb: int) -> Any:
    raw = read_bytes(path, limit_mb)
    try:
        return parse(raw)
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text. Save it with the UTF-8 encoding.") from None
    except RecursionError:
        raise InputError(f"{path}: nested far deeper than any valid file.") from None
    except ValueError as error:
        raise InputError(f"{path}: not valid {language}: {error}. {_remedy(raw, error)}") from None


def _remedy(raw: bytes, error: ValueError) -> str:
    """Quote the place that the parser names; what is wrong there is often invisible."""
    if place := re.search(r"line (\d+),? column (\d+)", str(error)):
        line, column = map(int, place.groups())
        text = "".join(raw.decode(errors="replace").split("\n")[line - 1 : line])
        near = text[max(column - 41, 0) : column + 15]
        if re.search("Cannot (overwrite|declare|mutate|redefine)", str(error)):  # tomllib's words
            example = 'world = { code = "lander.py:Lander", wind = 0.5 }'
            return f"{near!r} sets a key again. Give each key once, as in {example}."
        return f"Fix it near {near!r}, or was it cut short?"
    return "Fix that, or was it cut short?"


def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Make a dict of the pairs, and refuse a key that occurs twice."""
    if len(table := dict(pairs)) < len(pairs):
        raise ValueError(f"the key {mode(key for key, _ in pairs)!r} is given twice; keep one")
    return table
