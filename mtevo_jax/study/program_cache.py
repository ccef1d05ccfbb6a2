"""Keep compiled programs between commands, in the user's own cache folder."""

import os
import time
import warnings
from contextlib import suppress

import platformdirs

MOST_BYTES = 2**30
MOST_DAYS = 30


def use_program_cache() -> None:
    """Call it before JAX is imported. A user's own JAX_COMPILATION_CACHE_DIR stands."""
    # JAX compiles again what it cannot read or write, as when two workers meet on an entry.
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")
    if "JAX_COMPILATION_CACHE_DIR" in os.environ:
        return
    with suppress(OSError):  # with no folder, or while another worker prunes it
        folder = platformdirs.user_cache_path("mtevo-jax") / "programs"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")

        # JAX's own eviction stops for good if a process is killed while it writes.
        total, oldest = 0, time.time() - MOST_DAYS * 86_400
        entries = [(path.stat(), path) for path in folder.iterdir()]
        for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
            total += status.st_size
            if total > MOST_BYTES or status.st_mtime < oldest:
                path.unlink()
