"""What is stored of a run: its record, its history and its analyses, with checks for damage."""

import hashlib
import json
import re
import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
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
        counts = ran.sum(axis=1)
        names, replicates = (np.repeat(own, counts) for own in zip(*self.runs, strict=True))
        kept = {name: own[ran] for name, own in self.columns.items() if not name.startswith(ALONG)}
        return pd.DataFrame({"condition": names, "replicate": replicates.astype(np.int32)} | kept)


# Checks for damage. Version 0.2 and those before it recorded no size and no checksum.


def looks_whole(folder: Path, name: str, size: int | None, expected: str | None) -> bool:
    """A quick test of a run's file, which does not read one of the right size."""
    path = folder / name
    with reading(path), suppress(FileNotFoundError):
        found = path.stat().st_size
        if found == size or (size is None and _has_ending(path, found)):
            return True
    return name.endswith(".json") and read_intact(folder, name, expected) is not None


def read_intact(folder: Path, name: str, expected: str | None) -> bytes | None:
    """Read a run's file, or give None if it is missing or damaged. `expected` is its checksum."""
    if (content := read_if_present(folder / name)) is None:
        return None
    if is_json := name.endswith(".json"):
        content = content.replace(b"\r\n", b"\n")  # as git may have changed them
    if expected is not None:
        return content if checksum(content) == expected else None
    if SCENARIO_NAME.fullmatch(name):
        return content if scenario_name(content) == name else None
    with suppress(ValueError):
        if is_json:
            json.loads(content)
        return content
    return None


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
        for column, name in record.files.items():
            is_own = name in (f"{home}/{column}.json", f"{home}/{column}.parquet")
            if not is_own and not SCENARIO_NAME.fullmatch(name):
                return None
        return record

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
    names = pyarrow.StringArray.from_buffers(rows, *map(pyarrow.py_buffer, (ends, name * rows)))
    whole = {"condition": names, "replicate": np.full(rows, run.replicate, np.int32), **columns}
    codec = "zstd" if (is_long := rows > FEW_ROWS) else "none"
    return parquet_file(whole, compression=codec, use_dictionary=is_long, write_page_checksum=True)


def parquet_file(columns: Mapping[str, Any], metadata: Any = None, **options: Any) -> bytes:
    """Write columns of NumPy's or of Arrow's, with those options of `write_table`."""
    arrays = [_wrapped(own) if isinstance(own, np.ndarray) else own for own in columns.values()]
    table = pyarrow.Table.from_arrays(arrays, list(columns), metadata=metadata)
    file = pyarrow.BufferOutputStream()
    pyarrow.parquet.write_table(table, file, **options)
    return file.getvalue().to_pybytes()


def parse_history(
    content: bytes, columns: list[str] | None = None, kind: str = HISTORY
) -> pyarrow.Table | None:
    """An Arrow table of every column, or of those with `stage` and `generation`.

    Gives None if the file is damaged. Validation scores may skip generations.
    """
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
    return table if not has_gaps and (kind != HISTORY or _counts_up(stage, generation)) else None


def _counts_up(stage: np.ndarray, generation: np.ndarray) -> bool:
    """Whether both count from 0, as they must. Much damage to a file with no checksum shows so."""
    is_start = generation == 0
    if not is_start[:1].any() or not np.array_equal(stage, np.cumsum(is_start) - 1):
        return False
    return np.array_equal(generation, np.arange(len(stage)) - np.flatnonzero(is_start)[stage])


def _wrapped(values: np.ndarray) -> pyarrow.Array:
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
    with suppress(OSError, ValueError, TypeError, KeyError):
        data = json.loads(path.read_bytes())
        # Version 0.2 and those before it wrote no checksum.
        if "checksum" not in data or data["checksum"] == json_checksum(data["result"]):
            return StoredAnalysis(data["inputs"], data["result"])
    return None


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
