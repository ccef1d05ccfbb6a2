"""A float as a file should show it."""

from typing import Any

import numpy as np


def shortest(value: Any) -> float:
    """The shortest decimal that reads back as the same float: of 64 bits if it is one, else 32."""
    number = np.asarray(value)
    return float(number) if number.dtype == np.float64 else float(str(np.float32(number)))


def rounded_like(value: float, others: np.ndarray) -> float:
    """With no more digits than the floats that it was computed from, if it is in their range."""
    limits = np.finfo(np.float32)
    fits = others.dtype != np.float64 and float(limits.tiny) <= abs(value) <= float(limits.max)
    return shortest(np.float32(value)) if fits else value
