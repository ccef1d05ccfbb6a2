"""The layout of a results folder, and how runs are written to it and read from it."""

import csv
import io
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from itertools import chain, product
from pathlib import Path
from typing import Any

from pyarrow import Table

from mtevo_jax.inputs.errors import InputError
from mtevo_jax.results import files, records
from mtevo_jax.results.files import cell_text, file_name, names_in, read_if_present, reading
from mtevo_jax.results.manifest import Manifest
from mtevo_jax.results.records import HISTORY, VALIDATION, RunName, RunRecord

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
        self._read(cell, path.stem, cell.rpartition("/")[0])
        return path

    def history(self, condition: str, replicate: int, columns: list[str] | None = None) -> Table:
        """A run's history, or some columns of it, if it is as the run wrote it."""
        return self._table(HISTORY, (condition, replicate), columns)

    def validation(self, condition: str, replicate: int) -> Table:
        """A run's scores along its way, if they are as the run wrote them."""
        return self._table(VALIDATION, (condition, replicate), None)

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
        try:
            if any(work):
                self.manifest()
        except InputError as error:
            remedy = "Put back a copy of the manifest, or choose another folder with --out."
            raise InputError(f"{error} {remedy}") from None

    def check_writable(self, subfolders: Sequence[str]) -> None:
        for folder in (self.path, *(self.path / name for name in subfolders)):
            files.check_writable(folder)

    def locked(self) -> AbstractContextManager[object]:
        """Lock the folder's runs against other processes."""
        return files.locked(self.path)

    def locked_to_report(self) -> AbstractContextManager[object]:
        """Lock what a report writes. Runs may go on meanwhile, and their own report waits."""
        return files.locked(self.path / "analyses", patience=3600)

    def add(self, runs: list[records.FinishedRun], made_with: dict[str, str]) -> dict[RunName, Row]:
        """Store some runs. A run's `run.json` goes last, and marks it as finished."""
        contents: dict[Path, bytes | str] = {}
        scenarios: dict[str, tuple[str, bytes]] = {}  # the name and content of each text's file
        for text in dict.fromkeys(text for run in runs for text in run.outcome.scenarios.values()):
            content = text.encode()
            name = records.scenario_name(content)
            scenarios[text] = name, content
            if read_if_present(path := self.path / name) != content:
                contents[path] = content

        rows = {}
        for run in runs:
            home, outcome = _run_home(run.condition, run.replicate), run.outcome
            own = {key: (f"{home}/{key}.json", t.encode()) for key, t in outcome.networks.items()}
            own |= {key: (f"{home}/{key}.parquet", table) for key, table in outcome.tables.items()}
            listed = own | {key: scenarios[text] for key, text in outcome.scenarios.items()}
            for key, columns in {HISTORY: run.history, VALIDATION: run.validation}.items():
                if columns is not None:
                    name = _history_name(run.condition, run.replicate, key)
                    own[key] = name, records.history_file(run, columns)
            record = RunRecord(
                scores={k: s if math.isfinite(s or 0) else None for k, s in outcome.scores.items()},
                files={key: name for key, (name, _) in listed.items()},
                made_with=made_with,
                sizes={key: len(content) for key, (_, content) in (listed | own).items()},
                checksums={key: records.checksum(content) for key, (_, content) in own.items()},
                generations=run.generations,
            )
            contents |= {self.path / name: content for name, content in own.values()}
            contents[self.path / f"{home}/run.json"] = record.to_json()
            rows[run.condition, run.replicate] = _row(run.condition, run.replicate, record)
        files.write_all(contents)
        return rows

    def runs_begun(self, conditions: Iterable[str]) -> Iterator[RunName]:
        """List the runs that have a folder, which is much quicker than looking for each."""
        present = set(names_in(self.path / "runs"))
        for condition in conditions:
            if present and (name := file_name(condition)) in present:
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
        checks = ((name, record.sizes.get(k), record.checksums.get(k)) for k, name in names.items())
        is_whole = all(records.looks_whole(self.path, *check) for check in checks)
        return _row(condition, replicate, record) if is_whole else None

    def drop_analyses(self, runs: Iterable[RunName]) -> None:
        """Delete the analyses of champions that are about to be replaced."""
        for run, kind in product(runs, names_in(self.path / "analyses")):
            with suppress(NotADirectoryError):
                self.analysis_path(kind, *run).unlink(missing_ok=True)

    def write_table(self, rows: list[Row]) -> None:
        rows = sorted(rows, key=lambda row: (row["condition"], row["replicate"]))
        columns = list(dict.fromkeys(column for row in rows for column in row))
        text = io.StringIO()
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

    def _table(self, kind: str, run: RunName, columns: list[str] | None) -> Table:
        name = _history_name(*run, kind)
        content = self._read(name, kind, _run_home(*run))
        if (table := records.parse_history(content, columns, kind)) is None:
            raise self._note_lost(self.path / name)
        return table

    def _read(self, name: str, key: str, home: str) -> bytes:
        """Read a file, if it is as the record of the run in `home` says."""

        def intact() -> bytes | None:
            record = self._record_in(home)
            expected = record.checksums.get(key) if record else None
            return records.read_intact(self.path, name, expected)

        try:
            # Another process may be extending the run, which replaces its record last.
            if (content := intact()) is None:
                files.wait_for(self.path / home / "run.json")
                content = intact()
        except InputError as error:
            self.lost[self.path / name] = str(error)
            raise
        if content is None:
            raise self._note_lost(self.path / name)
        return content

    def _note_lost(self, path: Path) -> InputError:
        fault = "is damaged. Delete it and run" if path.exists() else "is missing. Run"
        self.lost[path] = f"{path} {fault} the study's command again, which makes it again."
        return InputError(self.lost[path])


def _row(condition: str, replicate: int, record: RunRecord) -> Row:
    return {"condition": condition, "replicate": replicate, **record.scores, **record.files}


def _history_name(condition: str, replicate: int, kind: str) -> str:
    return f"{kind}/{file_name(condition)}.{replicate:03d}.parquet"


def _run_home(condition: str, replicate: int) -> str:
    return f"runs/{file_name(condition)}/{replicate:03d}"


def stopped_runs(
    folder: ResultsFolder, manifest: Manifest, lengths: Mapping[str, int] = {}
) -> dict[RunName, int]:
    """The finished runs that are still to be extended, each with its last stage's length.

    `lengths` are those that a command asks for. By default they are the manifest's.
    """
    if not (lengths or manifest.first_lengths):
        return {}
    stored = manifest.lengths
    wanted, first = stored | dict(lengths), stored | manifest.first_lengths
    stopped = {}
    for run in folder.runs_begun(name for name in first if first[name] < wanted[name]):
        if record := folder.record(*run):
            length = first[run[0]] if record.generations is None else record.generations
            if length < wanted[run[0]]:
                stopped[run] = length
    return stopped
