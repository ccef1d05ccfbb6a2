"""What is stored of a run: its record, its history and its analyses, with checks for damage."""

import hashlib
import json
import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow
import pyarrow.parquet
import pydantic_core
from pydantic import BaseModel, FiniteFloat

from mtevo_jax.results.files import read_if_present, reading, write_whole

# A batch's history is a row of each column for each run. There, a run that had ended its stage
# while others went on has this for a stage, and a score from along the run has this prefix.
SKIPPED = -1
INVALID_TRIALS = "invalid_trials"  # a part of a champion's score: those that its mean leaves out
ALONG = "along/"

SCENARIO_NAME = re.compile(r"scenarios/[0-9a-f]{16}\.json")
# Our JSON files are one line long, and a Parquet file ends as it begins.
ENDINGS = (b"}\n", b"PAR1")

HISTORY = "history"  # the key of a run's history; any other file's key is its column
VALIDATION = "validation"  # and of its scores along the way

# Below this many rows, encoding and compressing a column take longer than they save.
FEW_ROWS = 100


@dataclass(frozen=True)
class Outcome:
    """A finished run's scores and files.

    Each key is a column of `runs.csv`. Networks and scenarios are the text of their files.
    """

    scores: dict[str, float | None]
    networks: dict[str, str]
    scenarios: dict[str, str]
    tables: dict[str, bytes] = field(default_factory=dict)  # the content of Parquet files


class FinishedRun(NamedTuple):
    condition: str
    replicate: int
    outcome: Outcome
    history: dict[str, np.ndarray]  # columns, with a row for each generation
    generations: int | None = None  # that its last stage was asked for
    validation: dict[str, np.ndarray] | None = None  # with a row for each time along the run


RunName = tuple[str, int]  # a condition's name, and a replicate


class Position(NamedTuple):
    """The last generation that a run has done."""

    stage: int
    generation: int


START = Position(0, -1)


class Stretch(NamedTuple):
    """Some generations of a batch's histories."""

    runs: Sequence[RunName]
    columns: dict[str, np.ndarray]  # each by run and generation

    def table(self) -> Any:
        """A pandas table with the columns of a finished run's history."""
        import pandas as pd  # which is slow, and training does not need it

        ran = self.columns["stage"] != SKIPPED
        names, replicates = (
            np.repeat(own, ran.sum(axis=1)) for own in zip(*self.runs, strict=True)
        )
        columns = {
            name: own[ran] for name, own in self.columns.items() if not name.startswith(ALONG)
        }
        return pd.DataFrame(
            {"condition": names, "replicate": replicates.astype(np.int32)} | columns
        )


# Checks for damage


class StoredFile(NamedTuple):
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
                size = path.stat().st_size
                is_uncut = _has_ending(path, size) if self.size is None else size == self.size
            except FileNotFoundError:
                return False
        return is_uncut or (self.name.endswith(".json") and self.read() is not None)

    def read(self) -> bytes | None:
        """Read its content, or give None if it is missing or damaged."""
        if (content := read_if_present(self.path)) is None:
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


def _has_ending(path: Path, size: int) -> bool:
    with path.open("rb", buffering=0) as file:
        file.seek(max(size - max(map(len, ENDINGS)), 0))
        return file.read().endswith(ENDINGS)


def _is_json(content: bytes) -> bool:
    try:
        json.loads(content)
    except ValueError:
        return False
    return True


# run.json


class RunRecord(BaseModel):
    scores: dict[str, int | FiniteFloat | None]
    files: dict[str, str]
    made_with: dict[str, Any]
    sizes: dict[str, int] = {}
    # A scenario needs none, since it is named by its content.
    checksums: dict[str, str] = {}
    generations: int | None = None  # that its last stage was asked for, if it recorded them

    @classmethod
    def parse(cls, content: bytes, home: str) -> Self | None:
        """Parse a record. Gives None if it is damaged, or belongs in another folder than `home`."""
        try:
            data = json.loads(content)
            record = cls.model_validate(data)
        except ValueError:
            return None
        if "checksum" in data and data["checksum"] != record._own_checksum():
            return None
        is_at_home = all(
            name in (f"{home}/{column}.json", f"{home}/{column}.parquet")
            or SCENARIO_NAME.fullmatch(name)
            for column, name in record.files.items()
        )
        return record if is_at_home else None

    def to_json(self) -> str:
        # The standard library indents in pure Python, which a sweep of short runs would feel.
        data = vars(self) | {"checksum": self._own_checksum()}
        return pydantic_core.to_json(data, indent=1).decode() + "\n"

    def _own_checksum(self) -> str:
        length = [] if self.generations is None else [self.generations]
        return json_checksum([self.scores, self.files, self.sizes, self.checksums, *length])


# Histories


def history_file(run: FinishedRun, columns: dict[str, np.ndarray]) -> bytes:
    """Write columns of a run's history, or of its validation scores, as a Parquet file."""
    rows, name = len(columns["generation"]), run.condition.encode()
    ends = np.arange(rows + 1, dtype=np.int32) * len(name)
    numbers = {"replicate": np.full(rows, run.replicate, np.int32), **columns}
    names = pyarrow.StringArray.from_buffers(rows, *map(pyarrow.py_buffer, (ends, name * rows)))
    arrays = [names, *map(number_column, numbers.values())]
    table = pyarrow.Table.from_arrays(arrays, ["condition", *numbers])
    file, is_long = pyarrow.BufferOutputStream(), rows > FEW_ROWS
    packing = {"compression": "zstd" if is_long else "none", "use_dictionary": is_long}
    pyarrow.parquet.write_table(table, file, write_page_checksum=True, **packing)
    return file.getvalue().to_pybytes()


def parse_history(content: bytes, columns: Sequence[str] | None = None) -> pyarrow.Table | None:
    """Every column, or those with `stage` and `generation`. None if the file is damaged."""
    try:
        source = pyarrow.BufferReader(content)
        file = pyarrow.parquet.ParquetFile(source, page_checksum_verification=True)
        names = file.schema_arrow.names if columns is None else ["stage", "generation", *columns]
        table = file.read(names, use_threads=False).select(names)
        table.validate(full=True)
        stage, generation = table["stage"].to_numpy(), table["generation"].to_numpy()
    except (pyarrow.ArrowException, OSError, ValueError, KeyError):
        return None
    has_gaps = len(table) != file.metadata.num_rows or any(c.null_count for c in table.columns)
    return table if not has_gaps and _counts_up(stage, generation) else None


def _counts_up(stage: np.ndarray, generation: np.ndarray) -> bool:
    """Whether both count from 0, as they must. Much damage to a file with no checksum shows so."""
    is_start = generation == 0
    if not is_start[:1].any() or not np.array_equal(stage, np.cumsum(is_start) - 1):
        return False
    return np.array_equal(generation, np.arange(len(stage)) - np.flatnonzero(is_start)[stage])


def number_column(values: np.ndarray) -> pyarrow.Array:
    """Wrap an array. `pyarrow.array` would import pandas, which is slow."""
    data = np.packbits(values, bitorder="little") if values.dtype == bool else values
    buffers = [None, pyarrow.py_buffer(np.ascontiguousarray(data))]
    return pyarrow.Array.from_buffers(pyarrow.from_numpy_dtype(values.dtype), len(values), buffers)


# Analyses


class StoredAnalysis(NamedTuple):
    inputs: str
    result: Any

    def save(self, path: Path) -> None:
        data = self._asdict() | {"checksum": json_checksum(self.result)}
        write_whole(path, json.dumps(data, separators=(",", ":"), allow_nan=False) + "\n")


def load_analysis(path: Path) -> StoredAnalysis | None:
    """Read an analysis, or give None if that fails. It can always be made again."""
    try:
        data = json.loads(path.read_bytes())
        stored = StoredAnalysis(data["inputs"], data["result"])
    except (OSError, ValueError, TypeError, KeyError):
        return None
    # Version 0.2 and those before it wrote no checksum.
    is_intact = "checksum" not in data or data["checksum"] == json_checksum(stored.result)
    return stored if is_intact else None


class Analysis(NamedTuple):
    """A job for a worker.

    `function(*arguments)` gives plain data, to be stored at `path`.

    The function is named, as `module:name`, so that only workers import what it needs.
    """

    path: Path
    function: str
    arguments: tuple[Any, ...]  # plain data and pydantic models

    def digest(self) -> str:
        text = json.dumps(self.arguments, default=lambda model: model.model_dump())
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    def store(self, result: Any) -> None:
        StoredAnalysis(self.digest(), result).save(self.path)
