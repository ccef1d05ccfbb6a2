"""Analyses as a results folder stores them: the result, and a digest of what it was made from."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mtevo_jax.results.integrity import json_checksum
from mtevo_jax.results.writing import write_whole


@dataclass(frozen=True)
class StoredAnalysis:
    inputs: str
    result: Any

    def save(self, path: Path) -> None:
        data = vars(self) | {"checksum": json_checksum(self.result)}
        write_whole(path, json.dumps(data, separators=(",", ":"), allow_nan=False) + "\n")


def load_analysis(path: Path) -> StoredAnalysis | None:
    """None if it is missing, damaged or unreadable; it can always be made again."""
    try:
        data = json.loads(path.read_bytes())
        stored = StoredAnalysis(data["inputs"], data["result"])
    except (OSError, ValueError, TypeError, KeyError):
        return None
    # Version 0.2 and those before it wrote no checksum.
    is_intact = "checksum" not in data or data["checksum"] == json_checksum(stored.result)
    return stored if is_intact else None


@dataclass(frozen=True)
class Analysis:
    """`function(*arguments)` gives plain data, to be stored at `path`.

    The function is named, as `module:name`, so that only workers import what it needs.
    """

    path: Path
    function: str
    arguments: tuple[Any, ...]  # plain data and pydantic models

    def digest(self) -> str:
        text = json.dumps(self.arguments, default=lambda model: model.model_dump())
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    def is_stored(self) -> bool:
        stored = load_analysis(self.path)
        return stored is not None and stored.inputs == self.digest()

    def store(self, result: Any) -> None:
        StoredAnalysis(self.digest(), result).save(self.path)
