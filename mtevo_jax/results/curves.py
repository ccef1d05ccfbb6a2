"""Learning curves, thinned as they are read so that a long study stays small in memory."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow.parquet
from jaxtyping import Float, Int

from mtevo_jax.results.folder import ResultsFolder

POINTS = 120
PERFECT = 1 - 1e-6


@dataclass(frozen=True)
class StageCurves:
    generations: Int[np.ndarray, " points"]
    best: Float[np.ndarray, "runs points"]
    perfect_at: Float[np.ndarray, " runs"]  # the first generation with quality 1, or infinity


def read_curves(
    folder: ResultsFolder, condition: str, replicates: Sequence[int], lengths: Sequence[int]
) -> tuple[list[StageCurves], int]:
    """A curve for each stage of these lengths, and how many histories could not be read."""
    kept = [_spread(length) for length in lengths]
    ends = np.cumsum(np.add(lengths, 1))
    runs = []
    for replicate in replicates:
        try:
            with pyarrow.parquet.ParquetFile(folder.history_path(condition, replicate)) as file:
                best = file.read(["best"])["best"].to_numpy()
        except (OSError, ValueError, KeyError):
            continue
        if len(best) == ends[-1]:
            stages = zip(np.split(best, ends[:-1]), kept, strict=True)
            runs.append([(stage[points], _perfect_at(stage)) for stage, points in stages])
    curves = [
        StageCurves(points, *map(np.array, zip(*stage, strict=True)))
        for points, stage in zip(kept, zip(*runs, strict=True), strict=False)
    ]
    return curves, len(replicates) - len(runs)


def _spread(length: int) -> np.ndarray:
    """Generations from 0 to `length`, evenly spread on a logarithmic axis."""
    return np.unique(np.geomspace(1, length + 1, POINTS).round().astype(int) - 1)


def _perfect_at(best: np.ndarray) -> float:
    return float(np.argmax(best >= PERFECT)) if (best >= PERFECT).any() else np.inf
