"""Which settings matter: a regression of scores on the settings that conditions vary."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from statsmodels.regression.linear_model import OLS

from mtevo_jax.report.statistics import (
    ROUNDING,
    Bounds,
    Estimate,
    HypothesisTest,
    corrected,
    standard_deviation,
    student_test,
    unit_of,
)

# A fit adds up the rounding errors of many scores.
FIT_ROUNDING = 100 * ROUNDING


@dataclass(frozen=True)
class Effect:
    """The change in score from a setting's lowest level to its highest, the others held still."""

    setting: str
    test: HypothesisTest
    estimate: Estimate  # the test's, after Holm's correction


def main_effects(
    design: pd.DataFrame, scores: pd.DataFrame, *, shared_replicates: bool = True
) -> list[Effect] | str:
    """Largest first, or why there are none.

    `design` has a row for each condition and a column for each setting. `scores` has a column for
    each condition and a row for each replicate, and only the replicates that all have are used.

    The scatter of the conditions' means about the fit gives one error, which allows for what a
    straight line misses. But where conditions share a replicate's scenario, its luck can tilt them
    all alike. So each replicate is also fitted alone, and the wider interval is taken.
    """
    scores = scores[design.index].dropna(axis="columns", how="all").dropna()
    if scores.empty:
        return "the conditions have no replicate in common"
    design = design.loc[scores.columns].astype(float)
    design = design.loc[:, design.nunique() > 1]
    if design.empty:
        return "the conditions vary no setting"
    coded = ((design - design.min()) / (design.max() - design.min())).assign(_constant=1.0)
    if len(coded) <= coded.shape[1] or np.linalg.matrix_rank(coded) < coded.shape[1]:
        return f"{len(coded)} conditions cannot separate the {design.shape[1]} that they vary"

    unit = unit_of(scores.to_numpy())
    fit = OLS((scores / unit).mean(), coded).fit()
    slopes = np.linalg.lstsq(coded, (scores / unit).T)[0]
    tests = {}
    for name, by_replicate in zip(design.columns, slopes, strict=False):
        errors = [(fit.bse[name], fit.df_resid)]
        if shared_replicates and len(scores) > 1:
            errors.append((standard_deviation(by_replicate) / len(scores) ** 0.5, len(scores) - 1))
        if each := [
            student_test(float(fit.params[name]) * unit, float(error) * unit, freedom)
            for error, freedom in errors
            if error > FIT_ROUNDING
        ]:
            tests[name] = _widest(each)
    if not tests:
        return "the scores leave no error to test them against"
    effects = [Effect(name, tests[name], one) for name, one in corrected(tests).items()]
    return sorted(effects, key=lambda effect: -abs(effect.test.value))


def _widest(tests: Sequence[HypothesisTest]) -> HypothesisTest:
    """Of tests of one value, whose intervals are all centred on it."""

    def bounds(level: float) -> Bounds:
        return min(test.bounds(level) for test in tests)

    return HypothesisTest(tests[0].value, max(test.p for test in tests), bounds)
