"""On a worker: time the start of a batch, for a dry run or to choose a device."""

import math
import time
from contextlib import nullcontext
from itertools import combinations
from statistics import median

import numpy as np

from mtevo_jax.kernel.compiler import without_storing_programs
from mtevo_jax.runner.batches import Batch, Timing, TrainingJob
from mtevo_jax.runner.training import proceed, take_up, train
from mtevo_jax.study.settings import MAX_GENERATIONS

SAMPLE_SECONDS = 1.0  # that a dry run times a batch for
TREND_SECONDS = 6.0  # more of them, to see how fast growing networks slow it down
MIN_PACES = 5  # that show a trend, even if one is an outlier


def time_batch(batch: Batch, seed: int, keeps_programs: bool) -> Timing:
    """Time shorter and then longer versions of a batch, and extrapolate to its full length."""
    lengths = np.array([stage.generations for stage in batch.runs[0][0].stages])

    def seconds(generations: int) -> float:
        job, started = TrainingJob(batch.shortened(generations), seed, math.inf), time.monotonic()
        train(job)
        return time.monotonic() - started

    with nullcontext() if keeps_programs else without_storing_programs():
        cold, warm = seconds(1), seconds(1)
        generations, extra = 1, 0.0
        while generations < lengths.max() and extra < SAMPLE_SECONDS:
            generations = int(generations * np.clip(1.5 * SAMPLE_SECONDS / (extra or 1e-9), 2, 8))
            extra = max(seconds(generations) - warm, 0)
        slowing = 0.0
        if batch.runs[0][0].growth:
            # The arrays may have grown, and then the last sample included compiling.
            first, extra = extra, max(seconds(generations) - warm, 0)
            cold += max(first - extra, 0)
            if generations < lengths.max():
                slowing = rate_of_slowing(_first_paces(batch, seed))
    timed, whole = (np.maximum(np.minimum(lengths, n) - 1, 0).sum() for n in (generations, np.inf))
    # A pace that changes steadily has its mean half way.
    extra *= (1 + slowing * whole / 2) / (1 + slowing * timed / 2)
    return Timing(compiling=max(cold - warm, 0), running=warm + extra * whole / max(timed, 1))


def _first_paces(batch: Batch, seed: int) -> dict[float, float]:
    """The seconds that a generation takes, by the middle generation of each of the first chunks."""
    trainings = take_up(TrainingJob(batch.shortened(MAX_GENERATIONS), seed, math.inf))
    proceed(trainings)
    first, paces, deadline = trainings[0], {}, time.monotonic() + TREND_SECONDS
    while not first.is_between_stages and (started := time.monotonic()) < deadline:
        before = first.position.generation
        proceed(trainings)
        after = first.position.generation
        paces[(before + after) / 2] = (time.monotonic() - started) / (after - before)
    return paces


def rate_of_slowing(paces: dict[float, float]) -> float:
    """The time that each generation adds to the next, as a share of the first one's time.

    It is Theil and Sen's estimate, so a chunk that had to be compiled again does not count.
    """
    slopes = [(paces[b] - paces[a]) / (b - a) for a, b in combinations(paces, 2)]
    return max(median(slopes), 0) / min(paces.values()) if len(paces) >= MIN_PACES else 0
