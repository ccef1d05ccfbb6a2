"""A folder's runs as one table: `runs.csv`, checked against the `run.json` files that it copies."""

import csv
import io
import math
import re
import warnings
from collections.abc import Mapping, Sequence
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from mtevo_jax.inputs.errors import InputError
from mtevo_jax.results.archives import with_shared_offset
from mtevo_jax.results.files import cell_text, read_if_present
from mtevo_jax.results.folder import STOPPED_AT, ResultsFolder
from mtevo_jax.results.records import RunName

Names = Sequence[str]

KEY = ["condition", "replicate"]
PART_SCORE = re.compile(r"(train|validation)_(?!.*scenario$)")
AS_TEXT = {"dtype": str, "keep_default_na": False}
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
        table = _Table(folder.table_path, content, [*runs.columns, *numeric])
        listed = table.rows(conditions, scores, numeric)
        if STOPPED_AT in listed:  # such a row's run may have been replaced since it was written
            listed = listed[listed[STOPPED_AT].isna()].drop(columns=STOPPED_AT)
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


class _Table:
    """Reads `runs.csv`, even after a spreadsheet has saved it."""

    def __init__(self, path: Path, content: bytes, known: Sequence[str]) -> None:
        self._path = path
        try:
            lines = content.decode("utf-8-sig").splitlines()
            header = next((n for n, line in enumerate(lines) if "replicate" in line.lower()), 0)
            lines = lines[header:]
            self._separator = max(",;\t", key="".join(lines[:1]).count)
            text = io.StringIO("\n".join(lines))
            # Of a first row that is longer than the header, pandas would only warn.
            with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
                cells = pd.read_csv(text, sep=self._separator, index_col=False, **AS_TEXT)
        except (ValueError, pd.errors.ParserWarning) as error:
            cause = str(error).strip().rstrip(".")
            raise InputError(f"{path}: not a UTF-8 table: {cause}. {REMEDY}") from None
        # pandas would fill a short row with empty cells.
        last = next(csv.reader(lines[-1:], delimiter=self._separator))
        if (cells.empty or len(last) < len(cells.columns)) and not content.endswith((b"\n", b"\r")):
            raise InputError(f"{path}: its last row is cut short. {REMEDY}")

        spelling = {name.lower(): name for name in known}
        names = [name.strip() for name in cells.columns]
        cells.columns = [n if n in known else spelling.get(n.lower(), n.lower()) for n in names]
        if cells.columns.has_duplicates:
            twice = cells.columns[cells.columns.duplicated()][0]
            raise InputError(f"{path}: its header has the column {twice!r} twice. {REMEDY}")
        cells = cells.map(lambda cell: cell.strip() or None, na_action="ignore")
        self._cells = cells.dropna(how="all")

    def rows(self, conditions: Names, needed: Names, numeric: Names) -> pd.DataFrame:
        cells, runs = self._cells, self._cells.copy()
        for column in (*KEY, *needed):
            if column not in cells:
                raise InputError(f"{self._path}: its header has no column {column!r}. {REMEDY}")

        # A spreadsheet may drop the apostrophe that kept a name from being a formula.
        names = {name: name for name in conditions} | {cell_text(name): name for name in conditions}
        is_known = cells.condition.isin(list(names))
        _refuse(self._path, cells.condition[~is_known], "which the manifest does not list")
        runs["condition"] = cells.condition.map(names)

        for column in cells.columns.drop("condition"):
            is_numeric = column == "replicate" or column in numeric
            if is_numeric or PART_SCORE.match(column):
                numbers = self._numbers(cells[column])
                wrong = cells[column][cells[column].notna() & ~np.isfinite(numbers)]
                if is_numeric:
                    _refuse(self._path, wrong, "not a number")
                if wrong.empty:  # or else it is a column of the user's notes
                    runs[column] = numbers

        is_whole = (runs.replicate % 1 == 0) & (runs.replicate >= 0)
        _refuse(self._path, cells.replicate[~is_whole], "not a whole number")
        runs["replicate"] = runs.replicate.astype(int)
        _refuse(self._path, runs.replicate[runs.duplicated(KEY)], "which its condition has twice")
        return runs

    def _numbers(self, cells: pd.Series) -> pd.Series:
        """Parse a column, with NaN for text.

        `pandas.to_numeric` would round the last digit wrongly.
        """
        # Where cells are not split at commas, a comma in a number is its decimal mark.
        mark = "." if self._separator == "," else ","

        def number(cell: str) -> float:
            try:
                return float(cell.replace(mark, "."))
            except ValueError:
                return math.nan

        return cells.map(number, na_action="ignore").astype(float)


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
                raise InputError(
                    f"{folder.table_path}: row {row + 1}: {column} is {_shown(cells[row])}, but "
                    f"{path} has {_shown(values[row])}. Delete the file that was changed, and run "
                    "the study's command again."
                )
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
    if pd.isna(cell):
        return "empty"
    return repr(cell) if isinstance(cell, str) else str(cell)
