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

SAMPLE_SECONDS = 1.0  # the least time that a timed sample should take
TREND_SECONDS = 6.0  # the further time spent measuring how growing networks slow down
MIN_CHUNKS = 5  # with fewer, one outlier could pass for a trend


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
            with_compiling, extra = extra, max(seconds(generations) - warm, 0)
            cold += max(with_compiling - extra, 0)
            if generations < lengths.max():
                slowing = rate_of_slowing(_generation_times(batch, seed))
    timed, whole = (np.maximum(np.minimum(lengths, n) - 1, 0).sum() for n in (generations, np.inf))
    # If the time of a generation rises linearly, its mean is that of the middle generation.
    extra *= (1 + slowing * whole / 2) / (1 + slowing * timed / 2)
    return Timing(compiling=max(cold - warm, 0), running=warm + extra * whole / max(timed, 1))


def _generation_times(batch: Batch, seed: int) -> dict[float, float]:
    """Time a run's first chunks. Maps each one's middle generation to its seconds a generation."""
    # The stages keep their lengths, but can no longer end early.
    trainings = take_up(TrainingJob(batch.shortened(MAX_GENERATIONS), seed, math.inf))
    proceed(trainings)
    first, times, deadline = trainings[0], {}, time.monotonic() + TREND_SECONDS
    while not first.is_between_stages and (started := time.monotonic()) < deadline:
        before = first.position.generation
        proceed(trainings)
        after = first.position.generation
        times[(before + after) / 2] = (time.monotonic() - started) / (after - before)
    return times


def rate_of_slowing(times: dict[float, float]) -> float:
    """The time that each generation adds to the next, as a share of the fastest one's time.

    It is the Theil-Sen slope, which ignores outliers such as a chunk that was recompiled.
    """
    slopes = [(times[b] - times[a]) / (b - a) for a, b in combinations(times, 2)]
    return max(median(slopes), 0) / min(times.values()) if len(times) >= MIN_CHUNKS else 0
