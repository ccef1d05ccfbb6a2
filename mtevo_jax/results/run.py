"""How far a run has got, and what a finished one hands to the results folder."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np


@dataclass(frozen=True)
class Outcome:
    """Each key is a column of `runs.csv`. Networks and scenarios are the text of their files."""

    scores: dict[str, float | None]
    networks: dict[str, str]
    scenarios: dict[str, str]


@dataclass(frozen=True)
class FinishedRun:
    condition: str
    replicate: int
    outcome: Outcome
    history: dict[str, np.ndarray]  # columns, with a row for each generation


RunName = tuple[str, int]  # a condition's name, and a replicate


class Position(NamedTuple):
    """The last generation that a run has done."""

    stage: int
    generation: int


START = Position(0, -1)
