"""Numbers as files and sentences show them."""

import math
import statistics
import sys
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import numpy as np


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


def shortest(value: Any) -> float:
    """The shortest decimal that reads back as the same float32, or float64 if it is one."""
    number = np.asarray(value)
    return float(number) if number.dtype == np.float64 else float(str(np.float32(number)))


def rounded_like(value: float, others: np.ndarray) -> float:
    """Round a value to the precision of the array that it was computed from."""
    limits = np.finfo(np.float32)
    fits = others.dtype != np.float64 and float(limits.tiny) <= abs(value) <= float(limits.max)
    return shortest(np.float32(value)) if fits else value


def mean_score(scores: np.ndarray) -> float:
    """The mean, even if the sum overflows. It is NaN if any score is invalid."""
    if not np.isfinite(scores).all():
        return math.nan
    with np.errstate(over="ignore", invalid="ignore"):
        mean = scores.mean()
    return shortest(mean) if np.isfinite(mean) else statistics.mean(map(shortest, scores.ravel()))


SIGNIFICANT_DIGITS = 3
MAX_DIGITS = 13  # past these, a float64 shows its rounding errors
PLAIN_EXPONENTS = range(-3, 7)  # the others are written in scientific notation


def formatted(numbers: Sequence[float], step: float = 0.0, sign: str = "") -> list[str]:
    """Numbers that are read together, with digits enough to show a change of `step`.

    With `sign="+"`, positive numbers have a sign too.
    """
    first = _exponent(max(map(abs, numbers)) or 1)
    digits = max(SIGNIFICANT_DIGITS, first - _exponent(step) + 1 if step else 0)
    digits = digits if digits <= MAX_DIGITS else SIGNIFICANT_DIGITS
    form = f".{max(digits - 1 - first, 0)}f" if first in PLAIN_EXPONENTS else f".{digits - 1}e"

    def text(number: float) -> str:
        # Only zero is shown as zero, since a verdict may rest on which side of it a bound lies.
        vanishes = number != 0 and float(format(number, form)) == 0
        return format(number, f"{sign}z{'.1g' if vanishes else form}")

    return [text(number) for number in numbers]


def _exponent(number: float) -> int:
    # The bound of an interval around the very largest floats can overflow.
    return math.floor(math.log10(min(number, sys.float_info.max)))
