"""A run's history as a Parquet file."""

from collections.abc import Sequence

import numpy as np
import pyarrow
import pyarrow.parquet

from mtevo_jax.results.run import FinishedRun

# Below this many rows, encoding and compressing a column take longer than they save.
FEW_ROWS = 100


def history_file(run: FinishedRun, columns: dict[str, np.ndarray]) -> bytes:
    """Those columns, which are its history or its validation along the way."""
    rows, name = len(columns["generation"]), run.condition.encode()
    ends = np.arange(rows + 1, dtype=np.int32) * len(name)
    numbers = {"replicate": np.full(rows, run.replicate, np.int32), **columns}
    names = pyarrow.StringArray.from_buffers(rows, *map(pyarrow.py_buffer, (ends, name * rows)))
    table = pyarrow.Table.from_arrays(
        [names, *map(number_column, numbers.values())], ["condition", *numbers]
    )
    file, is_long = pyarrow.BufferOutputStream(), rows > FEW_ROWS
    pyarrow.parquet.write_table(
        table,
        file,
        compression="zstd" if is_long else "none",
        use_dictionary=is_long,
        write_page_checksum=True,
    )
    return file.getvalue().to_pybytes()


def parse_history(content: bytes, columns: Sequence[str] | None = None) -> pyarrow.Table | None:
    """Every column, or those with `stage` and `generation`. None if the file is damaged."""
    try:
        file = pyarrow.parquet.ParquetFile(
            pyarrow.BufferReader(content), page_checksum_verification=True
        )
        names = file.schema_arrow.names if columns is None else ["stage", "generation", *columns]
        table = file.read(names, use_threads=False).select(names)
        table.validate(full=True)
        stage, generation = table["stage"].to_numpy(), table["generation"].to_numpy()
    except (pyarrow.ArrowException, OSError, ValueError, KeyError):
        return None
    is_whole = (
        len(table) == file.metadata.num_rows
        and not any(column.null_count for column in table.columns)
        and _counts_up(stage, generation)
    )
    return table if is_whole else None


def _counts_up(stage: np.ndarray, generation: np.ndarray) -> bool:
    """Whether both count from 0, as they must. Much damage to a file with no checksum shows so."""
    is_start = generation == 0
    if not is_start[:1].any() or not np.array_equal(stage, np.cumsum(is_start) - 1):
        return False
    return np.array_equal(generation, np.arange(len(stage)) - np.flatnonzero(is_start)[stage])


def number_column(values: np.ndarray) -> pyarrow.Array:
    """`pyarrow.array` would import pandas, which takes longer than a short study's writing."""
    data = np.packbits(values, bitorder="little") if values.dtype == bool else values
    buffers = [None, pyarrow.py_buffer(np.ascontiguousarray(data))]
    return pyarrow.Array.from_buffers(pyarrow.from_numpy_dtype(values.dtype), len(values), buffers)
