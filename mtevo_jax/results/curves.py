"""Learning curves, thinned as they are read so that a long study stays small in memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int

from mtevo_jax.inputs.errors import InputError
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
    for history in read_histories(folder, condition, replicates, ["best"], lengths):
        stages = zip(np.split(history["best"], ends[:-1]), kept, strict=True)
        runs.append([(stage[points], first_reaching(stage, PERFECT)) for stage, points in stages])
    curves = [
        StageCurves(points, *map(np.array, zip(*stage, strict=True)))
        for points, stage in zip(kept, zip(*runs, strict=True), strict=False)
    ]
    return curves, len(replicates) - len(runs)


def _spread(length: int) -> np.ndarray:
    """Generations from 0 to `length`, evenly spread on a logarithmic axis."""
    return np.unique(np.geomspace(1, length + 1, POINTS).round().astype(int) - 1)


def read_histories(
    folder: ResultsFolder,
    condition: str,
    replicates: Sequence[int],
    columns: list[str],
    lengths: Sequence[int],
) -> Iterator[dict[str, np.ndarray]]:
    """Those columns of each run's history. One that is missing or damaged is passed over.

    A stage that ended early is held at its last row, up to its full length.
    """
    for replicate in replicates:
        try:
            table = folder.history(condition, replicate, columns)
        except InputError:
            continue
        counts = np.bincount(table["stage"].to_numpy())
        if len(counts) == len(lengths):
            stages = zip(np.cumsum(counts) - counts, counts, lengths, strict=True)
            rows = np.hstack(
                [first + np.minimum(np.arange(n + 1), ran - 1) for first, ran, n in stages]
            )
            yield {name: table[name].to_numpy()[rows] for name in columns}


def first_reaching(best: np.ndarray, level: float) -> float:
    return float(np.argmax(best >= level)) if (best >= level).any() else np.inf
