"""How far a run has got, and what a finished one hands to the results folder."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

# A batch's history is a row of each column for each run. There, a run that had ended its stage
# while others went on has this for a stage, and a score from along the run has this prefix.
SKIPPED = -1
INVALID_TRIALS = "invalid_trials"  # a part of a champion's score: those that its mean leaves out
ALONG = "along/"


@dataclass(frozen=True)
class Outcome:
    """Each key is a column of `runs.csv`. Networks and scenarios are the text of their files."""

    scores: dict[str, float | None]
    networks: dict[str, str]
    scenarios: dict[str, str]
    tables: dict[str, bytes] = field(default_factory=dict)  # the content of Parquet files


@dataclass(frozen=True)
class FinishedRun:
    condition: str
    replicate: int
    outcome: Outcome
    history: dict[str, np.ndarray]  # columns, with a row for each generation
    generations: int | None = None  # that its last stage was asked for
    validation: dict[str, np.ndarray] | None = None  # with a row for each time along the run


RunName = tuple[str, int]  # a condition's name, and a replicate


class Position(NamedTuple):
    """The last generation that a run has done."""

    stage: int
    generation: int


START = Position(0, -1)
