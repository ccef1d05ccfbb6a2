"""Trace a user's own code before a folder is touched, so that a fault costs seconds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from mtevo_jax.study.batches import programs_of
from mtevo_jax.study.devices import own_device
from mtevo_jax.study.settings import Condition
from mtevo_jax.study.workers import Site, do_all

MOST_REHEARSED = 12


@dataclass(frozen=True)
class Rehearsal:
    condition: Condition
    seed: int
    brief: bool = True

    def task(self, platform: str) -> Callable[[], None]:
        return partial(_rehearse, self, platform)


def rehearse(conditions: Sequence[Condition], seed: int, site: Site) -> None:
    """Enough of them to meet each program that holds such code."""
    jobs: list[Rehearsal] = []
    met: set[object] = set()
    for condition in conditions:
        if condition.own_code and not met.issuperset(programs_of(condition)):
            met.update(programs_of(condition))
            jobs.append(Rehearsal(condition, seed))
            if len(jobs) == MOST_REHEARSED:
                break
    if jobs:
        do_all(site, jobs, lambda job, result: None)


def _rehearse(job: Rehearsal, platform: str) -> None:
    own_device(platform)
    from mtevo_jax.engine.conformance import blaming, check_shapes

    with blaming(f"the condition {job.condition.name}"):
        plan = job.condition.plan(job.seed, 0)
        evolver = plan.evolver
        for number, stage in enumerate(plan.stages):
            evolver = plan.restarts.get(number, evolver)
            parts = check_shapes(evolver, stage.problem)
        for problem in plan.held_out:
            check_shapes(evolver, problem, breeding=False)
        job.condition.check_parts(parts)
