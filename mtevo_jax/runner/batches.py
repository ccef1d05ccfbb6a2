"""Group runs of one shape into batches, and hand a batch to a worker a few seconds at a time.

Each job ends in finished runs or a checkpoint. So little is lost with a worker, and any other can
resume the batch.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from mtevo_jax.results.checkpoints import Checkpoint, Saved
from mtevo_jax.results.records import START, FinishedRun, Position, RunName, Stretch
from mtevo_jax.runner.devices import SHARE_OF_A_GPU, WORKER_BYTES, WORKERS_ON_A_GPU
from mtevo_jax.runner.workers import Backend, Task
from mtevo_jax.study.condition import Condition
from mtevo_jax.study.settings import StageSettings
from mtevo_jax.study.study import Study

JOB_SECONDS = 6.0
WORK_TO_SAVING = 10  # a job lasts at least this many times as long as its checkpoint took to make
LARGEST_CPU_BATCH = 2**30  # bytes
MAX_RUNS_ON_A_GPU = 4096  # more would leave its other workers nothing
LANES_IN_A_VECTOR, LANES_ON_A_CORE = 16, 256
# Handing a short run to a worker takes longer than running it. So if there are `MANY_RUNS`, they
# go in batches of up to that many runs and that many generations in all.
MANY_RUNS, GENERATIONS_IN_A_BATCH = 64, 1000
SHORT_RUN = 30  # generations. Of many runs so short, no last state is kept.

Run = tuple[Condition, int]  # and its replicate


class Runs(NamedTuple):
    """Some of one condition's runs."""

    condition: Condition
    replicates: Sequence[int]


@dataclass(frozen=True)
class RunShape:
    """What a worker finds when it builds a condition's run. Runs of one shape can be batched."""

    programs: tuple[str, ...]  # a label for each stage's compiled program
    schedule: Hashable  # the stages' lengths, and whatever else a batch's runs must share
    state_bytes: int
    bytes: int  # on the device
    lanes: int | None  # as in `RunSetup`
    shared_kernel: str | None  # runs with the same label can share a batch on a GPU


@dataclass(frozen=True)
class Batch:
    """Runs that are trained together. They have one shape, unless they share a GPU's kernel."""

    parts: Sequence[tuple[RunShape, Sequence[Run]]]
    width: int  # at least the number of runs, so that a group's batches share a program

    @cached_property
    def runs(self) -> list[Run]:
        return [run for _, runs in self.parts for run in runs]

    @property
    def names(self) -> list[RunName]:
        return [(condition.name, replicate) for condition, replicate in self.runs]

    @property
    def programs(self) -> frozenset[Hashable]:
        return frozenset((label, self.width) for shape, _ in self.parts for label in shape.programs)

    @property
    def bytes(self) -> int:
        return self.width * max(shape.bytes for shape, _ in self.parts)

    def work(self, since: Position = START) -> int:
        return self.width * self.runs[0][0].work(since)

    def shortened(self, generations: int) -> "Batch":
        """The batch with stages of at most that length, which never end early."""

        def cut(stage: StageSettings) -> StageSettings:
            endless = stage.model_copy(update={"until": None if stage.until is None else 1e38})
            return endless.with_generations(min(generations, stage.generations))

        short = {c.name: c.changed(stages=list(map(cut, c.stages))) for c, _ in self.runs}
        parts = [(shape, [(short[c.name], n) for c, n in runs]) for shape, runs in self.parts]
        return Batch(parts, self.width)


def make_batches(
    wanted: Sequence[Runs], shapes: Mapping[str, RunShape], backend: Backend, workers: int
) -> list[list[Batch]]:
    """Batch the runs, in a group for each shape. The groups with the longest batches come first."""
    alike: dict[RunShape, list[Run]] = {}
    for condition, replicates in wanted:
        alike.setdefault(shapes[condition.name], []).extend((condition, n) for n in replicates)
    growth = {condition.name: condition.growth or 0 for condition, _ in wanted}
    # With few runs, narrower batches give every worker some.
    share, groups = -(-sum(map(len, alike.values())) // workers), []
    for shape, runs in alike.items():
        # Networks that grow alike go together, since a vector waits for its slowest lane. So do
        # the runs of one replicate, which share their scenarios.
        runs.sort(key=lambda run: (-growth[run[0].name], run[1]))
        fills_a_vector = backend.device.platform == "cpu" and shape.lanes
        narrowest = LANES_IN_A_VECTOR // (shape.lanes or 1) if fills_a_vector else 1
        widest = min(_widest(shape, runs, backend), max(share, narrowest))
        width = -(-len(runs) // -(-len(runs) // widest))  # as few batches as can be, all as full
        starts = range(0, len(runs), width)
        groups.append([Batch([(shape, runs[n : n + width])], width) for n in starts])
    if backend.device.platform == "gpu" and workers == 1:
        groups = _joined(groups, backend)
    return sorted(groups, key=lambda batches: -batches[0].work())


def _widest(shape: RunShape, runs: Sequence[Run], backend: Backend) -> int:
    """The most runs in a batch. A core is fastest with no more than fills its vectors."""
    device, condition = backend.device, runs[0][0]
    room = min(LARGEST_CPU_BATCH, device.memory - WORKER_BYTES)
    if device.platform == "gpu":
        room, widest = int(SHARE_OF_A_GPU * device.memory / WORKERS_ON_A_GPU), MAX_RUNS_ON_A_GPU
    elif shape.lanes:
        widest = LANES_ON_A_CORE // shape.lanes
    elif len(runs) >= MANY_RUNS and not condition.own_code:  # which may not work under `vmap`
        widest = min(GENERATIONS_IN_A_BATCH // (_generations(condition) + 1), MANY_RUNS)
    else:
        widest = 1
    return max(min(room // shape.bytes, widest, backend.max_batch or widest), 1)


def _joined(groups: list[list[Batch]], backend: Backend) -> list[list[Batch]]:
    """Join the groups that can share a kernel, if together they fit in one batch."""
    related: dict[Hashable, list[list[Batch]]] = {}
    for number, batches in enumerate(groups):
        related.setdefault(batches[0].parts[0][0].shared_kernel or number, []).append(batches)
    joined = []
    for some in related.values():
        parts = [part for batches in some for batch in batches for part in batch.parts]
        size = sum(len(runs) for _, runs in parts)
        fits = len(some) > 1 and all(size <= _widest(*part, backend) for part in parts)
        joined += [[Batch(parts, size)]] if fits else some
    return joined


def keeps_a_state(condition: Condition, runs: int) -> bool:
    """Whether to store a run's last state, in a study of that many runs."""
    return runs < MANY_RUNS or _generations(condition) >= SHORT_RUN


def _generations(condition: Condition) -> int:
    return sum(stage.generations for stage in condition.stages)


class UnfitCheckpoint(Exception):
    """A checkpoint's arrays are not those of its batch."""


class JobResult(NamedTuple):
    finished: list[FinishedRun]
    checkpoint: Checkpoint | None  # None if training got no further, or no run is left
    last_state: Checkpoint | None  # it comes with the batch's first finished runs
    saving_seconds: float
    token: str
    versions: dict[str, str]
    stretches: list[Stretch]  # the generations that it did


@dataclass(frozen=True)
class TrainingJob:
    """A batch's next few seconds of work."""

    batch: Batch
    seed: int
    seconds: float
    keeps_state: bool = False
    saved: Saved | None = None  # a checkpoint on disk, which is read when the job is due
    checkpoint: Checkpoint | None = None
    concluded: int = 0  # of the batch's runs, in earlier jobs
    token: str = ""  # by which the last job's worker knows that it still holds the batch

    @property
    def position(self) -> Position:
        start = self.checkpoint or self.saved
        return start.position if start else START

    @property
    def work(self) -> int:
        return self.batch.work(self.position)

    def loaded(self) -> "TrainingJob":
        if self.saved is None:
            return self
        parts = [[(c.name, n) for c, n in runs] for _, runs in self.batch.parts]
        return replace(self, saved=None, checkpoint=self.saved.load(parts))

    def task(self) -> Task:
        return Task("mtevo_jax.runner.training:train", (self.loaded(),))

    def after(self, result: JobResult) -> "TrainingJob | None":
        """The job that continues this one, if any runs are left."""
        if (concluded := self.concluded + len(result.finished)) == len(self.batch.runs):
            return None
        seconds = max(JOB_SECONDS, WORK_TO_SAVING * result.saving_seconds)
        job = replace(self, saved=None, checkpoint=result.checkpoint or self.loaded().checkpoint)
        return replace(job, concluded=concluded, token=result.token, seconds=seconds)


def first_jobs(
    groups: list[list[Batch]], saved: Saved | None, study: Study, workers: int, keep_states: bool
) -> list[TrainingJob]:
    """A job for each batch. A group's stay together, so that a worker needs few programs."""
    # The workers start on different programs, and later find each other's in the cache.
    leaders = [batches[0] for batches in groups[:workers]]
    rest = [batch for batches in groups[:workers] for batch in batches[1:]]
    rest += [batch for batches in groups[workers:] for batch in batches]
    runs, jobs = len(study.conditions) * study.replicates, []
    for batch in leaders + rest:
        keeps = keep_states and keeps_a_state(batch.runs[0][0], runs)
        jobs.append(TrainingJob(batch, study.seed, JOB_SECONDS, keeps, saved))
    return jobs


class Timing(NamedTuple):
    """The seconds that a batch takes, as a dry run measures them."""

    compiling: float
    running: float
