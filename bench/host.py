"""What a run costs the host, in sweeps of runs of one generation, and what a dry run takes."""

import tempfile
from argparse import Namespace
from pathlib import Path
from typing import Any

from commands import as_text, run

__all__ = ["as_text", "measure"]


def sweep(folder: str, conditions: int) -> Path:
    rates = [round(n / conditions, 6) for n in range(1, conditions + 1)]
    path = Path(folder, f"sweep-{conditions}.toml")
    path.write_text(f"stages = ['both']\n[sweep]\ncrossover_rate = {rates}\n")
    return path


def measure(arguments: Namespace) -> dict[str, Any]:
    """10,000 runs less 2,000, on one worker. Conditions share each replicate's scenarios."""
    figures = {}
    with tempfile.TemporaryDirectory() as cache, tempfile.TemporaryDirectory() as folder:
        for conditions in (100, 1):
            options = sweep(folder, conditions), "--generations", 1, "--workers", 1, "--replicates"
            _, few, many = (
                run(*options, n // conditions, cache=cache).seconds for n in (2000, 2000, 10_000)
            )
            figures[f"ms_a_run_of_{conditions}_conditions"] = 1e3 * (many - few) / 8000
        for conditions in (1000, 100_000):
            options = sweep(folder, conditions), "--dry-run", "--replicates", 10**6 // conditions
            figures[f"dry_run_of_{conditions}_seconds"] = run(*options, cache=cache).seconds
    return {"host": figures}
