"""The effects of the settings that conditions vary: by regression, or in a two-by-two design."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from statsmodels.regression.linear_model import OLS

from mtevo_jax.report import statistics as stats
from mtevo_jax.report.comparisons import Comparison, holm, paired_differences
from mtevo_jax.report.document import listed, setting_text
from mtevo_jax.report.statistics import HypothesisTest
from mtevo_jax.study.condition import Condition
from mtevo_jax.study.keys import short_keys
from mtevo_jax.study.variation import varied_settings

MAX_LEVELS = 12
FIT_ROUNDING = 100 * stats.ROUNDING  # a fit adds up the rounding errors of many scores

REGRESSION_METHOD = (
    "An effect is the change from a setting's lowest level to its highest, by linear regression "
    "on its curve's scale, so it misses any peak between. Its interval allows for curvature, "
    "interactions and the luck that a replicate's runs share, with Holm's correction by measure."
)


CROSSED_METHOD = (
    "The four conditions cross two settings. In each replicate, a main effect is the mean change "
    "from a setting's first value to its second, and the interaction is how much that change grows "
    "at the other's second value. The three have paired permutation tests, with Holm's correction."
)


@dataclass(frozen=True)
class Factor:
    """A setting that conditions vary."""

    name: str
    key: str  # its name in full
    values: pd.Series  # by condition

    @cached_property
    def changed(self) -> frozenset[str]:
        """The conditions whose value is not the first condition's."""
        texts = self.values.map(setting_text)
        return frozenset(texts.index[texts != texts.iloc[0]])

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
        """Each condition's level.

        If there are too many numbers, each band's median stands for it.
        """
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


Factors = Sequence[Factor]


def _unevenness(levels: np.ndarray) -> float:
    shares = (levels - levels[0]) / (levels[-1] - levels[0])
    return float(np.abs(shares - np.linspace(0, 1, len(levels))).mean().round(9))


def factors_of(conditions: Sequence[Condition]) -> list[Factor]:
    """A screening's `setting` only numbers its conditions, so it is left out."""
    varied = {key: own for key, own in varied_settings(conditions).items() if key != "setting"}
    names = short_keys([*varied])
    return [Factor(name, key, pd.Series(varied[key])) for key, name in names.items()]


def main_effects(
    design: pd.DataFrame, scores: pd.DataFrame, shares_replicates: bool = True
) -> dict[str, Comparison] | str:
    """Each setting's effect from its lowest level to its highest, largest first; or why not.

    `design` has a row for each condition and a column for each setting. Only the replicates that
    all the conditions have are used.

    The scatter of the conditions' means about the fit gives one error, which allows for what a
    straight line misses. But where conditions share a replicate's scenario, its luck can tilt them
    all alike. So each replicate is also fitted alone, and the wider interval is taken.
    """
    scores = scores.reindex(columns=design.index).dropna(axis="columns", how="all").dropna()
    if scores.empty:
        return "the conditions have no replicate in common"
    design = design.loc[scores.columns].astype(float)
    if (design := design.loc[:, design.nunique() > 1]).empty:
        return "the conditions vary no setting"
    coded = ((design - design.min()) / (design.max() - design.min())).assign(_constant=1.0)
    if len(coded) <= coded.shape[1] or np.linalg.matrix_rank(coded) < coded.shape[1]:
        return f"{len(coded)} conditions cannot separate the {design.shape[1]} that they vary"

    unit = stats.unit_of(scores.to_numpy())
    fit, count = OLS((scores / unit).mean(), coded).fit(), len(scores)
    effects = {}
    for name, slopes in zip(design, np.linalg.lstsq(coded, (scores / unit).T)[0], strict=False):
        errors = [(fit.bse[name], fit.df_resid)]
        if shares_replicates and count > 1:
            errors.append((stats.standard_deviation(slopes) / count**0.5, count - 1))
        if tests := [
            stats.student_test(float(fit.params[name]) * unit, float(error) * unit, freedom)
            for error, freedom in errors
            if error > FIT_ROUNDING
        ]:
            choice = re.sub(r"(.*?): (.*) minus (.*)", r"changing \1 from \3 to \2", name)
            subject = f"the effect of {f'raising {name}' if choice == name else choice}"
            effects[name] = Comparison.of(subject, "", _widest(tests), "it")
    corrected = zip(effects, holm(effects.values()), strict=True)
    by_size = dict(sorted(corrected, key=lambda pair: -abs(pair[1].mean or 0)))
    return by_size or "the scores leave no error to test them against"


def _widest(tests: Sequence[HypothesisTest]) -> HypothesisTest:
    """The widest of some tests of one value, whose intervals are all centred on it."""
    value, p = tests[0].value, max(test.p for test in tests)
    return HypothesisTest(value, p, lambda level: min(test.bounds(level) for test in tests))


def are_crossed(factors: Factors) -> bool:
    """Whether the conditions are the four combinations of two settings, and differ in no other."""
    sizes = {(len(f.values), f.values.nunique(dropna=False), len(f.changed)) for f in factors}
    return sizes == {(4, 2, 2)} and len({factor.changed for factor in factors}) == 2


def crossed_effects(factors: Factors, scores: pd.DataFrame) -> dict[str, Comparison]:
    """Both main effects and their interaction, over the replicates that all four conditions have.

    Settings that change together count as one.
    """
    names, sides, subjects, keys = factors[0].values.index, {}, {}, []
    for changed in dict.fromkeys(factor.changed for factor in factors):
        same = [factor for factor in factors if factor.changed == changed]
        old = listed([setting_text(factor.values[names[0]]) for factor in same])
        new = listed([setting_text(factor.values[min(changed)]) for factor in same])
        name = " with ".join(factor.name for factor in same)
        keys.append(" with ".join(factor.key for factor in same))
        # Half of each of two runs, minus half of each of the other two.
        sides[name] = np.where(names.isin(changed), 0.5, -0.5)
        subjects[name] = f"the main effect of changing {keys[-1]} from {old} to {new}"
    sides["interaction"] = 4 * np.multiply(*sides.values())
    subjects["interaction"] = f"the interaction of {keys[0]} and {keys[1]}"
    scores = scores.reindex(columns=names).dropna()
    # Each effect is its positive terms minus its negative ones.
    terms = {f"{e}{sign}": scores @ (sign * sides[e]).clip(0) for e in sides for sign in (1, -1)}
    found = paired_differences(pd.DataFrame(terms), [(f"{e}1", f"{e}-1") for e in sides])
    return {e: replace(c, first=subjects[e], second="") for e, c in zip(sides, found, strict=False)}
