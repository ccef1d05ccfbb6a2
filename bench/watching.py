"""What a callback that reads every generation adds to a study."""

import os
import tempfile
import time
from argparse import Namespace
from typing import Any
from unittest.mock import patch

from commands import as_text

import mtevo_jax as mt

__all__ = ["as_text", "measure"]

# Generations and replicates.
STUDIES = {"long_runs": (10_000, 8), "short_runs": (35, 1000)}


def seconds(generations: int, replicates: int, callback: Any) -> float:
    study = {"stages": ["both"], "generations": generations, "replicates": replicates}
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        mt.run_study(study, folder, report=False, device="cpu", callback=callback)
        return time.perf_counter() - started


def measure(arguments: Namespace) -> dict[str, Any]:
    """The best of five studies of each kind, interleaved, on all the cores."""
    with tempfile.TemporaryDirectory() as cache:
        # Compiling in every study would hide the callback's cost in its own noise.
        settings = {"JAX_ENABLE_COMPILATION_CACHE": "true", "JAX_COMPILATION_CACHE_DIR": cache}
        with patch.dict(os.environ, settings):
            return {"watching": compare()}


def compare() -> dict[str, float]:
    figures, kept = {}, []
    for name, size in STUDIES.items():
        callbacks = None, lambda condition, replicate, rows: kept.append(rows.best.max())
        rounds = [[seconds(*size, callback) for callback in callbacks] for _ in range(5)]
        plain, watched = map(min, zip(*rounds, strict=True))
        figures |= {f"{name}_seconds": plain, f"{name}_watched_over_plain": watched / plain}
    return figures
