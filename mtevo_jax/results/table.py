"""Read `runs.csv` back, even after a spreadsheet has saved it."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from mtevo_jax.inputs.errors import InputError
from mtevo_jax.results.folder import ResultsFolder
from mtevo_jax.results.names import cell_text


def read_runs(
    folder: ResultsFolder, conditions: Sequence[str], scores: Sequence[str]
) -> pd.DataFrame:
    """Rows in the order of `conditions`. A score that is absent is NaN."""
    path = folder.table_path
    if not path.exists():
        return pd.DataFrame(columns=["condition", "replicate", *scores])
    mend = "Delete it and run the study's command again, which writes it afresh."
    try:
        runs = pd.read_csv(path, dtype=str, keep_default_na=False, na_values=[""], index_col=False)
    except ValueError as error:
        raise InputError(f"{path}: not a comma-separated UTF-8 table: {error}. {mend}") from None
    runs = runs.dropna(how="all").rename(columns=lambda name: name.strip().lower())
    for column in ("condition", "replicate", *scores):
        if column not in runs:
            raise InputError(
                f"{path}: its first line, split at commas, has no column {column!r}. {mend}"
            )

    def refuse(column: str, wrong: pd.Series, what: str) -> None:
        for row, cell in runs[column][wrong].head(1).items():
            raise InputError(f"{path}: row {row + 1}: {column} is {cell!r}, {what}. {mend}")

    # A spreadsheet may drop the apostrophe that kept a name from being a formula.
    names = {name: name for name in conditions} | {cell_text(name): name for name in conditions}
    refuse("condition", ~runs.condition.isin(list(names)), "which the manifest does not list")
    runs["condition"] = runs.condition.map(names)
    for column in ("replicate", *scores):
        numbers = pd.to_numeric(runs[column], errors="coerce").astype(float)
        refuse(column, runs[column].notna() & ~np.isfinite(numbers), "not a number")
        runs[column] = numbers
    refuse("replicate", ~((runs.replicate % 1 == 0) & (runs.replicate >= 0)), "not a whole number")
    runs["replicate"] = runs.replicate.astype(int)
    refuse(
        "replicate", runs.duplicated(["condition", "replicate"]), "which its condition has twice"
    )

    place = runs.condition.map({name: place for place, name in enumerate(conditions)})
    return runs.iloc[np.lexsort((runs.replicate, place))].reset_index(drop=True)
