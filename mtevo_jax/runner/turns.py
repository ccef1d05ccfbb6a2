"""A turn: a few seconds of work on a batch, which ends in finished runs or a checkpoint.

Work is handed out in turns, so that little is lost with a worker and any other can carry on.
"""

import threading
import time
import uuid
from collections.abc import Hashable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING

from mtevo_jax.kernel.memory import is_out_of_memory
from mtevo_jax.results.checkpoints import Checkpoint
from mtevo_jax.results.last_states import without_history
from mtevo_jax.results.manifest import current_versions
from mtevo_jax.results.run import FinishedRun
from mtevo_jax.runner.batches import Batch
from mtevo_jax.runner.devices import own_device

if TYPE_CHECKING:
    from mtevo_jax.runner.joint_training import JointTraining
    from mtevo_jax.runner.training import Training

TURN_SECONDS = 6.0
# A turn lasts at least this many times as long as its checkpoint took to make.
WORK_TO_SAVING = 10
MAX_PROGRAMS = 12


class OutOfMemory(Exception):
    pass


class UnfitCheckpoint(Exception):
    pass


@dataclass(frozen=True)
class Turn:
    batch: Batch
    seed: int
    seconds: float
    checkpoint: Checkpoint | None = None
    concluded: int = 0  # of the batch's runs, in earlier turns
    keeps_state: bool = True  # the last one, from which the runs could be carried on
    token: str = ""  # by which the last turn's worker knows that it has the batch to hand


@dataclass(frozen=True)
class TurnResult:
    finished: list[FinishedRun]
    checkpoint: Checkpoint | None  # None if training got no further, or no run is left
    saving_seconds: float
    token: str
    versions: dict[str, str]
    last_state: Checkpoint | None  # it comes with the batch's first finished runs


_at_hand: dict[str, "Training | JointTraining"] = {}
_programs: set[Hashable] = set()
_card = threading.Lock()  # a cluster's worker may have several threads


def take_turn(turn: Turn, platform: str = "cpu") -> TurnResult:
    device = own_device(platform)
    import jax

    started = time.monotonic()
    with _card if platform == "gpu" else nullcontext():
        try:
            with jax.default_device(device):
                return _work(turn, started + turn.seconds)
        except Exception as error:
            if not is_out_of_memory(error):
                raise
    raise OutOfMemory  # out here, so that no traceback holds on to the arrays


def _work(turn: Turn, deadline: float) -> TurnResult:
    training = _at_hand.pop(turn.token, None) or _take_up(turn)
    before = training.position
    finished: list[FinishedRun] = []
    # Something is done before the clock is read, so that every turn gets further.
    while (done := turn.concluded + len(finished)) < len(turn.batch.runs):
        if training.is_over:
            finished += training.conclude(done)
        else:
            training.proceed()
        if time.monotonic() > deadline:
            break
    batch, last_state = turn.batch, None
    is_due = turn.keeps_state and finished and not turn.concluded
    if is_due and any(condition.is_worth_a_last_state() for condition in batch.conditions):
        last_state = Checkpoint.pack(
            batch.names, training.position, *map(without_history, training.arrays())
        )
    if turn.concluded + len(finished) == len(batch.runs):
        return TurnResult(finished, None, 0.0, "", current_versions(), last_state)
    saving, checkpoint = time.monotonic(), None
    if training.position != before:
        checkpoint = Checkpoint.pack(batch.names, training.position, *training.arrays())
    _at_hand[token := uuid.uuid4().hex] = training
    seconds = time.monotonic() - saving
    return TurnResult(finished, checkpoint, seconds, token, current_versions(), last_state)


def _take_up(turn: Turn) -> "Training | JointTraining":
    import jax

    from mtevo_jax.runner.joint_training import JointTraining
    from mtevo_jax.runner.training import Training

    _at_hand.clear()
    # Compiled programs would pile up in a sweep over many structures.
    if len(_programs) >= MAX_PROGRAMS and not turn.batch.programs <= _programs:
        jax.clear_caches()
        _programs.clear()
    _programs.update(turn.batch.programs)

    training = (JointTraining if len(turn.batch.parts) > 1 else Training)(turn.batch, turn.seed)
    if turn.checkpoint:
        try:
            training.restore(turn.checkpoint)
        except (KeyError, IndexError, ValueError, OSError) as error:
            if is_out_of_memory(error):
                raise
            raise UnfitCheckpoint from None
    return training
