"""A batch whose runs differ in shape, and share a card's kernel all the same."""

import time

import numpy as np

from mtevo_jax.core.compilation import program
from mtevo_jax.engine.together import advance_together
from mtevo_jax.results.checkpoints import Checkpoint
from mtevo_jax.results.run import FinishedRun, Position
from mtevo_jax.runner.batches import Batch
from mtevo_jax.runner.training import Training

_advance_together = program(advance_together)


class JointTraining:
    """It does what a `Training` does, with one for each shape. They keep in step."""

    def __init__(self, batch: Batch, seed: int) -> None:
        self._batch, self._trainings = batch, [Training(part, seed) for part in batch.parts]

    @property
    def position(self) -> Position:
        return self._trainings[0].position

    @property
    def is_over(self) -> bool:
        return self._trainings[0].is_over

    def proceed(self) -> None:
        trainings = self._trainings
        if trainings[0].is_between_stages:
            for training in trainings:
                training.proceed()
            return
        count, started = min(training.plan_chunk() for training in trainings), time.perf_counter()
        parts, states = [one.parts for one in trainings], [one.state for one in trainings]
        advanced = _advance_together(parts, states, np.int32(count))
        for training, state, rows in zip(trainings, *advanced, strict=True):
            training.end_chunk(state, rows, count, started)

    def conclude(self, first: int) -> list[FinishedRun]:
        number = 0
        while first >= (size := len(self._batch.parts[number].runs)):
            number, first = number + 1, first - size
        return self._trainings[number].conclude(first)

    def arrays(self) -> list[dict[str, np.ndarray]]:
        return [part for training in self._trainings for part in training.arrays()]

    def restore(self, checkpoint: Checkpoint) -> None:
        for training in self._trainings:
            training.restore(checkpoint)
