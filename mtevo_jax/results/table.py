"""Read `runs.csv` back, even after a spreadsheet has saved it."""

import io
from collections.abc import Sequence

import numpy as np
import pandas as pd

from mtevo_jax.inputs.errors import InputError
from mtevo_jax.results.folder import ResultsFolder
from mtevo_jax.results.names import cell_text


def read_runs(
    folder: ResultsFolder,
    conditions: Sequence[str],
    scores: Sequence[str],
    more: Sequence[str] = (),
) -> pd.DataFrame:
    """Rows in the order of `conditions`. An absent score is NaN; `more` may lack a column."""
    path = folder.table_path
    if not path.exists():
        return pd.DataFrame(columns=["condition", "replicate", *scores, *more])
    mend = "Delete it and run the study's command again, which writes it afresh."
    try:
        lines = path.read_text("utf-8-sig").splitlines()
        header = next((n for n, line in enumerate(lines) if "replicate" in line.lower()), 0)
        separator = max(",;\t", key="".join(lines[header : header + 1]).count)
        text = io.StringIO("\n".join(lines[header:]))
        runs = pd.read_csv(text, sep=separator, dtype=str, keep_default_na=False, index_col=False)
    except ValueError as error:
        raise InputError(f"{path}: not a UTF-8 table: {str(error).strip()}. {mend}") from None
    runs = runs.map(lambda cell: cell.strip() or None, na_action="ignore").dropna(how="all")
    runs = runs.rename(columns=lambda name: name.strip().lower())
    for column in ("condition", "replicate", *scores):
        if column not in runs:
            raise InputError(f"{path}: its header has no column {column!r}. {mend}")

    def refuse(column: str, wrong: pd.Series, what: str) -> None:
        for row, cell in runs[column][wrong].head(1).items():
            raise InputError(f"{path}: row {row + 1}: {column} is {cell!r}, {what}. {mend}")

    # A spreadsheet may drop the apostrophe that kept a name from being a formula.
    names = {name: name for name in conditions} | {cell_text(name): name for name in conditions}
    refuse("condition", ~runs.condition.isin(list(names)), "which the manifest does not list")
    runs["condition"] = runs.condition.map(names)
    runs = runs.assign(**{column: None for column in more if column not in runs})
    for column in ("replicate", *scores, *more):
        # Where cells are not split at commas, a comma in a number is its decimal mark.
        cells = runs[column].astype("string").str.replace(",", "." if separator != "," else ",")
        numbers = pd.to_numeric(cells, errors="coerce").astype(float)
        refuse(column, runs[column].notna() & ~np.isfinite(numbers), "not a number")
        runs[column] = numbers
    refuse("replicate", ~((runs.replicate % 1 == 0) & (runs.replicate >= 0)), "not a whole number")
    runs["replicate"] = runs.replicate.astype(int)
    refuse(
        "replicate", runs.duplicated(["condition", "replicate"]), "which its condition has twice"
    )

    place = runs.condition.map({name: place for place, name in enumerate(conditions)})
    return runs.iloc[np.lexsort((runs.replicate, place))].reset_index(drop=True)
