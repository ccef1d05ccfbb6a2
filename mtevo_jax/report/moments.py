"""Means and spreads that neither overflow nor underflow, at any scale of the scores."""

import numpy as np
from numpy.typing import ArrayLike

# The most that our own float64 arithmetic can change a score, as a share of its size.
ROUNDING = 1e-14


def unit_of(values: ArrayLike) -> float:
    """A power of two near the largest value. In that unit, no sum or square overflows."""
    return 2.0 ** (int(np.frexp(np.abs(values).max(initial=0))[1]) - 1)


def mean(values: ArrayLike) -> float:
    """NaN if there are no values."""
    sample = np.asarray(values, float)
    unit = unit_of(sample)
    return float((sample / unit).mean()) * unit if len(sample) else np.nan


def standard_deviation(values: ArrayLike) -> float:
    """NaN if there are fewer than two values."""
    sample = np.asarray(values, float)
    unit = unit_of(sample)
    return float((sample / unit).std(ddof=1)) * unit if len(sample) > 1 else np.nan


def varies(values: ArrayLike) -> bool:
    """Whether the values differ by more than rounding error."""
    sample = np.asarray(values, float)
    return len(sample) > 1 and bool(np.ptp(sample / unit_of(sample)) > ROUNDING)
