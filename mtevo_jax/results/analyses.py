"""Analyses as a results folder stores them: the result, and a digest of what it was made from."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mtevo_jax.results.writing import write_whole


@dataclass(frozen=True)
class StoredAnalysis:
    inputs: str
    result: Any

    def save(self, path: Path) -> None:
        write_whole(path, json.dumps(vars(self), separators=(",", ":"), allow_nan=False) + "\n")


def load_analysis(path: Path) -> StoredAnalysis | None:
    """None if it is missing or damaged; it can always be made again."""
    try:
        return StoredAnalysis(**json.loads(path.read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        return None
