"""Learning curves, thinned as they are read so that a long study stays small in memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int

from mtevo_jax.inputs.errors import InputError
from mtevo_jax.results.folder import ResultsFolder
from mtevo_jax.results.run import RunName

POINTS = 120
PERFECT = 1 - 1e-6


@dataclass(frozen=True)
class StageCurves:
    generations: Int[np.ndarray, " points"]
    columns: dict[str, Float[np.ndarray, "runs points"]]
    perfect_at: Float[np.ndarray, " runs"]  # the first generation with quality 1, or infinity

    @property
    def best(self) -> Float[np.ndarray, "runs points"]:
        return self.columns["best"]


def read_curves(
    folder: ResultsFolder,
    runs: Sequence[RunName],
    lengths: Sequence[int],
    more_columns: Sequence[str] = (),
) -> tuple[list[StageCurves], int]:
    """A curve for each stage of these lengths, and how many histories could not be read."""
    columns, kept = ["best", *more_columns], [_spread(length) for length in lengths]
    ends = np.cumsum(np.add(lengths, 1))
    thinned: list[list[tuple[dict[str, np.ndarray], float]]] = [[] for _ in lengths]
    for condition, replicate in runs:
        for history in read_histories(folder, condition, [replicate], columns, lengths):
            for stage, end, length, points in zip(thinned, ends, lengths, kept, strict=True):
                own = {name: column[end - length - 1 : end] for name, column in history.items()}
                at_points = {name: column[points] for name, column in own.items()}
                stage.append((at_points, first_reaching(own["best"], PERFECT)))
    curves = [
        StageCurves(
            points,
            {name: np.array([run[name] for run, _ in stage]) for name in columns},
            np.array([perfect_at for _, perfect_at in stage]),
        )
        for points, stage in zip(kept, thinned, strict=True)
        if stage
    ]
    return curves, len(runs) - len(thinned[0])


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
