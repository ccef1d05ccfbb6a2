"""The layout of a results folder, and how runs are written to it and read from it."""

import csv
import io
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from itertools import chain, product
from pathlib import Path
from typing import Any

import pyarrow.parquet
from pyarrow import ArrowException, BufferReader, Table

from mtevo_jax.inputs.errors import InputError
from mtevo_jax.results import files, records
from mtevo_jax.results.files import cell_text, file_name, names_in, read_if_present, reading
from mtevo_jax.results.manifest import Manifest
from mtevo_jax.results.records import HISTORY, VALIDATION, RunName, RunRecord, StoredFile

Row = dict[str, Any]

RUN_FOLDERS = ("runs", "history", "validation", "scenarios", "checkpoints", "states")
STOPPED_AT = "stopped_at"  # in the row of a run that is still to be extended, its length
REPORT_FOLDERS = ("analyses", "retests", "figures", "tables")


class ResultsFolder:
    def __init__(self, path: Path) -> None:
        self.path, self.manifest_path = path, path / "manifest.json"
        self.table_path, self.report_path = path / "runs.csv", path / "report.html"
        self.checkpoints_path, self.states_path = path / "checkpoints", path / "states"
        self.retests_path = path / "retests"
        # The files that have been found missing, damaged or unreadable so far, each with its fix.
        self.lost: dict[Path, str] = {}

    def analysis_path(self, kind: str, subject: str, replicate: int | None = None) -> Path:
        number = "" if replicate is None else f".{replicate:03d}"
        return self.path / "analyses" / kind / f"{file_name(subject)}{number}.json"

    def file(self, cell: object) -> Path:
        """The file that a cell of `runs.csv` names, if it is as its run wrote it."""
        if not isinstance(cell, str):
            raise InputError("runs.csv names no file for it")
        path = self.path / cell
        if not path.resolve().is_relative_to(self.path.resolve()):
            raise InputError(f"runs.csv names {cell!r}, which is outside the folder")
        record = self._record_in(cell.rpartition("/")[0])
        self._read(self._stored(cell, path.stem, record))
        return path

    def history(self, condition: str, replicate: int, columns: list[str] | None = None) -> Table:
        """A run's history, or some columns of it, if it is as the run wrote it."""
        name, record = _history_name(condition, replicate), self.record(condition, replicate)
        content = self._read(self._stored(name, HISTORY, record))
        if (table := records.parse_history(content, columns)) is None:
            raise self._note_lost(self.path / name)
        return table

    def validation(self, condition: str, replicate: int) -> Table:
        """A run's scores along its way, if they are as the run wrote them."""
        name = _history_name(condition, replicate, VALIDATION)
        content = self._read(self._stored(name, VALIDATION, self.record(condition, replicate)))
        try:
            return pyarrow.parquet.ParquetFile(BufferReader(content)).read()
        except (ArrowException, OSError):
            raise self._note_lost(self.path / name) from None

    def run_path(self, condition: str, replicate: int) -> Path:
        return self.path / _run_home(condition, replicate)

    def manifest(self) -> Manifest | None:
        """Read the manifest, or give None for a folder that is new or empty."""
        with reading(self.path):
            if self.manifest_path.exists():
                return Manifest.load(self.manifest_path)
            if self.path.is_file():
                raise InputError(f"{self.path} is a file, not a folder.")
            other = next(self.path.glob("[!.]*"), None)
        if other:
            raise InputError(f"{self.path} holds no manifest.json, but has {other.name!r}.")
        return None

    def check_manifest(self) -> None:
        """Refuse a folder that holds runs, but no manifest that says what they are runs of."""
        work = chain(self.path.glob("history/*.parquet"), self.checkpoints_path.glob("*.zip"))
        if not any(work):
            return
        try:
            self.manifest()
        except InputError as error:
            raise InputError(
                f"{error} Put back a copy of the manifest, or choose another folder with --out."
            ) from None

    def check_writable(self, subfolders: Sequence[str]) -> None:
        for folder in (self.path, *(self.path / name for name in subfolders)):
            files.check_writable(folder)

    def locked(self) -> AbstractContextManager[None]:
        """Lock the folder's runs against other processes."""
        return files.locked(self.path)

    def locked_to_report(self) -> AbstractContextManager[None]:
        """Lock what a report writes. Runs may go on meanwhile, and their own report waits."""
        return files.locked(self.path / "analyses", patience=3600)

    def add(self, runs: list[records.FinishedRun], made_with: dict[str, str]) -> dict[RunName, Row]:
        """Store some runs. A run's `run.json` goes last, and marks it as finished."""
        contents: dict[Path, bytes | str] = {}
        scenarios: dict[str, tuple[str, int]] = {}  # the name and size of each text's file
        for text in dict.fromkeys(text for run in runs for text in run.outcome.scenarios.values()):
            name = records.scenario_name(content := text.encode())
            scenarios[text] = name, len(content)
            if read_if_present(path := self.path / name) != content:
                contents[path] = content

        rows = {}
        for run in runs:
            home, names, sizes, checksums = _run_home(run.condition, run.replicate), {}, {}, {}
            own = {f"{key}.json": text.encode() for key, text in run.outcome.networks.items()}
            own |= {f"{key}.parquet": table for key, table in run.outcome.tables.items()}
            for name, content in own.items():
                names[column := name.rpartition(".")[0]] = f"{home}/{name}"
                contents[self.path / names[column]] = content
                sizes[column], checksums[column] = len(content), records.checksum(content)
            for column, text in run.outcome.scenarios.items():
                names[column], sizes[column] = scenarios[text]
            for key, columns in {HISTORY: run.history, VALIDATION: run.validation}.items():
                if columns is not None:
                    name = _history_name(run.condition, run.replicate, key)
                    contents[self.path / name] = content = records.history_file(run, columns)
                    sizes[key], checksums[key] = len(content), records.checksum(content)
            scores = {
                column: score if score is not None and math.isfinite(score) else None
                for column, score in run.outcome.scores.items()
            }
            checks = {"sizes": sizes, "checksums": checksums, "generations": run.generations}
            record = RunRecord(scores=scores, files=names, made_with=made_with, **checks)
            contents[self.path / f"{home}/run.json"] = record.to_json()
            rows[run.condition, run.replicate] = _row(run.condition, run.replicate, record)
        files.write_all(contents)
        return rows

    def runs_begun(self, conditions: Iterable[str]) -> Iterator[RunName]:
        """List the runs that have a folder, which is much quicker than looking for each."""
        present = set(names_in(self.path / "runs"))
        for condition in conditions if present else ():
            if (name := file_name(condition)) in present:
                homes = names_in(self.path / "runs" / name)
                replicates = {int(home) for home in homes if home.isdecimal()}
                yield from ((condition, replicate) for replicate in sorted(replicates))

    def record(self, condition: str, replicate: int) -> RunRecord | None:
        """Read a run's `run.json`, or give None if it is missing or damaged."""
        return self._record_in(_run_home(condition, replicate))

    def recorded_rows(self, conditions: Iterable[str]) -> list[Row]:
        """The rows of those conditions' runs, whatever has become of their other files."""
        begun = self.runs_begun(conditions)
        return [_row(*run, record) for run in begun if (record := self.record(*run))]

    def finished_row(self, condition: str, replicate: int) -> Row | None:
        """Get a run's row, or None if it never finished or has a missing or truncated file."""
        if (record := self.record(condition, replicate)) is None:
            return None
        tables = [HISTORY, *([VALIDATION] if VALIDATION in record.sizes else [])]
        names = record.files | {key: _history_name(condition, replicate, key) for key in tables}
        is_whole = all(self._stored(name, key, record).looks_whole() for key, name in names.items())
        return _row(condition, replicate, record) if is_whole else None

    def drop_analyses(self, runs: Iterable[RunName]) -> None:
        """Delete the analyses of champions that are about to be replaced."""
        kinds = names_in(self.path / "analyses")
        for run, kind in product(runs, kinds):
            with suppress(NotADirectoryError):
                self.analysis_path(kind, *run).unlink(missing_ok=True)

    def write_table(self, rows: list[Row]) -> None:
        rows = sorted(rows, key=lambda row: (row["condition"], row["replicate"]))
        text = io.StringIO()
        columns = list(dict.fromkeys(column for row in rows for column in row))
        writer = csv.DictWriter(text, columns, lineterminator="\n")
        writer.writeheader()
        writer.writerows({**row, "condition": cell_text(row["condition"])} for row in rows)
        files.write_whole(self.table_path, text.getvalue())

    def _record_in(self, home: str) -> RunRecord | None:
        path = self.path / home / "run.json"
        if (content := read_if_present(path)) is None:
            return None
        if (record := RunRecord.parse(content, home)) is None:
            self._note_lost(path)
        return record

    def _stored(self, name: str, key: str, record: RunRecord | None) -> StoredFile:
        checks = (record.sizes.get(key), record.checksums.get(key)) if record else ()
        return StoredFile(self.path, name, *checks)

    def _read(self, file: StoredFile) -> bytes:
        try:
            content = file.read()
        except InputError as error:
            self.lost[file.path] = str(error)
            raise
        if content is None:
            raise self._note_lost(file.path)
        return content

    def _note_lost(self, path: Path) -> InputError:
        fault = "is damaged. Delete it and run" if path.exists() else "is missing. Run"
        self.lost[path] = f"{path} {fault} the study's command again, which makes it again."
        return InputError(self.lost[path])


def _row(condition: str, replicate: int, record: RunRecord) -> Row:
    return {"condition": condition, "replicate": replicate, **record.scores, **record.files}


def _history_name(condition: str, replicate: int, kind: str = HISTORY) -> str:
    return f"{kind}/{file_name(condition)}.{replicate:03d}.parquet"


def _run_home(condition: str, replicate: int) -> str:
    return f"runs/{file_name(condition)}/{replicate:03d}"


def stopped_runs(
    folder: ResultsFolder, manifest: Manifest, lengths: Mapping[str, int] | None = None
) -> dict[RunName, int]:
    """The finished runs that are still to be extended, each with its last stage's length.

    `lengths` are those that a command asks for. By default they are the manifest's.
    """
    if not (lengths or manifest.first_lengths):
        return {}
    stored = manifest.lengths
    wanted, first = stored | dict(lengths or {}), stored | manifest.first_lengths
    stopped = {}
    for run in folder.runs_begun(name for name in first if first[name] < wanted[name]):
        if record := folder.record(*run):
            length = first[run[0]] if record.generations is None else record.generations
            if length < wanted[run[0]]:
                stopped[run] = length
    return stopped
