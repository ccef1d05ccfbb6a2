"""Which settings matter: a regression of scores on the settings that conditions vary."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from statsmodels.regression.linear_model import OLS

from mtevo_jax.report.statistics import LEVEL, Estimate, holm


@dataclass(frozen=True)
class Effect:
    """The change in score from a setting's lowest level to its highest, the others held still.

    The interval and `p` take each condition's mean as one observation, so they allow for what a
    straight line misses. `p_by_run` takes each run as one, and overstates if it misses much.
    """

    setting: str
    change: Estimate
    p: float
    holm_p: float
    p_by_run: float


def main_effects(design: pd.DataFrame, scores: pd.DataFrame) -> list[Effect] | str:
    """Largest first, or why there are none.

    `design` has a row for each condition and a column for each setting. `scores` has a column for
    each condition and a row for each replicate.
    """
    runs = scores[design.index].T.stack().dropna().droplevel(1)
    design = design.loc[runs.index.unique()].astype(float)
    design = design.loc[:, design.nunique() > 1]
    if design.empty:
        return "the conditions vary none"
    coded = ((design - design.min()) / (design.max() - design.min())).assign(_constant=1.0)
    if len(coded) <= coded.shape[1] or np.linalg.matrix_rank(coded) < coded.shape[1]:
        return f"{len(coded)} conditions cannot separate the {design.shape[1]} that they vary"
    by_mean = OLS(runs.groupby(level=0).mean().loc[coded.index], coded).fit()
    if by_mean.ssr < 1e-12:
        return "the scores leave no error to test them against"
    by_run = OLS(runs.to_numpy(), coded.loc[runs.index].reset_index(drop=True)).fit()

    intervals, adjusted = by_mean.conf_int(LEVEL), holm(by_mean.pvalues[design.columns].to_dict())
    effects = [
        Effect(
            name,
            Estimate(float(by_mean.params[name]), *intervals.loc[name].tolist()),
            float(by_mean.pvalues[name]),
            adjusted[name],
            float(by_run.pvalues[name]),
        )
        for name in design.columns
    ]
    return sorted(effects, key=lambda effect: -abs(effect.change.value))
