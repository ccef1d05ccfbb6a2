"""The work that a study has left in a folder, as batches that start afresh or from a checkpoint."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from mtevo_jax.results.checkpoints import Saved
from mtevo_jax.results.folder import RUN_FOLDERS, ResultsFolder
from mtevo_jax.results.run import START, Position
from mtevo_jax.runner.batches import Runs, make_batches, split
from mtevo_jax.runner.continuation import combine
from mtevo_jax.runner.turns import WORK_TO_SAVING, Turn, TurnResult, take_turn
from mtevo_jax.runner.workers import Backend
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
