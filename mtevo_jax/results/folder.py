"""Where each thing lies in a results folder, and how it gets there."""

import csv
import hashlib
import io
import json
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock

from mtevo_jax.inputs.errors import InputError
from mtevo_jax.results.histories import history_file
from mtevo_jax.results.manifest import Manifest
from mtevo_jax.results.names import cell_text, file_name
from mtevo_jax.results.run import FinishedRun, RunName
from mtevo_jax.results.writing import write_all, write_whole

Row = dict[str, Any]


@dataclass(frozen=True)
class ResultsFolder:
    path: Path

    @property
    def manifest_path(self) -> Path:
        return self.path / "manifest.json"

    @property
    def table_path(self) -> Path:
        return self.path / "runs.csv"

    @property
    def report_path(self) -> Path:
        return self.path / "report.html"

    @property
    def checkpoints_path(self) -> Path:
        return self.path / "checkpoints"

    def analysis_path(self, kind: str, subject: str, replicate: int | None = None) -> Path:
        number = "" if replicate is None else f".{replicate:03d}"
        return self.path / "analyses" / kind / f"{file_name(subject)}{number}.json"

    def file(self, cell: object) -> Path:
        """The file that a cell of `runs.csv` names."""
        if not isinstance(cell, str):
            raise InputError("runs.csv names no file for it")
        path = self.path / cell
        if not path.resolve().is_relative_to(self.path.resolve()):
            raise InputError(f"runs.csv names {cell!r}, which is outside the folder")
        if not path.is_file():
            raise InputError(f"{cell} is missing")
        return path

    def run_path(self, condition: str, replicate: int) -> Path:
        return self.path / _run_home(condition, replicate)

    def history_path(self, condition: str, replicate: int) -> Path:
        return self.path / f"history/{file_name(condition)}.{replicate:03d}.parquet"

    def manifest(self) -> Manifest | None:
        """None for a folder that is new or empty."""
        if self.manifest_path.exists():
            return Manifest.load(self.manifest_path)
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file, not a folder.")
        for entry in self.path.glob("[!.]*"):
            raise InputError(
                f"{self.path} holds other files, such as {entry.name!r}, and no manifest.json."
            )
        return None

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the folder against other processes. The lock ends with the process, however."""
        lock = filelock.FileLock(self.path / ".lock", blocking=False)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except filelock.Timeout:
            raise InputError(f"{self.path} is in use by another mtevo. Wait for it.") from None
        except OSError as error:
            raise InputError(f"{self.path}: cannot write there: {error.strerror}.") from None
        try:
            yield
        finally:
            lock.release()

    def add(self, runs: Sequence[FinishedRun], made_with: dict[str, str]) -> dict[RunName, Row]:
        """Store some runs. Their `run.json` files go last, and mark them as finished."""
        contents: dict[Path, str | bytes] = {}
        marks: dict[Path, str] = {}
        rows, scenarios = {}, {}
        for run in runs:
            home, files = _run_home(run.condition, run.replicate), {}
            for column, text in run.outcome.networks.items():
                files[column] = f"{home}/{column}.json"
                contents[self.path / files[column]] = text
            for column, text in run.outcome.scenarios.items():
                if text not in scenarios:
                    scenarios[text] = (
                        f"scenarios/{hashlib.sha256(text.encode()).hexdigest()[:16]}.json"
                    )
                    if not (path := self.path / scenarios[text]).exists():
                        contents[path] = text
                files[column] = scenarios[text]
            contents[self.history_path(run.condition, run.replicate)] = history_file(run)

            scores = {
                column: score if score is not None and math.isfinite(score) else None
                for column, score in run.outcome.scores.items()
            }
            record = {"scores": scores, "files": files, "made_with": made_with}
            marks[self.path / f"{home}/run.json"] = json.dumps(record, indent=1) + "\n"
            rows[run.condition, run.replicate] = _row(run.condition, run.replicate, record)
        write_all(contents)
        write_all(marks)
        return rows

    def runs_begun(self, conditions: Iterable[str]) -> Iterator[RunName]:
        """Those that have a folder. Listing them is much quicker than looking for each."""
        present = {path.name for path in self.path.glob("runs/*")}
        for condition in conditions if present else ():
            if (name := file_name(condition)) in present:
                homes = sorted(self.path.glob(f"runs/{name}/*"))
                yield from ((condition, int(home.name)) for home in homes if home.name.isdecimal())

    def finished_row(self, condition: str, replicate: int) -> Row | None:
        """None for a run that never finished, or that has since lost a file."""
        try:
            record = json.loads((self.run_path(condition, replicate) / "run.json").read_bytes())
            files = [self.path / file for file in record["files"].values()]
            row = _row(condition, replicate, record)
        except (FileNotFoundError, ValueError, KeyError):
            return None
        whole = all(file.exists() for file in [*files, self.history_path(condition, replicate)])
        return row if whole else None

    def write_table(self, rows: list[Row]) -> None:
        rows = sorted(rows, key=lambda row: (row["condition"], row["replicate"]))
        text = io.StringIO()
        columns = list(dict.fromkeys(column for row in rows for column in row))
        writer = csv.DictWriter(text, columns, lineterminator="\n")
        writer.writeheader()
        writer.writerows({**row, "condition": cell_text(row["condition"])} for row in rows)
        write_whole(self.table_path, text.getvalue())


def _row(condition: str, replicate: int, record: dict[str, Any]) -> Row:
    return {"condition": condition, "replicate": replicate, **record["scores"], **record["files"]}


def _run_home(condition: str, replicate: int) -> str:
    return f"runs/{file_name(condition)}/{replicate:03d}"
