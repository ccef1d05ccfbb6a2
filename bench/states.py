"""What keeping the runs' last states adds to sweeps of short runs."""

import tempfile
from argparse import Namespace
from typing import Any

from commands import as_text, run
from host import sweep

__all__ = ["as_text", "measure"]

# Generations, and the replicates of 100 conditions. At 35, runs are long enough to keep a state.
SWEEPS = {1: 30, 35: 8, 100: 3}


def measure(arguments: Namespace) -> dict[str, Any]:
    """The best of three commands of each kind, interleaved on one worker."""
    figures = {}
    with tempfile.TemporaryDirectory() as cache, tempfile.TemporaryDirectory() as folder:
        for generations, replicates in SWEEPS.items():
            options = [sweep(folder, 100), "--generations", generations, "--replicates", replicates]
            rounds = [
                [
                    run(*options, "--workers", 1, *more, cache=cache).seconds
                    for more in ([], ["--drop-states"])
                ]
                for _ in range(3)
            ]
            kept, dropped = map(min, zip(*rounds, strict=True))
            figures[f"kept_over_dropped_at_{generations}_generations"] = kept / dropped
    return {"states": figures}
