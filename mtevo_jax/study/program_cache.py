"""Keep compiled programs between commands, in the user's own cache folder."""

import os
import warnings

from mtevo_jax.kernel.caches import usual_folder


def use_program_cache() -> None:
    """Call it before JAX is imported. A user's own JAX_COMPILATION_CACHE_DIR stands."""
    # JAX compiles again what it cannot read or write, as when two workers meet on an entry.
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")
    # We prune the folder, since JAX's own eviction stops for good if a writer is killed.
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ and (folder := usual_folder()):
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
