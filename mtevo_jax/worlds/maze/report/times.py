"""The evaluations that runs took to solve a maze. One that never did is censored, not dropped.

Each function takes rows of `runs.csv`.
"""

import math

import numpy as np
import pandas as pd
from scipy import stats

from mtevo_jax.report.shares import share_of
from mtevo_jax.report.statistics import Estimate


def solved_counts(runs: pd.DataFrame) -> tuple[int, int]:
    """How many were solved, and of how many."""
    return int(runs.solved.sum()), len(runs)


def share_solved(runs: pd.DataFrame) -> Estimate:
    return share_of(*solved_counts(runs))


def horizon(runs: pd.DataFrame) -> float:
    """The evaluations up to which it is known of every run whether it had been solved."""
    unsolved = runs.evaluations[runs.solved == 0]
    return float(unsolved.min()) if len(unsolved) else math.inf


def capped_times(runs: pd.DataFrame) -> pd.DataFrame:
    """By replicate and condition, up to their horizon. The mean of those is the restricted mean."""
    capped = runs.assign(time=runs.evaluations.clip(upper=horizon(runs)))
    return capped.pivot(index="replicate", columns="condition", values="time")


def solving_curve(runs: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Numbers of evaluations, and Kaplan and Meier's estimate of the share solved by each."""
    times = stats.CensoredData.right_censored(runs.evaluations, runs.solved == 0)
    curve = stats.ecdf(times).cdf
    return curve.quantiles, curve.probabilities


def median_time(runs: pd.DataFrame) -> float | None:
    """The evaluations by which half were solved; None if they never were."""
    times, shares = solving_curve(runs)
    reached = times[shares >= 0.5 - 1e-9]
    return float(reached[0]) if len(reached) else None
