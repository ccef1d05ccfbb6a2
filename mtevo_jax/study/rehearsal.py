"""Trace a user's own code before a folder is touched, so that a fault costs seconds."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice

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
    own = each_program([condition for condition in conditions if condition.own_code])
    if jobs := [Rehearsal(condition, seed) for condition in own]:
        do_all(site, jobs, lambda job, result: None)


def each_program(conditions: Sequence[Condition]) -> Iterator[Condition]:
    """Those that bring a program that no earlier one has, up to a limit."""
    met: set[object] = set()
    new = (condition for condition in conditions if not met.issuperset(programs_of(condition)))
    for condition in islice(new, MOST_REHEARSED):
        met.update(programs_of(condition))
        yield condition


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
