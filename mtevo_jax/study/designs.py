"""The points of a sweep, from each setting's values."""

import itertools
import math
from collections.abc import Collection
from typing import Any

Point = dict[str, Any]
Values = dict[str, list[Any]]

MAX_POINTS = 100_000
DIGITS = 6  # significant ones, so that every machine makes the same design


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def full_grid(values: Values) -> list[Point]:
    if (count := math.prod(map(len, values.values()))) > MAX_POINTS:
        raise ValueError(
            f"the grid has {count:,} points, past the limit of {MAX_POINTS:,}; use fewer values, "
            "or design = 'latin-hypercube'"
        )
    return [dict(zip(values, point, strict=True)) for point in itertools.product(*values.values())]


def latin_hypercube(values: Values, log: Collection[str], points: int, seed: int) -> list[Point]:
    """Numbers are a range, `[low, high]`. Other values are choices, each as often as the next."""
    from scipy.stats import qmc

    for key, given in values.items():
        if _are_numbers(given) and len(given) != 2:
            raise ValueError(f"{key} should be a range, [low, high], in a Latin hypercube")

    def value(key: str, share: float) -> Any:
        given = values[key]
        if not _are_numbers(given):
            return given[int(share * len(given))]
        low, high = sorted(given)
        if _are_whole(given):  # each whole number gets its share, the ends too
            return min(int(_between(low, high + 1, share, key in log)), high)
        return min(max(_between(low, high, share, key in log), low), high)

    shares = qmc.LatinHypercube(len(values), rng=seed).random(points).tolist()
    return [{key: value(key, s) for key, s in zip(values, row, strict=True)} for row in shares]


def definitive_screening(values: Values, log: Collection[str]) -> list[Point]:
    """Numbers have three levels, of which the middle may be left out. Other values have two."""
    from pydoe import definitive_screening_design

    numbers, choices = {}, {}
    for key, given in values.items():
        if _are_numbers(given) and len(given) in (2, 3):
            low, *middle, high = sorted(given)
            halfway = _between(low, high, 0.5, key in log)
            usual = round(halfway) if _are_whole(given) else halfway
            numbers[key] = [low, *(middle or [usual]), high]
        elif len(given) == 2:
            choices[key] = [given[0], None, given[1]]
        else:
            raise ValueError(
                f"{key} has {len(given)} values, but a definitive screening design takes "
                "[low, high], [low, middle, high] or two choices"
            )
    levels = numbers | choices
    design = definitive_screening_design(len(numbers), len(choices), min_13=True)
    return [
        {key: levels[key][int(code) + 1] for key, code in zip(levels, row, strict=True)}
        for row in design
    ]


def _are_numbers(values: list[Any]) -> bool:
    return all(map(is_number, values))


def _are_whole(values: list[Any]) -> bool:
    return all(isinstance(value, int) for value in values)


def _between(low: float, high: float, share: float, log: bool) -> float:
    if log and low <= 0:
        raise ValueError(f"a range in log cannot include {low}; start it above 0")
    if not math.isfinite(high - low):
        raise ValueError(f"the range [{low}, {high}] is not finite; narrow it")
    value = low * (high / low) ** share if log else low + (high - low) * share
    # A range that is narrow for its size needs more digits, or its points would fall together.
    shared_digits = math.ceil(math.log10(max(abs(low), abs(high)) / (high - low)))
    return float(f"{value:.{max(DIGITS, shared_digits + DIGITS // 2)}g}")
