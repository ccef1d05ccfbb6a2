"""A run's last archive as a Parquet file: a row for each member, with its network."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow
import pyarrow.parquet
from pydantic import BaseModel

from mtevo_jax.inputs.errors import InputError
from mtevo_jax.networks.files import SavedNetwork
from mtevo_jax.results.folder import ResultsFolder, Row
from mtevo_jax.results.records import parquet_file

HEADER_KEY = b"mtevo"  # in the file's metadata
NETWORK = "network"
ADDED = "qd_offset_added"
RAISED = ["qd_score", ADDED, "cells"]  # the columns that `with_shared_offset` sets


class ArchiveHeader(BaseModel):
    """What all the members share. Only an archive of cells has the last four."""

    descriptors: list[str]  # the columns of the descriptor
    rules: dict[str, Any]  # the world's keys of a network's file
    ranges: list[tuple[float, float]] | None = None
    qd_offset: float | None = None
    shape: list[int] | None = None  # of a grid
    centres: list[list[float]] | None = None  # of Voronoi cells


def archive_file(
    places: np.ndarray,
    fitness: np.ndarray,
    descriptors: np.ndarray,
    parts: Mapping[str, np.ndarray],
    networks: Sequence[str],
    header: ArchiveHeader,
) -> bytes:
    """Write an archive as a Parquet file.

    `places` number the members' cells, and `networks` are the text of their files.
    """
    place = "place" if header.ranges is None else "cell"
    columns = {place: places.astype(np.int32), "fitness": fitness}
    given, dimensions = header.descriptors, descriptors.shape[1]
    if len(given) != dimensions:  # a user's code has not named them
        given = [f"descriptor_{n}" for n in range(dimensions)]
    for name, values in zip(given, descriptors.T, strict=True):
        columns[_free(name, [*columns, NETWORK, "samples", "novelty"], "descriptor")] = values
    header = header.model_copy(update={"descriptors": list(columns)[2:]})
    for name, values in parts.items():
        columns[_free(name, [*columns, NETWORK], "part")] = values
    texts = [text.encode() for text in networks]
    ends = np.cumsum([0, *map(len, texts)], dtype=np.int64)
    buffers = map(pyarrow.py_buffer, (ends, b"".join(texts)))
    columns[NETWORK] = pyarrow.LargeStringArray.from_buffers(len(texts), *buffers)
    metadata = {HEADER_KEY: header.model_dump_json()}
    return parquet_file(columns, metadata, compression="zstd", use_dictionary=False)


@dataclass(frozen=True)
class StoredArchive:
    header: ArchiveHeader
    members: Any  # a pandas table

    @classmethod
    def load(cls, path: Path, *, with_networks: bool = False) -> Self:
        try:
            with pyarrow.parquet.ParquetFile(path) as file:
                schema = file.schema_arrow
                header = ArchiveHeader.model_validate_json((schema.metadata or {})[HEADER_KEY])
                names = [name for name in schema.names if with_networks or name != NETWORK]
                return cls(header, file.read(names).to_pandas())
        except (pyarrow.ArrowException, OSError, KeyError, ValueError):
            raise InputError(f"{path} is no archive, or is damaged.") from None

    def network(self, row: int, source: str) -> SavedNetwork:
        """Get one member's network, if they were loaded. `source` names the archive in messages."""
        data = json.loads(self.members[NETWORK].iloc[row])
        return SavedNetwork(f"row {row} of {source}", data | self.header.rules)


def with_shared_offset(folder: ResultsFolder, rows: Sequence[Row]) -> list[Row]:
    """Recompute the runs' QD scores so that no elite lowers its archive's score.

    If one would, every offset is raised by the same amount, which is the least that will do.
    """
    archives = {}
    for number, row in enumerate(rows):
        if (row.get("coverage") or 0) > 0:
            with suppress(InputError):  # the report names a damaged file
                archive = StoredArchive.load(folder.file(row["archive"]))
                gains = archive.members.fitness.astype(float) + archive.header.qd_offset
                archives[number] = gains.min(), gains.sum(), len(gains)
    raised = list(rows)
    if (added := -min((least for least, *_ in archives.values()), default=0)) > 0:
        for number, (_, total, count) in archives.items():
            values = total + count * added, added, round(count / rows[number]["coverage"])
            raised[number] = rows[number] | dict(zip(RAISED, values, strict=True))
    return raised


def added_when_full(runs: Any) -> dict[str, float]:
    """By condition, what the raised offset adds to the QD score of a full archive."""
    added = (runs[ADDED] * runs.cells).groupby(runs.condition).max().dropna()
    return defaultdict(float, added)


def write_runs(folder: ResultsFolder, rows: list[Row]) -> None:
    """Write `runs.csv`. A run that needs a higher offset has recorded no QD score of its own."""
    needs_raising = any(row.get("qd_score", 0) is None for row in rows)
    folder.write_table(with_shared_offset(folder, rows) if needs_raising else rows)


def _free(name: str, taken: Sequence[str], role: str) -> str:
    """A user's name for a column must not replace one of ours."""
    return _free(f"{role}_{name}", taken, role) if name in taken else name
