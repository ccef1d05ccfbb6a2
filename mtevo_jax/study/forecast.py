"""What running a study would take, worked out without compiling or writing anything."""

from dataclasses import dataclass

from mtevo_jax.results.checkpoints import Checkpoints
from mtevo_jax.results.folder import ResultsFolder
from mtevo_jax.study.devices import WORKER_BYTES
from mtevo_jax.study.schedule import Work, check_can_run, finished_rows, missing_runs, plan_work
from mtevo_jax.study.settings import Study
from mtevo_jax.study.workers import Site

SECONDS_A_RUN = 0.02  # to set one up, and to score and store its champion


@dataclass(frozen=True)
class Forecast:
    """Times are those of cores like the manual's, even where the device is a card."""

    conditions: int
    runs: int
    runs_done: int
    later_runs: int  # of `runs`, those of a second phase that is still to be chosen
    compilations: int
    workers: int
    bytes: int
    seconds: float


def forecast(
    study: Study, folder: ResultsFolder, site: Site, *, second_phase: bool = True
) -> Forecast:
    check_can_run(study, folder, site)
    manifest = folder.manifest()
    chosen = list(manifest.chosen) if manifest else []
    later = study.later_conditions(chosen or study.stand_ins()) if second_phase else []

    checkpoints, phases = Checkpoints(folder.checkpoints_path, ()), []
    for conditions in (study.conditions, later):
        phase = study.model_copy(update={"conditions": conditions})
        missing = missing_runs(phase, finished_rows(phase, folder))
        phases.append(plan_work(missing, study.seed, checkpoints, site, 0))

    batches = [work.turn.batch for phase in phases for work in phase]
    largest = max((batch.bytes for batch in batches), default=0)
    workers = min(site.workers(largest), max(map(len, phases)))
    conditions_count = len(study.conditions) + len(later)
    return Forecast(
        conditions=conditions_count,
        runs=conditions_count * study.replicates,
        runs_done=conditions_count * study.replicates - sum(len(batch.runs) for batch in batches),
        later_runs=0 if chosen else len(later) * study.replicates,
        compilations=len({program for batch in batches for program in batch.programs}),
        workers=workers,
        bytes=workers * (largest + WORKER_BYTES * (site.device.platform == "cpu")),
        seconds=sum(_seconds(phase, workers) for phase in phases if phase),
    )


def _seconds(phase: list[Work], workers: int) -> float:
    each = [work.cost + SECONDS_A_RUN * len(work.turn.batch.runs) for work in phase]
    compiling: dict[object, list[float]] = {}
    for batch in (work.turn.batch for work in phase):
        for program in batch.programs:
            compiling.setdefault(program, []).append(batch.runs[0][0].compiling_cost())
    # Each worker that meets a program compiles it.
    total = sum(each) + sum(sum(costs[:workers]) for costs in compiling.values())
    return max(total / min(workers, len(phase)), *each)
