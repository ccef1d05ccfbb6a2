"""Checkpoints of runs under way: their file, and which of them a folder keeps.

The file is a zip archive, whose checksums show damage. It holds `header.json`, and
`arrays.npz.zst`: NumPy's format, compressed, with a row for each run in every array. Runs of
several shapes are stored in parts: the header has their sizes, and each later part's number goes
before the names of its arrays.
"""

import hashlib
import io
import json
import re
import shutil
import zipfile
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow

from mtevo_jax.results.files import names_in, read_if_present, write_whole
from mtevo_jax.results.folder import ResultsFolder
from mtevo_jax.results.records import ALONG, SKIPPED, Position, RunName, Stretch

Arrays = dict[str, np.ndarray]
Ends = Mapping[str, Position]  # by condition

KEPT = 2  # for each run, so that a damaged one costs only the work since the one before

# The stages show where each run's rows lie among the batch's.
KEPT_COLUMNS = ("history/stage", f"history/{ALONG}")


@dataclass(frozen=True)
class Checkpoint:
    runs: Sequence[RunName]
    position: Position
    content: bytes  # its file

    @classmethod
    def pack(cls, runs: Sequence[RunName], position: Position, *parts: Arrays) -> Self:
        plain, file = io.BytesIO(), io.BytesIO()
        arrays = {f"{n or ''}{key}": own[key] for n, own in enumerate(parts) for key in own}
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
        """Read a checkpoint, or give None if it is missing or damaged. An unreadable one raises."""
        if (content := read_if_present(path)) is None:
            return None
        try:
            header, _ = _entries(content)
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
        """Unpack the rows of these runs, which must have one shape."""
        own, arrays = next(part for part in self.parts() if runs[0] in part[0])
        rows = list(map({run: row for row, run in enumerate(own)}.__getitem__, runs))
        return {name: array[rows] for name, array in arrays.items()}

    def parts(self, group: str = "") -> Iterator[Stretch]:
        """Each part's runs and arrays, or just the arrays whose names begin with `group`."""
        header, packed = _entries(self.content)
        plain = pyarrow.decompress(packed, header["bytes"], "zstd", asbytes=True)
        runs = iter(self.runs)
        with np.load(io.BytesIO(plain), allow_pickle=False) as arrays:
            for number, size in enumerate(header.get("parts", [len(self.runs)])):
                start = f"{number or ''}{group}"
                names = [name[len(start) :] for name in arrays if re.match(rf"{start}\D", name)]
                yield Stretch([*islice(runs, size)], {name: arrays[start + name] for name in names})


def _entries(content: bytes) -> tuple[dict[str, Any], bytes]:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return json.loads(archive.read("header.json")), archive.read("arrays.npz.zst")


@dataclass(frozen=True)
class Saved:
    path: Path
    position: Position

    def load(self, parts: Sequence[Sequence[RunName]]) -> Checkpoint | None:
        """A checkpoint that has those runs, which are grouped by their shape."""
        return Checkpoint.load(self.path)


class Checkpoints:
    """A folder's checkpoints. One is deleted when no unfinished run could need it."""

    def __init__(self, folder: Path, finished: Container[RunName], ends: Ends) -> None:
        """A checkpoint past its condition's end belongs to a longer study, and is kept for it."""
        self._folder = folder
        self._kept: dict[RunName, list[Saved]] = {}
        self._users: Counter[Path] = Counter()  # the runs that may need each file
        self.damaged: list[Path] = []
        found = []
        for path in sorted(folder / name for name in names_in(folder) if name.endswith(".zip")):
            if checkpoint := Checkpoint.load(path):
                found.append((Saved(path, checkpoint.position), checkpoint.runs))
            else:
                self.damaged.append(path)
        for saved, runs in sorted(found, key=lambda pair: pair[0].position):
            within = [run for run in runs if saved.position <= ends.get(run[0], saved.position)]
            self._users[saved.path] += len(runs) - len(within)
            self._keep(saved, [run for run in within if run not in finished])

    def furthest(self) -> dict[RunName, Saved]:
        return {run: kept[-1] for run, kept in self._kept.items()}

    def history(self) -> Any:
        """A pandas table of the histories so far of the runs under way.

        It only reads, so another process may be running them.
        """
        import pandas as pd

        furthest, tables = self.furthest(), []
        for saved in dict.fromkeys(furthest.values()):
            if not (checkpoint := Checkpoint.load(saved.path) or self._successor(saved.path)):
                continue
            for runs, columns in checkpoint.parts("history/"):
                if rows := [row for row, run in enumerate(runs) if furthest.get(run) == saved]:
                    own = {name: column[rows] for name, column in columns.items()}
                    tables.append(Stretch([runs[row] for row in rows], own).table())
        return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()

    def _successor(self, deleted: Path) -> Checkpoint | None:
        """A later checkpoint of the same batch, or None if its runs have finished."""
        batch = deleted.name.partition(".")[0]
        later = sorted(self._folder / n for n in names_in(self._folder) if n.startswith(batch))
        return next(filter(None, map(Checkpoint.load, reversed(later))), None)

    def save(self, checkpoint: Checkpoint) -> None:
        """Store a checkpoint. The next `release` deletes any that it makes needless."""
        path = self._folder / checkpoint.file_name
        write_whole(path, checkpoint.content)
        self._keep(Saved(path, checkpoint.position), checkpoint.runs)

    def release(self, finished: Iterable[RunName]) -> None:
        """Forget those runs, and delete the checkpoints that no other run needs."""
        self._users.subtract(saved.path for run in finished for saved in self._kept.pop(run, []))
        for path in [path for path, users in self._users.items() if not users]:
            del self._users[path]
            path.unlink(missing_ok=True)

    def tidy(self) -> None:
        """Delete what is damaged, of no more use, or was left half written."""
        for path in [*self._folder.glob("*.zip"), *self._folder.glob(".*.draft")]:
            if not self._users[path]:
                path.unlink(missing_ok=True)
        with suppress(OSError):
            self._folder.rmdir()

    def _keep(self, saved: Saved, runs: Sequence[RunName]) -> None:
        self._users[saved.path] += len(runs)
        for run in runs:
            kept = self._kept.setdefault(run, [])
            kept.append(saved)
            if len(kept) > KEPT:
                self._users[kept.pop(0).path] -= 1


@dataclass(frozen=True)
class StoredRun:
    """A finished run, or else the checkpoint of one."""

    replicate: int
    checkpoint: Checkpoint | None = None
    history: dict[str, np.ndarray] = field(default_factory=dict)
    champions: Sequence[str] = ()  # the text of each stage's file
    scores: Mapping[str, Any] = field(default_factory=dict)


# Last states, from which finished runs are extended. Each is a batch's last checkpoint, without
# the columns that its runs' histories hold.


def without_history(arrays: Arrays) -> Arrays:
    kept = (n for n in arrays if not n.startswith("history/") or n.startswith(KEPT_COLUMNS))
    return {name: arrays[name] for name in kept}


@dataclass(frozen=True)
class LastState(Saved):
    folder: ResultsFolder

    def load(self, parts: Sequence[Sequence[RunName]]) -> Checkpoint | None:
        """A whole checkpoint of those runs. None if any history is damaged, so they start again."""
        if state := Checkpoint.load(self.path):
            with suppress(KeyError, ValueError):  # a damaged history's `InputError` included
                whole = [self._with_history(state.arrays(runs), runs) for runs in parts]
                return Checkpoint.pack([*chain(*parts)], state.position, *whole)
        return None

    def _with_history(self, arrays: Arrays, runs: Sequence[RunName]) -> Arrays:
        ran, columns = arrays["history/stage"] != SKIPPED, {}
        tables = [self.folder.history(*run) for run in runs]
        for name in tables[0].column_names[2:]:
            values = np.concatenate([table[name].to_numpy() for table in tables])
            columns[f"history/{name}"] = column = np.zeros(ran.shape, values.dtype)
            column[ran] = values
        return columns | arrays


class LastStates:
    """A folder's last states. One is deleted once all its runs have been replaced."""

    def __init__(self, folder: ResultsFolder, stopped: dict[RunName, int], extended: bool) -> None:
        """`stopped` has the length of each run that is still to be extended."""
        self._folder = folder
        self.of_run: dict[RunName, Saved] = {}
        self._runs: dict[Path, tuple[int, Sequence[RunName]]] = {}
        # Reading them all is slow, and of no use in a folder that was never extended.
        if not (stopped or extended):
            return
        for name in sorted(names_in(folder.states_path)):
            if state := Checkpoint.load(path := folder.states_path / name):
                length = state.position.generation
                self._runs[path] = length, state.runs
                saved = LastState(path, state.position, folder)
                self.of_run |= {run: saved for run in state.runs if stopped.get(run) == length}

    def save(self, state: Checkpoint) -> None:
        write_whole(self._folder.states_path / state.file_name, state.content)

    def tidy(self, keeps_any: bool) -> None:
        """Delete the states whose runs have all been extended since, or else every one."""
        if not keeps_any and self._folder.states_path.is_dir():
            shutil.rmtree(self._folder.states_path)
        for path, (length, runs) in self._runs.items():
            records = (self._folder.record(*run) for run in runs)
            if all(record and (record.generations or 0) > length for record in records):
                path.unlink(missing_ok=True)
