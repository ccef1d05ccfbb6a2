"""What running a study would take, worked out without compiling or writing anything."""

import math
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple

from mtevo_jax.results.folder import ResultsFolder
from mtevo_jax.results.run import START, Position
from mtevo_jax.runner.batches import Group, make_groups
from mtevo_jax.runner.devices import WORKER_BYTES, Device
from mtevo_jax.runner.holdings import Holdings
from mtevo_jax.runner.preflight import each_program, preflight
from mtevo_jax.runner.schedule import check_can_run
from mtevo_jax.runner.workers import Backend
from mtevo_jax.study.study import Study

# For a worker to start. One on a card also sets it up, and checks that kernels run there.
STARTING_SECONDS = {"cpu": 3.0, "gpu": 12.0}
# Compiling for a card, over compiling for a core.
CARD_COMPILING = 2.0


@dataclass(frozen=True)
class Forecast:
    """Times are those of a core and of a card like the manual's."""

    conditions: int
    runs: int
    runs_done: int
    later_runs: int  # of `runs`, those of a second phase that is still to be chosen
    compilations: int
    workers: int
    widest_batch: int
    bytes: int
    seconds: float
    may_end_early: bool  # whether a stage has `until`; `seconds` counts it at its full length
    state_bytes: int  # of the last states of the runs that are left, before they are compressed
    notes: list[str]


class _Load(NamedTuple):
    """The work on one group of runs, in seconds."""

    group: Group
    batches: int
    computing: float  # on the device, over all its batches
    hosting: float  # on a core, to set its runs up and to conclude them
    longest: float  # of one batch


def forecast(
    study: Study, folder: ResultsFolder, backend: Backend, *, second_phase: bool = True
) -> Forecast:
    check_can_run(study, folder, backend)
    manifest, device = folder.manifest(), backend.device
    chosen = list(manifest.chosen) if manifest else []
    later = study.later_conditions(chosen or study.placeholders()) if second_phase else []

    phases, notes = [], []
    for conditions in (study.conditions, later):
        phase = study.model_copy(update={"conditions": conditions})
        held = Holdings(phase, phase, folder)
        missing = held.missing()
        notes += held.carrying_on(missing)
        loads = [
            _load(group, saved.position if saved else START, device)
            for saved, runs in missing.items()
            for group in make_groups(runs, device, 1 if saved else backend.workers())
        ]
        phases.append(loads)

    groups = [load.group for phase in phases for load in phase]
    largest = max((group.width * group.first.bytes_per_run() for group in groups), default=0)
    overlap = any(group.first.keeps_a_card_waiting(group.width) for group in groups)
    workers = min(
        backend.workers(largest, overlap),
        max(sum(load.batches for load in phase) for phase in phases),
    )
    conditions_count = len(study.conditions) + len(later)
    return Forecast(
        conditions=conditions_count,
        runs=conditions_count * study.replicates,
        runs_done=conditions_count * study.replicates - sum(group.size for group in groups),
        later_runs=0 if chosen else len(later) * study.replicates,
        compilations=len(
            {(program, group.width) for group in groups for program in group.structure}
        ),
        workers=workers,
        widest_batch=max((group.width for group in groups), default=0),
        bytes=workers * (largest + WORKER_BYTES * (device.platform == "cpu")),
        seconds=sum(_seconds(phase, workers, device) for phase in phases if phase),
        may_end_early=any(s.until is not None for group in groups for s in group.first.stages),
        state_bytes=sum(_state_bytes(study, group) for group in groups),
        notes=notes,
    )


def measure_states(study: Study, backend: Backend) -> None:
    """Trace a few conditions with foreign code, so that a forecast knows their states' sizes."""
    some = list(each_program([one for one in study.conditions if one.has_foreign_code]))
    for condition, program in zip(some, preflight(some, study, backend).values(), strict=True):
        study.code_memo.state_bytes[condition.programs] = program.state_bytes


def _state_bytes(study: Study, group: Group) -> int:
    if not group.first.is_worth_a_last_state():
        return 0
    measured = study.code_memo.state_bytes.get(group.first.programs)
    return group.size * (measured or group.first.state_bytes())


def _load(group: Group, since: Position, device: Device) -> _Load:
    first, batches = group.first, math.ceil(group.size / group.width)
    hosting = group.size * first.concluding_cost() * (1 + first.validations())
    left = first.cost(since) / group.members[0][0]
    if device.platform == "gpu":
        longest = left * max(runs.condition.card_cost(group.width) for _, runs in group.members)
        return _Load(group, batches, batches * longest, hosting, longest)
    lanes = max(group.width, first.runs_in_a_vector())
    mean = sum(cost * len(runs.replicates) for cost, runs in group.members) / group.size
    return _Load(group, batches, left * batches * lanes * mean, hosting, lanes * first.cost(since))


def _seconds(phase: list[_Load], workers: int, device: Device) -> float:
    workers = min(workers, sum(load.batches for load in phase))
    costs: dict[Hashable, float] = {}
    batches: Counter[Hashable] = Counter()
    for load in phase:
        for program in {(program, load.group.width) for program in load.group.structure}:
            costs[program] = load.group.first.compiling_cost()
            batches[program] += load.batches
    # Each worker that meets a program compiles it.
    compiling = sum(cost * min(batches[program], workers) for program, cost in costs.items())
    computing, hosting = sum(load.computing for load in phase), sum(load.hosting for load in phase)
    if device.platform == "gpu":
        # A card's workers take turns on it, and do their work on the host meanwhile.
        cards = min(workers, device.count)
        shared = max(computing / cards, (computing + hosting) / workers)
        compiling *= CARD_COMPILING
    else:
        shared = (computing + hosting) / workers
    longest = max(load.longest for load in phase)
    return STARTING_SECONDS[device.platform] + compiling / workers + max(shared, longest)
