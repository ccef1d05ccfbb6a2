"""Tables of scores: a row for each replicate, and a column for each condition.

NaN stands for a run that was not made or not scored. `INVALID` stands for one that has no valid
score, which ranks below every other.
"""

import numpy as np
import pandas as pd

from mtevo_jax.core.formatting import counted
from mtevo_jax.report.statistics import unit_of

INVALID = -np.inf


def valid(scores: pd.Series) -> pd.Series:
    return scores[np.isfinite(scores)]


def count_invalid(scores: pd.Series) -> int:
    return int((scores == INVALID).sum())


def invalid_runs(scores: pd.Series) -> str:
    """As in "14 of 20 runs have no valid score"."""
    count = count_invalid(scores)
    verb = "has" if count == 1 else "have"
    return f"{count:,} of {counted(int(scores.count()), 'run')} {verb} no valid score"


def named(scores: pd.Series) -> str:
    """A condition's name for a sentence, with the count of any runs that have no valid score."""
    return f"{scores.name} ({invalid_runs(scores)})" if count_invalid(scores) else scores.name


def valid_means(table: pd.DataFrame) -> pd.Series:
    """By condition; NaN for one that has no valid score."""
    scores, units = _valid_in_units(table)
    return scores.mean() * units


def valid_deviations(table: pd.DataFrame) -> pd.Series:
    """The standard deviation of each condition's valid scores."""
    scores, units = _valid_in_units(table)
    return scores.std() * units


def _valid_in_units(table: pd.DataFrame) -> tuple[pd.DataFrame, pd.Series]:
    scores = table.where(table > INVALID)
    units = scores.abs().max().fillna(0).map(unit_of)
    return scores / units, units


def ranking(table: pd.DataFrame) -> list[str]:
    """The scored conditions from best to worst: by their share of valid runs, then by the mean."""
    table = table.dropna(axis="columns", how="all")
    merits = pd.DataFrame(
        {"share": (table > INVALID).sum() / table.count(), "mean": valid_means(table)}
    )
    return list(merits.sort_values(["share", "mean"], ascending=False, kind="stable").index)


def percentile_ranks(table: pd.DataFrame) -> pd.DataFrame:
    """Each run's place among all the table's runs, from 0 for the worst to 100 for the best."""
    ranks = pd.Series(table.to_numpy().ravel()).rank()
    places = 100 * (ranks - 0.5) / ranks.count()
    return pd.DataFrame(places.to_numpy().reshape(table.shape), table.index, table.columns)
