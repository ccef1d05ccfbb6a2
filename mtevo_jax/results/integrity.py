"""Tell a run's whole files from those that are missing, cut short or changed."""

import hashlib
import json
import os
import re
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mtevo_jax.results.access import read_if_present, reading

SCENARIO_NAME = re.compile(r"scenarios/[0-9a-f]{16}\.json")
# Our JSON files are one line long, and a Parquet file ends as it begins.
ENDINGS = (b"}\n", b"PAR1")


@dataclass(frozen=True)
class StoredFile:
    """A file of a run. Version 0.2 and those before it recorded no size and no checksum."""

    folder: Path
    name: str
    size: int | None = None
    checksum: str | None = None

    @property
    def path(self) -> Path:
        return self.folder / self.name

    def looks_whole(self) -> bool:
        """A quick test, which does not read a file of the right size."""
        path = self.path
        with reading(path):
            try:
                is_uncut = (
                    _has_ending(path) if self.size is None else path.stat().st_size == self.size
                )
            except FileNotFoundError:
                return False
        return is_uncut or (self.name.endswith(".json") and self.read() is not None)

    def read(self) -> bytes | None:
        """None if it is missing or damaged."""
        content = read_if_present(self.path)
        if content is None:
            return None
        if self.name.endswith(".json"):
            content = content.replace(b"\r\n", b"\n")  # as git may have changed them
        return content if self._is_intact(content) else None

    def _is_intact(self, content: bytes) -> bool:
        if self.checksum is not None:
            return checksum(content) == self.checksum
        if SCENARIO_NAME.fullmatch(self.name):
            return scenario_name(content) == self.name
        return not self.name.endswith(".json") or _is_json(content)


def checksum(content: bytes) -> str:
    return f"{zlib.crc32(content):08x}"


def json_checksum(data: Any) -> str:
    """The checksum of plain values, however their file is laid out."""
    return checksum(json.dumps(data).encode())


def scenario_name(content: bytes) -> str:
    return f"scenarios/{hashlib.sha256(content).hexdigest()[:16]}.json"


def _has_ending(path: Path) -> bool:
    with path.open("rb", buffering=0) as file:
        file.seek(max(file.seek(0, os.SEEK_END) - max(map(len, ENDINGS)), 0))
        return file.read().endswith(ENDINGS)


def _is_json(content: bytes) -> bool:
    try:
        json.loads(content)
    except ValueError:
        return False
    return True
