"""Numbers as files and sentences show them."""

import math
import statistics
from datetime import timedelta
from typing import Any

import numpy as np


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


def shortest(value: Any) -> float:
    """The shortest decimal that reads back as the same float: of 64 bits if it is one, else 32."""
    number = np.asarray(value)
    return float(number) if number.dtype == np.float64 else float(str(np.float32(number)))


def rounded_like(value: float, others: np.ndarray) -> float:
    """With no more digits than the floats that it was computed from, if it is in their range."""
    limits = np.finfo(np.float32)
    fits = others.dtype != np.float64 and float(limits.tiny) <= abs(value) <= float(limits.max)
    return shortest(np.float32(value)) if fits else value


def mean_score(scores: np.ndarray) -> float:
    """NaN if any is invalid. Their sum may overflow, though each is finite."""
    if not np.isfinite(scores).all():
        return math.nan
    with np.errstate(over="ignore", invalid="ignore"):
        mean = scores.mean()
    return shortest(mean) if np.isfinite(mean) else statistics.mean(map(shortest, scores.ravel()))
