"""Checkpoints of runs under way: their file, and which of them a folder keeps.

The file is a zip archive, whose checksums show damage. It holds `header.json`, and
`arrays.npz.zst`: NumPy's format, compressed, with a row for each run in every array. Runs of
several shapes are stored in parts: the header has their sizes, and each later part's number goes
before the names of its arrays.
"""

import hashlib
import io
import json
import string
import zipfile
from collections import Counter
from collections.abc import Container, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow

from mtevo_jax.results.access import names_in, read_if_present
from mtevo_jax.results.run import Position, RunName
from mtevo_jax.results.writing import write_whole

KEPT = 2  # for each run, so that a damaged one costs only the work since the one before


@dataclass(frozen=True)
class Checkpoint:
    runs: Sequence[RunName]
    position: Position
    content: bytes  # its file

    @classmethod
    def pack(
        cls, runs: Sequence[RunName], position: Position, *parts: dict[str, np.ndarray]
    ) -> "Checkpoint":
        plain, file = io.BytesIO(), io.BytesIO()
        arrays = {
            f"{n or ''}{name}": one for n, part in enumerate(parts) for name, one in part.items()
        }
        np.savez(plain, allow_pickle=False, **arrays)
        header = {"runs": runs, **position._asdict(), "bytes": plain.tell()}
        header["parts"] = [len(next(iter(part.values()))) for part in parts]
        with zipfile.ZipFile(file, "w") as archive:
            # An entry made so has no date, and the same state gives the same file.
            archive.writestr(zipfile.ZipInfo("header.json"), json.dumps(header))
            packed = pyarrow.compress(plain.getbuffer(), "zstd", asbytes=True)
            archive.writestr(zipfile.ZipInfo("arrays.npz.zst"), packed)
        return cls(runs, position, file.getvalue())

    @classmethod
    def load(cls, path: Path) -> "Checkpoint | None":
        """None if it is missing or damaged. One that cannot be read may be whole, so is refused."""
        if (content := read_if_present(path)) is None:
            return None
        try:
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                header = json.loads(archive.read("header.json"))
                archive.read("arrays.npz.zst")
            runs = [(str(name), int(replicate)) for name, replicate in header["runs"]]
            return cls(runs, Position(int(header["stage"]), int(header["generation"])), content)
        except MemoryError:
            raise
        except Exception:  # zipfile answers damage with errors of many kinds
            return None

    @property
    def file_name(self) -> str:
        batch = hashlib.sha256(json.dumps(self.runs).encode()).hexdigest()[:12]
        return f"{batch}.{self.position.stage}.{self.position.generation:08d}.zip"

    def arrays(self, runs: Sequence[RunName]) -> dict[str, np.ndarray]:
        """With the rows of these runs, which are of one shape."""
        with zipfile.ZipFile(io.BytesIO(self.content)) as archive:
            header = json.loads(archive.read("header.json"))
            packed = archive.read("arrays.npz.zst")
        plain = pyarrow.decompress(packed, header["bytes"], "zstd", asbytes=True)
        places = [
            (n, row)
            for n, size in enumerate(header.get("parts", [len(self.runs)]))
            for row in range(size)
        ]
        place_of = dict(zip(self.runs, places, strict=True))
        prefix, rows = str(place_of[runs[0]][0] or ""), [place_of[run][1] for run in runs]
        with np.load(io.BytesIO(plain), allow_pickle=False) as arrays:
            names = {stored: stored.lstrip(string.digits) for stored in arrays}
            return {
                name: arrays[stored][rows]
                for stored, name in names.items()
                if stored == prefix + name
            }


@dataclass(frozen=True)
class Saved:
    path: Path
    position: Position

    def load(self, parts: Sequence[Sequence[RunName]]) -> Checkpoint | None:
        """A checkpoint that has those runs, which are grouped by their shape."""
        return Checkpoint.load(self.path)


class Checkpoints:
    """A folder's checkpoints. One is deleted when no unfinished run could need it."""

    def __init__(
        self, folder: Path, finished: Container[RunName], ends: Mapping[str, Position] | None = None
    ) -> None:
        """One that lies past its condition's end is of a longer study, and is left for that."""
        self._folder = folder
        self._kept: dict[RunName, list[Saved]] = {}
        self._users: Counter[Path] = Counter()
        self.damaged: list[Path] = []
        found = []
        for path in sorted(folder / name for name in names_in(folder) if name.endswith(".zip")):
            if checkpoint := Checkpoint.load(path):
                found.append((Saved(path, checkpoint.position), checkpoint.runs))
            else:
                self.damaged.append(path)
        for saved, runs in sorted(found, key=lambda pair: pair[0].position):
            within = [
                run for run in runs if saved.position <= (ends or {}).get(run[0], saved.position)
            ]
            self._users[saved.path] += len(runs) - len(within)
            self._keep(saved, [run for run in within if run not in finished])

    def furthest(self) -> dict[RunName, Saved]:
        return {run: kept[-1] for run, kept in self._kept.items() if kept}

    def save(self, checkpoint: Checkpoint) -> None:
        path = self._folder / checkpoint.file_name
        write_whole(path, checkpoint.content)
        self._delete(self._keep(Saved(path, checkpoint.position), checkpoint.runs))

    def release(self, run: RunName) -> None:
        self._delete(self._drop(self._kept.pop(run, [])))

    def tidy(self) -> None:
        """Delete what is damaged, of no more use, or was left half written."""
        every = [*self._folder.glob("*.zip"), *self._folder.glob(".*.draft")]
        self._delete([path for path in every if not self._users[path]])
        with suppress(OSError):
            self._folder.rmdir()

    def _keep(self, saved: Saved, runs: Sequence[RunName]) -> list[Path]:
        older = []
        for run in runs:
            kept = [*self._kept.get(run, []), saved]
            self._kept[run] = kept[-KEPT:]
            older += kept[:-KEPT]
        self._users[saved.path] += len(runs)
        return self._drop(older)

    def _drop(self, dropped: list[Saved]) -> list[Path]:
        self._users.subtract(saved.path for saved in dropped)
        return [path for path in {saved.path for saved in dropped} if not self._users[path]]

    def _delete(self, paths: list[Path]) -> None:
        for path in paths:
            del self._users[path]
            path.unlink(missing_ok=True)


@dataclass(frozen=True)
class StoredRun:
    """A finished run, or else the checkpoint of one."""

    replicate: int
    checkpoint: Checkpoint | None = None
    history: dict[str, np.ndarray] = field(default_factory=dict)
    champions: Sequence[str] = ()  # the text of each stage's file
    scores: Mapping[str, Any] = field(default_factory=dict)
