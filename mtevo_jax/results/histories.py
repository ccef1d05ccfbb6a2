"""A run's history as a Parquet file."""

import numpy as np
import pyarrow
import pyarrow.parquet

from mtevo_jax.results.run import FinishedRun

# Below this many rows, encoding and compressing a column take longer than they save.
FEW_ROWS = 100


def history_file(run: FinishedRun) -> bytes:
    rows, name = len(run.history["generation"]), run.condition.encode()
    ends = np.arange(rows + 1, dtype=np.int32) * len(name)
    numbers = {"replicate": np.full(rows, run.replicate, np.int32), **run.history}
    names = pyarrow.StringArray.from_buffers(rows, *map(pyarrow.py_buffer, (ends, name * rows)))
    table = pyarrow.Table.from_arrays(
        [names, *map(_column, numbers.values())], ["condition", *numbers]
    )
    file, is_long = pyarrow.BufferOutputStream(), rows > FEW_ROWS
    pyarrow.parquet.write_table(
        table, file, compression="zstd" if is_long else "none", use_dictionary=is_long
    )
    return file.getvalue().to_pybytes()


def _column(values: np.ndarray) -> pyarrow.Array:
    """`pyarrow.array` would import pandas, which takes longer than a short study's writing."""
    data = np.packbits(values, bitorder="little") if values.dtype == bool else values
    buffers = [None, pyarrow.py_buffer(np.ascontiguousarray(data))]
    return pyarrow.Array.from_buffers(pyarrow.from_numpy_dtype(values.dtype), len(values), buffers)
