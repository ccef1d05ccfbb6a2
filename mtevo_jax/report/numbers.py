"""Scores as text, with the same digits at any scale."""

import math
import sys
from collections.abc import Sequence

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
    # The bound of an interval round the very largest floats can overflow.
    return math.floor(math.log10(min(number, sys.float_info.max)))
