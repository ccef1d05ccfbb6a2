"""The work that a study has left in a folder, as batches that start afresh or from a checkpoint."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from mtevo_jax.core.formatting import counted
from mtevo_jax.results.checkpoints import Checkpoints, Saved
from mtevo_jax.results.folder import RUN_FOLDERS, ResultsFolder, Row
from mtevo_jax.results.last_states import LastStates
from mtevo_jax.results.lengths import stopped_runs
from mtevo_jax.results.run import START, Position, RunName
from mtevo_jax.runner.batches import Runs, make_batches, split
from mtevo_jax.runner.continuation import combine, lengthened_by
from mtevo_jax.runner.turns import WORK_TO_SAVING, Turn, TurnResult, take_turn
from mtevo_jax.runner.workers import Backend
from mtevo_jax.study.condition import ends_of
from mtevo_jax.study.study import Study

BRIEF_SECONDS = 0.5


@dataclass(frozen=True)
class Work:
    """A batch's next turn. A checkpoint that is `saved` is read only when the turn is due."""

    turn: Turn
    saved: Saved | None = None

    @property
    def position(self) -> Position:
        start = self.turn.checkpoint or self.saved
        return start.position if start else START

    @property
    def cost(self) -> float:
        return self.turn.batch.cost(self.position)

    @property
    def brief(self) -> bool:
        return self.position == START and self.cost < BRIEF_SECONDS

    def task(self, platform: str) -> Callable[[], TurnResult]:
        return partial(take_turn, self._loaded(), platform)

    def after(self, result: TurnResult, seconds: float) -> "Work | None":
        if (concluded := self.turn.concluded + len(result.finished)) == len(self.turn.batch.runs):
            return None
        turn = dataclasses.replace(
            self.turn,
            checkpoint=result.checkpoint or self._loaded().checkpoint,
            concluded=concluded,
            token=result.token,
            seconds=max(seconds, WORK_TO_SAVING * result.saving_seconds),
        )
        return Work(turn)

    def narrowed(self, widest: int) -> list["Work"]:
        """The runs that are left, in batches of at most that width."""
        batches = split(self.turn.batch.runs[self.turn.concluded :], widest)
        turn = dataclasses.replace(self.turn, concluded=0, token="")
        return [Work(dataclasses.replace(turn, batch=batch), self.saved) for batch in batches]

    def afresh(self) -> "Work":
        return Work(dataclasses.replace(self.turn, checkpoint=None, token=""))

    def _loaded(self) -> Turn:
        if self.saved is None:
            return self.turn
        parts = [part.names for part in self.turn.batch.parts]
        return dataclasses.replace(self.turn, checkpoint=self.saved.load(parts))


def check_can_run(study: Study, folder: ResultsFolder, backend: Backend) -> None:
    """Refuse a folder that is barred or holds other results, or a run too large for the device.

    Nothing is written.
    """
    folder.check_writable(RUN_FOLDERS)
    combine(study, folder)
    for condition in study.conditions:
        backend.device.check_holds(condition)


def finished_rows(study: Study, folder: ResultsFolder) -> dict[RunName, Row]:
    begun = folder.runs_begun([condition.name for condition in study.conditions])
    rows = {run: folder.finished_row(*run) for run in begun if run[1] < study.replicates}
    # A record without a checksum may have lost a score's name.
    return {
        run: row for run, row in rows.items() if row and row.keys() >= {*study.world_type.headline}
    }


class Holdings:
    """What a folder has of a study's runs: finished, still to be carried on, or under way."""

    def __init__(self, study: Study, whole: Study, folder: ResultsFolder) -> None:
        """`whole` has the study's conditions, and any others whose rows are wanted."""
        manifest = folder.manifest()
        self._study = study
        self.rows = finished_rows(whole, folder)
        self.lengthened = lengthened_by(study, manifest)
        self.stopped = stopped_runs(folder, manifest, self.lengthened) if manifest else {}
        self._done = self.rows.keys() - self.stopped.keys()
        ends = ends_of(whole.conditions)
        self.checkpoints = Checkpoints(folder.checkpoints_path, self._done, ends)
        whole_ones = {run: length for run, length in self.stopped.items() if run in self.rows}
        self.states = LastStates(folder, whole_ones, bool(manifest and manifest.first_lengths))

    def missing(self) -> dict[Saved | None, list[Runs]]:
        """By what they go on from. Those under None, which come last, start afresh."""
        study, furthest = self._study, dict(self.states.of_run)
        for run, checkpoint in self.checkpoints.furthest().items():
            if run not in furthest or checkpoint.position > furthest[run].position:
                furthest[run] = checkpoint
        known: dict[str, dict[int, Saved | None]] = {}  # a finished run has None
        for (name, replicate), saved in (furthest | dict.fromkeys(self._done)).items():
            if replicate < study.replicates:
                known.setdefault(name, {})[replicate] = saved
        under_way: dict[Saved | None, list[Runs]] = {}
        afresh, every = [], range(study.replicates)
        for condition in study.conditions:
            own = known.get(condition.name, {})
            afresh.append(Runs(condition, [n for n in every if n not in own] if own else every))
            for saved in dict.fromkeys(filter(None, own.values())):
                replicates = sorted(n for n in own if own[n] == saved)
                under_way.setdefault(saved, []).append(Runs(condition, replicates))
        return under_way | {None: afresh}

    def carrying_on(self, missing: Mapping[Saved | None, Sequence[Runs]]) -> list[str]:
        """Sentences on the runs that will be lengthened, and on those that must start again."""
        counts: Counter[bool] = Counter()
        for saved, every in missing.items() if self.stopped else ():
            for condition, replicates in every:
                counts[saved is None] += sum(
                    (condition.name, n) in self.stopped for n in replicates
                )
        sentences = []
        if counts[False]:
            sentences.append(f"Carrying on {counted(counts[False], 'shorter run')}.")
        if counts[True]:
            sentences.append(
                f"No last state was kept of {counted(counts[True], 'shorter run')}. Each is run "
                "again from the start, and is replaced only when its longer one is finished."
            )
        return sentences


def plan_work(
    missing: Mapping[Saved | None, Sequence[Runs]],
    seed: int,
    backend: Backend,
    seconds: float,
    keeps_states: bool,
) -> list[Work]:
    """Runs that are under way stay with those that they were saved with."""
    return [
        Work(Turn(batch, seed, seconds, keeps_state=keeps_states), saved)
        for saved, runs in missing.items()
        for batch in make_batches(runs, backend.device, 1 if saved else backend.workers())
    ]
