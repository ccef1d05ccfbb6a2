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
from mtevo_jax.runner.devices import own_device
from mtevo_jax.runner.workers import Backend, WorkError, do_all, is_out_of_memory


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

    @property
    def brief(self) -> bool:
        return True

    def task(self, platform: str) -> Callable[[], Any]:
        return partial(_analyse, self.function, self.arguments, platform)


def run_analyses(analyses: Sequence[Analysis], backend: Backend) -> None:
    do_all(
        backend, analyses, lambda job, result: StoredAnalysis(job.digest(), result).save(job.path)
    )


def _analyse(function: str, arguments: tuple[Any, ...], platform: str) -> Any:
    device = own_device(platform)
    import jax

    try:
        with jax.default_device(device):
            return pkgutil.resolve_name(function)(*arguments)
    except Exception as error:
        if not is_out_of_memory(error):
            raise
    raise WorkError("an analysis ran out of memory. Free some, or use fewer --workers.")
