"""A setting that conditions vary: its scale, its levels, and its columns in a regression."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from mtevo_jax.report.wording import setting_text

MAX_LEVELS = 12


@dataclass(frozen=True)
class Factor:
    name: str
    values: pd.Series  # by condition

    @cached_property
    def is_number(self) -> bool:
        return self.values.dtype.kind in "if" and bool(self.values.notna().all())

    @cached_property
    def is_log(self) -> bool:
        """Whether its levels span a factor of ten, and lie more evenly on a logarithmic scale."""
        if not self.is_number:
            return False
        levels = np.unique(self.values)
        if levels[0] <= 0 or levels[-1] < 10 * levels[0]:
            return False
        return _unevenness(np.log(levels)) < _unevenness(levels)

    def levels(self, most: int = MAX_LEVELS) -> pd.Series:
        """By condition, in order. Of too many numbers, each band of them stands at its median."""
        if not self.is_number:
            labels = self.values.map(setting_text)
            return labels.astype(pd.CategoricalDtype(labels.unique(), ordered=True))
        values = self.values
        if values.nunique() > MAX_LEVELS:
            bands = pd.qcut(values, most, labels=False, duplicates="drop")
            values = values.groupby(bands).transform("median")
        return values.astype("category")

    def columns(self) -> pd.DataFrame:
        """A number has one. A choice has one for each value but the first."""
        if self.is_number or self.values.dtype == bool:
            numbers = self.values.astype(float)
            return (np.log(numbers) if self.is_log else numbers).to_frame(self.name)
        levels = self.levels()
        others = pd.get_dummies(levels, drop_first=True, dtype=float)
        return others.rename(columns=lambda level: f"{self.name}: {level} minus {levels.iloc[0]}")

    @property
    def width(self) -> int:
        return 1 if self.is_number else self.values.nunique(dropna=False) - 1


def _unevenness(levels: np.ndarray) -> float:
    shares = (levels - levels[0]) / (levels[-1] - levels[0])
    return float(np.abs(shares - np.linspace(0, 1, len(levels))).mean().round(9))
