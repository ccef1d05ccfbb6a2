"""What a finished run hands to the results folder."""

from dataclasses import dataclass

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
