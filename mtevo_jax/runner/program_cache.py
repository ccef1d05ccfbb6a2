"""Keep compiled programs between commands, in the user's own cache folder."""

import os
import re
import warnings
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow

from mtevo_jax.kernel.caches import discard, usual_folder

READ_ERROR = re.compile(r"Error reading persistent compilation cache entry for '([\w.-]+)'")
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


def use_program_cache() -> None:
    """Call it before JAX is imported. A user's own JAX_COMPILATION_CACHE_DIR stands."""
    # We prune the folder, since JAX's own eviction stops for good if a writer is killed.
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ and (folder := usual_folder()):
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    # JAX compiles again what it cannot read or write, as when two workers meet on an entry.
    warnings.filterwarnings("ignore", "Error writing persistent compilation cache")
    warnings.filterwarnings("always", READ_ERROR.pattern)
    warnings.showwarning = partial(_mend_or_show, warnings.showwarning)


def _mend_or_show(
    show: Callable[..., None], message: Warning | str, *place: Any, **more: Any
) -> None:
    """JAX never replaces an entry that exists, and tells of a damaged one only by a warning.

    That comes before it compiles, so it stores the program again if the entry is deleted now.
    """
    if not (found := READ_ERROR.match(str(message))):
        show(message, *place, **more)
        return
    # The warning names the program's function, which may have many entries.
    for path in Path(os.environ.get("JAX_COMPILATION_CACHE_DIR", "")).glob(f"{found[1]}-*-cache"):
        if not _unpacks(path):
            discard(path)


def _unpacks(path: Path) -> bool:
    """JAX compresses an entry with zstd if Python has that, and else with zlib."""
    try:
        content = path.read_bytes()
        if content.startswith(ZSTD_MAGIC):
            pyarrow.input_stream(pyarrow.py_buffer(content), compression="zstd").read()
        else:
            zlib.decompress(content)
    except (OSError, zlib.error):
        return False
    return True
