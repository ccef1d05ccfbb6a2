"""Forecast what a study will take by timing a sample of it, and choose the faster device so."""

import math
import random
import statistics
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from mtevo_jax.core.formatting import clock
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.results.checkpoints import Saved
from mtevo_jax.results.folder import RUN_FOLDERS, ResultsFolder
from mtevo_jax.results.records import START, Position
from mtevo_jax.runner.batches import Batch, Runs, Timing, keeps_a_state
from mtevo_jax.runner.devices import WORKER_BYTES, WorkError
from mtevo_jax.runner.preflight import Preflight
from mtevo_jax.runner.resuming import FolderProgress, combine
from mtevo_jax.runner.running import batch_missing
from mtevo_jax.runner.workers import Backend, Task
from mtevo_jax.study.study import Study

MAX_SURVEYED = 500  # conditions; the forecast for more is scaled up from a sample
MAX_TIMED = 6  # groups of batches; the others are taken to be as fast as these
SHORT_STUDY = 60  # seconds on the CPU, below which a GPU is not tried


class Remaining:
    """The runs that a study has left in a folder. Counting them needs no worker."""

    def __init__(self, study: Study, folder: ResultsFolder, second_phase: bool) -> None:
        folder.check_writable(RUN_FOLDERS)
        combine(study, folder)
        chosen = list(manifest.chosen) if (manifest := folder.manifest()) else []
        later = study.later_conditions(chosen or study.placeholders()) if second_phase else []
        self.conditions = len(study.conditions) + len(later)
        self.runs = self.conditions * study.replicates
        self.later_runs = 0 if chosen else len(later) * study.replicates  # still to be chosen
        self.phases: list[dict[Saved | None, list[Runs]]] = []
        self.notes: list[str] = []
        for conditions in (study.conditions, later):
            phase = study.model_copy(update={"conditions": conditions})
            held = FolderProgress(phase, phase, folder)
            missing = held.missing()
            self.phases.append(missing)
            self.notes += held.notes(missing)
        every = [runs for phase in self.phases for some in phase.values() for runs in some]
        self.to_do = sum(len(runs.replicates) for runs in every)
        self.may_end_early = any(s.until is not None for c, _ in every for s in c.stages)


class Forecast(NamedTuple):
    compilations: int  # at least
    workers: int
    bytes: int
    seconds: float  # with every stage at its full length
    state_bytes: int  # of the last states, before they are compressed


class _Group(NamedTuple):
    """Batches of one shape. If conditions were sampled, it stands for more than it holds."""

    batches: list[Batch]
    typical: Batch
    number: float  # of the batches that it stands for
    since: Position
    phase: int


def forecast(remaining: Remaining, preflight: Preflight, keeps_programs: bool = False) -> Forecast:
    """Time a few generations of the largest groups of runs, and scale those times up.

    Unless it `keeps_programs`, the cache is left as it is, so the study compiles what this did.
    """
    backend, started = preflight.backend, time.monotonic()
    if not (groups := list(_groups(remaining, preflight))):
        return Forecast(0, 0, 0, 0.0, 0)
    starting = time.monotonic() - started
    largest = max(group.typical.bytes for group in groups)
    workers = min(backend.workers(largest), math.ceil(sum(group.number for group in groups)))
    timed = sorted(groups, key=lambda group: -group.number * group.typical.work())[:MAX_TIMED]
    preflight.programs([group.typical.runs[0][0] for group in timed])  # names a user's faults

    def task(group: _Group) -> Task:
        arguments = group.typical, preflight.study.seed, keeps_programs
        return Task("mtevo_jax.runner.timing:time_batch", arguments)

    timings = {group.typical.names[0]: timing for group, timing in backend.run(timed, task)}
    pace = sum(t.running for t in timings.values()) / sum(g.typical.work() for g in timed)
    compiling = statistics.fmean(timing.compiling for timing in timings.values())
    # A GPU's workers share it, so only its compiling is spread over them all.
    computers = min(workers, backend.device.count) if backend.device.platform == "gpu" else workers
    seconds = starting
    for phase in range(len(remaining.phases)):
        total = longest = 0.0
        for group in (group for group in groups if group.phase == phase):
            batch = group.typical
            timing = timings.get(batch.names[0]) or Timing(compiling, pace * batch.work())
            running = timing.running * batch.work(group.since) / batch.work()
            # Each worker that meets a program has to compile it, or at least to trace it.
            total += timing.compiling * min(group.number, workers) / workers
            total += running * group.number / computers
            longest = max(longest, timing.compiling + running)
        seconds += max(total, longest)

    states = sum(
        group.number / len(group.batches) * shape.state_bytes * len(runs)
        for group in groups
        for shape, runs in (part for batch in group.batches for part in batch.parts)
        if keeps_a_state(runs[0][0], remaining.runs)
    )
    programs = {program for group in groups for program in group.typical.programs}
    memory = workers * (largest + WORKER_BYTES * (backend.device.platform == "cpu"))
    return Forecast(len(programs), workers, memory, seconds, round(states))


def _groups(remaining: Remaining, preflight: Preflight) -> Iterator[_Group]:
    for phase, missing in enumerate(remaining.phases):
        new = missing.get(None, [])
        weight = max(len(new) / MAX_SURVEYED, 1)
        if weight > 1:
            missing = missing | {None: random.Random(0).sample(new, MAX_SURVEYED)}
        for saved, groups in batch_missing(missing, preflight):
            since, scale = (saved.position, 1) if saved else (START, weight)
            for some in groups:
                yield _Group(some, some[len(some) // 2], scale * len(some), since, phase)


def choose_device(remaining: Remaining, preflight: Preflight, gpu: Callable[[], Backend]) -> str:
    """Give the preflight a GPU's backend if that is faster than its CPU's. Returns the reason."""

    def seconds() -> float:
        try:
            return forecast(remaining, preflight, keeps_programs=True).seconds
        except (InputError, WorkError):  # if it fails on both, running it says why
            return math.inf

    cpu, on_cpu = preflight.backend, seconds()
    if on_cpu < SHORT_STUDY:
        return f"Using the CPU: it takes about {clock(on_cpu)}, too little to try a GPU for."
    if (other := gpu()).device.platform != "gpu":
        return "Using the CPU: JAX finds no GPU on which kernels work."
    preflight.backend = other
    timed = sorted([(on_cpu, "CPU", cpu), (seconds(), "GPU", other)])  # a tie goes to the CPU
    (shorter, name, preflight.backend), (longer, slower, unused) = timed
    unused.start(0)
    if longer == math.inf:
        return f"Using the {name}: the study does not run on the {slower}."
    return f"Using the {name}: about {clock(shorter)}, against {clock(longer)} on the {slower}."
