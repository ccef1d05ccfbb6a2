"""Trace a user's own code before a folder is touched, so that a fault costs seconds."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice

from mtevo_jax.inputs.blame import blaming
from mtevo_jax.inputs.errors import InputError, sentence
from mtevo_jax.results.manifest import Program
from mtevo_jax.runner.devices import own_device
from mtevo_jax.runner.workers import Backend, do_all
from mtevo_jax.study.condition import Condition
from mtevo_jax.study.study import Study

MAX_CHECKED = 12  # programs whose parts get every check; the others are only traced
MAX_SAMPLED_RUNS = 16  # whose data go into the digests, besides each condition's first
MAX_IN_A_JOB = 500


@dataclass(frozen=True)
class Preflight:
    """Conditions that share their programs, and so are traced once."""

    conditions: Sequence[Condition]
    seed: int
    replicates: int
    checks_the_first: bool
    brief: bool = True

    def task(self, platform: str) -> Callable[[], dict[str, Program]]:
        return partial(_trace, self, platform)


def preflight(
    conditions: Sequence[Condition], study: Study, backend: Backend
) -> dict[str, Program]:
    """What each condition computes. A fault in the code raises a `ConformanceError`."""
    alike: dict[object, list[Condition]] = {}
    for condition in conditions:
        alike.setdefault(condition.programs, []).append(condition)
    checked = {condition.name for condition in each_program(conditions)}
    replicates = min(study.replicates, 1 + MAX_SAMPLED_RUNS // max(len(conditions), 1))
    jobs = [
        Preflight(group[n : n + MAX_IN_A_JOB], study.seed, replicates, group[n].name in checked)
        for group in alike.values()
        for n in range(0, len(group), MAX_IN_A_JOB)
    ]
    programs: dict[str, Program] = {}
    if jobs:
        do_all(backend, jobs, lambda job, result: programs.update(result))
    return {condition.name: programs[condition.name] for condition in conditions}


def each_program(conditions: Sequence[Condition]) -> Iterator[Condition]:
    """Those that bring a program that no earlier one has, up to a limit."""
    met: set[object] = set()
    new = (condition for condition in conditions if not met.issuperset(condition.programs))
    for condition in islice(new, MAX_CHECKED):
        met.update(condition.programs)
        yield condition


def _trace(job: Preflight, platform: str) -> dict[str, Program]:
    own_device(platform)
    from mtevo_jax.engine.conformance import check_shapes
    from mtevo_jax.engine.cycles import Cycle, each_problem
    from mtevo_jax.engine.one_by_one import unwrapped
    from mtevo_jax.kernel.digests import Digester
    from mtevo_jax.runner.plan import RunPlan
    from mtevo_jax.runner.programs import program_of

    programs, digester = {}, Digester()
    for number, condition in enumerate(job.conditions):
        with blaming(f"the condition {condition.name}"):
            plans = [
                RunPlan.of(condition, job.seed, replicate) for replicate in range(job.replicates)
            ]
            if number == 0 and job.checks_the_first:
                evolvers = map(unwrapped, plans[0].evolvers)
                for evolver, stage in zip(evolvers, plans[0].stages, strict=True):
                    for problem in each_problem(stage.problem):
                        parts = check_shapes(evolver, problem)
                    if isinstance(stage.problem, Cycle):
                        parts = check_shapes(evolver, stage.problem)
                for problem in plans[0].held_out:
                    check_shapes(evolver, problem, breeding=False)
                _check_front(condition, parts)
            programs[condition.name] = program_of(plans, digester)
    return programs


def _check_front(condition: Condition, parts: list[str]) -> None:
    try:
        condition.check_front(parts)
    except ValueError as error:
        raise InputError(sentence(error)) from None
