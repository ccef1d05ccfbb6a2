"""Learning curves, thinned as they are read so that a long study stays small in memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from mtevo_jax.inputs.errors import InputError
from mtevo_jax.results.folder import ResultsFolder
from mtevo_jax.results.run import RunName

POINTS = 120
PERFECT = 1 - 1e-6


class Span(NamedTuple):
    """The generations of a stage that make one curve: all that ran, or a cycle's on one task."""

    stage: int
    generations: Int[np.ndarray, " generations"]

    @property
    def points(self) -> Int[np.ndarray, " points"]:
        """Those that are kept, evenly spread on a logarithmic axis.

        Where tasks take turns, only the end of a turn is kept. Points at other places in their
        turns would show the rise within a turn as a slow wave.
        """
        is_last = np.diff(self.generations, append=-1) != 1
        has_turns = len(self.generations) <= self.generations[-1]
        kept = (
            self.generations[is_last | (self.generations == 0)] if has_turns else self.generations
        )
        return kept[np.unique(np.geomspace(1, len(kept), POINTS).round().astype(int) - 1)]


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
    spans: Sequence[Span] | None = None,
    best: str = "best",
) -> tuple[list[StageCurves], int]:
    """A curve for each span, and how many histories could not be read.

    By default each stage of these lengths is a span. The history's column `best` gives the curves'.
    """
    spans = spans or [Span(stage, np.arange(length + 1)) for stage, length in enumerate(lengths)]
    sources = {"best": best} | {name: name for name in more_columns}
    starts, kept = np.cumsum([0, *np.add(lengths, 1)]), [span.points for span in spans]
    thinned: list[list[tuple[dict[str, np.ndarray], float]]] = [[] for _ in spans]
    for condition, replicate in runs:
        for history in read_histories(folder, condition, [replicate], [*sources.values()], lengths):
            for rows, (stage, generations), points in zip(thinned, spans, kept, strict=True):
                own = {name: history[source][starts[stage] :] for name, source in sources.items()}
                perfect = generations[own["best"][generations] >= PERFECT]
                at_points = {name: column[points] for name, column in own.items()}
                rows.append((at_points, perfect[0] if len(perfect) else np.inf))
    curves = [
        StageCurves(
            points,
            {name: np.array([run[name] for run, _ in rows]) for name in sources},
            np.array([perfect_at for _, perfect_at in rows], float),
        )
        for points, rows in zip(kept, thinned, strict=True)
        if rows
    ]
    return curves, len(runs) - len(thinned[0])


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
