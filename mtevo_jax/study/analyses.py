"""Do the analyses that a folder lacks, on the workers."""

import hashlib
import json
import pkgutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from mtevo_jax.results.analyses import StoredAnalysis, load_analysis
from mtevo_jax.study.devices import Device
from mtevo_jax.study.workers import Workers


@dataclass(frozen=True)
class Analysis:
    """`function(*arguments)` gives plain data, to be stored at `path`.

    The function is named, as `module:name`, so that only workers import what it needs.
    """

    path: Path
    function: str
    arguments: tuple[Any, ...]  # plain data and pydantic models

    def digest(self) -> str:
        text = json.dumps(self.arguments, default=lambda model: model.model_dump())
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    def is_stored(self) -> bool:
        stored = load_analysis(self.path)
        return stored is not None and stored.inputs == self.digest()


def run_analyses(analyses: Sequence[Analysis], device: Device, workers: int | None) -> None:
    if not analyses:
        return
    jobs = (partial(_analyse, number, analysis) for number, analysis in enumerate(analyses))
    with Workers(min(device.workers(workers), len(analyses)), device.worker_environment()) as pool:
        for number, result in pool.results(jobs, lambda cost: None):
            StoredAnalysis(analyses[number].digest(), result).save(analyses[number].path)


def _analyse(number: int, analysis: Analysis, report: Callable[[float], None]) -> tuple[int, Any]:
    return number, pkgutil.resolve_name(analysis.function)(*analysis.arguments)
