"""Refuse seeds that do not fit their conditions, before a folder is touched."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from mtevo_jax.inputs.blame import blaming
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.runner.devices import own_device
from mtevo_jax.runner.workers import Backend, do_all
from mtevo_jax.study.condition import Condition
from mtevo_jax.study.study import Study


@dataclass(frozen=True)
class _Fitting:
    condition: Condition
    seed: int
    replicates: int
    brief: bool = True

    def task(self, platform: str) -> Callable[[], None]:
        return partial(_fit, self, platform)


def check_seeds(study: Study, backend: Backend) -> None:
    """Conditions with the same seeds and shapes are checked once."""
    jobs = {}
    for condition in study.conditions:
        if (seeds := condition.common.start_from) is None:
            continue
        if seeds.origin and len(seeds.networks) < study.replicates:
            raise InputError(
                f"{condition.name} starts each replicate from a champion of {seeds.origin}, which "
                f"has {len(seeds.networks)}. Run more there, or give --replicates "
                f"{len(seeds.networks)}."
            )
        replicates = study.replicates if seeds.origin else 1
        jobs[seeds.digest, condition.programs] = _Fitting(condition, study.seed, replicates)
    if unchecked := [job for key, job in jobs.items() if key not in study.code_memo.fitted]:
        do_all(backend, unchecked, lambda job, result: None)
        study.code_memo.fitted.update(jobs)


def _fit(job: _Fitting, platform: str) -> None:
    own_device(platform)
    import jax

    from mtevo_jax.core.draws import named_key
    from mtevo_jax.engine.curriculum import first_state
    from mtevo_jax.runner.plan import RunPlan

    with blaming(f"the condition {job.condition.name}"):
        for replicate in range(job.replicates):
            plan = RunPlan.of(job.condition, job.seed, replicate)
            seeds = plan.seeds
        jax.eval_shape(first_state, named_key(0), plan.evolvers[0], seeds)
