"""Do the analyses that a folder lacks, on the workers."""

import pkgutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from mtevo_jax.kernel.memory import is_out_of_memory
from mtevo_jax.results.analyses import Analysis
from mtevo_jax.runner.devices import WorkError, own_device
from mtevo_jax.runner.workers import Backend, do_all


@dataclass(frozen=True)
class _Job:
    analysis: Analysis

    @property
    def brief(self) -> bool:
        return True

    def task(self, platform: str) -> Callable[[], Any]:
        return partial(_analyse, self.analysis.function, self.analysis.arguments, platform)


def run_analyses(analyses: Sequence[Analysis], backend: Backend) -> None:
    jobs = [_Job(analysis) for analysis in analyses]
    do_all(backend, jobs, lambda job, result: job.analysis.store(result))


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
