"""A folder's runs as one table: `runs.csv`, checked against the `run.json` files that it copies."""

import csv
import io
import re
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from mtevo_jax.inputs.errors import InputError
from mtevo_jax.results.archives import ADDED, RAISED, with_shared_offset
from mtevo_jax.results.files import cell_text, read_if_present
from mtevo_jax.results.folder import STOPPED_AT, ResultsFolder
from mtevo_jax.results.records import RunName

Names = Sequence[str]

KEY = ["condition", "replicate"]
PART_SCORE = re.compile(r"(train|validation)_(?!.*scenario$)")
AS_TEXT = {"dtype": str, "keep_default_na": False, "index_col": False}
REMEDY = "Delete runs.csv, which is then made again from the runs' own files."


def read_runs(folder: ResultsFolder, conditions: Names, scores: Names, more: Names) -> pd.DataFrame:
    """Rows in the order of `conditions`. An absent score is NaN; `more` may lack a column.

    A run that only `runs.csv` or only its `run.json` mentions is read from there.
    """
    rows, content = folder.recorded_rows(conditions), read_if_present(folder.table_path)
    if not rows and content is None:
        return pd.DataFrame(columns=[*KEY, *scores, *more])

    runs = pd.DataFrame(rows, columns=None if rows else KEY)
    # Only a user's own problem has part scores that the study does not know of.
    recorded = [name for name in runs.columns.drop(KEY) if infer_dtype(runs[name]) != "string"]
    numeric = list(dict.fromkeys([*scores, *more, *recorded]))
    runs = runs.astype(dict.fromkeys(recorded, float))
    if content is not None:
        cells, mark = _cells(folder.table_path, content, [*runs.columns, *numeric], scores)
        listed = _parsed(folder.table_path, cells, mark, conditions, numeric)
        if STOPPED_AT in listed:  # such a row's run may have been replaced since it was written
            listed = listed[listed[STOPPED_AT].isna()].drop(columns=STOPPED_AT)
        if ADDED in listed:  # these follow from all the archives, and are worked out again below
            listed = listed.drop(columns=RAISED, errors="ignore")
        runs = _joined(folder, listed, runs) if rows else listed
    runs = runs.assign(**{name: np.nan for name in numeric if name not in runs})

    if "qd_score" in runs:
        runs = pd.DataFrame(with_shared_offset(folder, runs.to_dict("records")))

    place = runs.condition.map({name: place for place, name in enumerate(conditions)})
    return runs.iloc[np.lexsort((runs.replicate, place))].reset_index(drop=True)


def with_lengths(runs: pd.DataFrame, stopped: Mapping[RunName, int]) -> pd.DataFrame:
    """Add a column for the length of each run that is still to be extended, if any is."""
    lengths = [stopped.get(run, np.nan) for run in zip(runs.condition, runs.replicate, strict=True)]
    return runs.assign(**{STOPPED_AT: lengths}) if stopped else runs


def _cells(path: Path, content: bytes, known: Names, needed: Names) -> tuple[pd.DataFrame, str]:
    """The text in `runs.csv` and its decimal mark, even after a spreadsheet has saved it."""
    try:
        lines = content.decode("utf-8-sig").splitlines()
        lines = lines[next((n for n, line in enumerate(lines) if "replicate" in line.lower()), 0) :]
        separator = max(",;\t", key="".join(lines[:1]).count)
        # Of a first row that is longer than the header, pandas would only warn.
        with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
            cells = pd.read_csv(io.StringIO("\n".join(lines)), sep=separator, **AS_TEXT)
    except (ValueError, pd.errors.ParserWarning) as error:
        cause = str(error).strip().rstrip(".")
        raise InputError(f"{path}: not a UTF-8 table: {cause}. {REMEDY}") from None
    # pandas would fill a short row with empty cells.
    last = next(csv.reader(lines[-1:], delimiter=separator))
    if (cells.empty or len(last) < len(cells.columns)) and not content.endswith((b"\n", b"\r")):
        raise InputError(f"{path}: its last row is cut short. {REMEDY}")

    spelling = {name.lower(): name for name in known}
    names = [name.strip() for name in cells.columns]
    cells.columns = [n if n in known else spelling.get(n.lower(), n.lower()) for n in names]
    if twice := list(cells.columns[cells.columns.duplicated()]):
        raise InputError(f"{path}: its header has the column {twice[0]!r} twice. {REMEDY}")
    if absent := [column for column in (*KEY, *needed) if column not in cells]:
        raise InputError(f"{path}: its header has no column {absent[0]!r}. {REMEDY}")
    cells = cells.map(lambda cell: cell.strip() or None, na_action="ignore")
    # Where cells are not split at commas, a comma in a number is its decimal mark.
    return cells.dropna(how="all"), "." if separator == "," else ","


def _parsed(
    path: Path, cells: pd.DataFrame, mark: str, conditions: Names, numeric: Names
) -> pd.DataFrame:
    """Turn that text into conditions' names and numbers, and refuse a cell that is wrong."""
    # A spreadsheet may drop the apostrophe that kept a name from being a formula.
    names = {name: name for name in conditions} | {cell_text(name): name for name in conditions}
    runs = cells.assign(condition=cells.condition.map(names))
    _refuse(path, cells.condition[runs.condition.isna()], "which the manifest does not list")

    for column in cells.columns.drop("condition"):
        is_numeric = column == "replicate" or column in numeric
        if is_numeric or PART_SCORE.match(column):
            numbers = cells[column].fillna("").map(lambda cell: _number(cell, mark)).astype(float)
            wrong = cells[column][cells[column].notna() & ~np.isfinite(numbers)]
            if wrong.empty:
                runs[column] = numbers
            elif is_numeric:  # or else it is a column of the user's notes
                _refuse(path, wrong, "not a number")

    is_whole = (runs.replicate % 1 == 0) & (runs.replicate >= 0)
    _refuse(path, cells.replicate[~is_whole], "not a whole number")
    runs["replicate"] = runs.replicate.astype(int)
    _refuse(path, runs.replicate[runs.duplicated(KEY)], "which its condition has twice")
    return runs


def _number(cell: str, mark: str) -> float:
    """Parse a cell, with NaN for text. `pandas.to_numeric` would round the last digit wrongly."""
    with suppress(ValueError):
        return float(cell.replace(mark, "."))
    return np.nan


def _joined(folder: ResultsFolder, listed: pd.DataFrame, recorded: pd.DataFrame) -> pd.DataFrame:
    """The recorded runs, with the rows and columns that only the table has."""
    by_run = recorded.set_index(KEY)
    keys = pd.MultiIndex.from_frame(listed[KEY])
    has_record = keys.isin(by_run.index)
    records = by_run.reindex(keys).set_axis(listed.index)[has_record]
    for column in records.columns.intersection(listed.columns):
        cells, values = listed[column][has_record], records[column]
        for row in cells.index[(cells != values) & (cells.notna() | values.notna())]:
            if not _is_rounded(values[row], cells[row]):
                path = folder.run_path(listed.condition[row], listed.replicate[row]) / "run.json"
                fault = f"{column} is {_shown(cells[row])}, but {path} has {_shown(values[row])}"
                remedy = "Delete the file that was changed, and run the study's command again."
                raise InputError(f"{folder.table_path}: row {row + 1}: {fault}. {remedy}")
    if "champion" in listed and "champion" in recorded:
        others = listed.champion[~has_record]
        _refuse(folder.table_path, others[others.isin(recorded.champion)], "which is another run's")

    own = listed.drop(columns=by_run.columns, errors="ignore")[has_record]
    runs = recorded.merge(own, how="left", on=KEY)
    return runs if has_record.all() else pd.concat([runs, listed[~has_record]])


def _is_rounded(value: object, cell: object) -> bool:
    """Whether the cell is the value with fewer digits, as a spreadsheet may save it."""
    if not isinstance(value, float) or not isinstance(cell, float) or not abs(cell) > 0:
        return False
    last_place = int(Decimal(str(cell)).normalize().as_tuple().exponent)
    return abs(cell - value) <= 10.0**last_place / 2 + 1e-14 * abs(value)


def _refuse(path: Path, wrong: pd.Series, fault: str) -> None:
    """Name the first of these cells of one column, if there are any."""
    if not wrong.empty:
        row, cell = wrong.index[0] + 1, _shown(wrong.iloc[0])
        raise InputError(f"{path}: row {row}: {wrong.name} is {cell}, {fault}. {REMEDY}")


def _shown(cell: object) -> str:
    return "empty" if pd.isna(cell) else repr(cell) if isinstance(cell, str) else str(cell)
