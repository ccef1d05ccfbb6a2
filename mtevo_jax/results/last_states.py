"""The states in which finished runs ended, from which they can be carried on.

Each file is a batch's last checkpoint, without the columns that its runs' histories hold.
"""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mtevo_jax.inputs.errors import InputError
from mtevo_jax.results.access import names_in
from mtevo_jax.results.checkpoints import Checkpoint, Saved
from mtevo_jax.results.folder import ResultsFolder
from mtevo_jax.results.run import ALONG, SKIPPED, RunName
from mtevo_jax.results.writing import write_whole

# The stages show where each run's rows lie among the batch's.
KEPT_COLUMNS = ("history/stage", f"history/{ALONG}")


def without_history(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {
        name: array
        for name, array in arrays.items()
        if not name.startswith("history/") or name.startswith(KEPT_COLUMNS)
    }


@dataclass(frozen=True)
class LastState(Saved):
    folder: ResultsFolder

    def load(self, parts: Sequence[Sequence[RunName]]) -> Checkpoint | None:
        """A whole checkpoint of those runs. None if any history is damaged, so they start again."""
        if (state := Checkpoint.load(self.path)) is None:
            return None
        try:
            whole = [self._with_history(state.arrays(runs), runs) for runs in parts]
        except (InputError, KeyError, ValueError):
            return None
        return Checkpoint.pack([run for runs in parts for run in runs], state.position, *whole)

    def _with_history(
        self, arrays: dict[str, np.ndarray], runs: Sequence[RunName]
    ) -> dict[str, np.ndarray]:
        ran, columns = arrays["history/stage"] != SKIPPED, {}
        tables = [self.folder.history(*run) for run in runs]
        for name in tables[0].column_names[2:]:
            values = np.concatenate([table[name].to_numpy() for table in tables])
            columns[f"history/{name}"] = column = np.zeros(ran.shape, values.dtype)
            column[ran] = values
        return columns | arrays


class LastStates:
    """A folder's last states. One is deleted once all its runs have been replaced."""

    def __init__(
        self, folder: ResultsFolder, stopped: Mapping[RunName, int], is_carried_on: bool
    ) -> None:
        """`stopped` has the length of each run that is still to be carried on."""
        self._folder = folder
        self.of_run: dict[RunName, Saved] = {}
        self._runs: dict[Path, tuple[int, Sequence[RunName]]] = {}
        # Reading them all is slow, and of no use in a folder that was never carried on.
        for name in sorted(names_in(folder.states_path)) if stopped or is_carried_on else ():
            if state := Checkpoint.load(path := folder.states_path / name):
                length = state.position.generation
                self._runs[path] = length, state.runs
                saved = LastState(path, state.position, folder)
                self.of_run |= {run: saved for run in state.runs if stopped.get(run) == length}

    def save(self, state: Checkpoint) -> None:
        write_whole(self._folder.states_path / state.file_name, state.content)

    def tidy(self) -> None:
        """Delete those that were found, and are now the last state of no run."""
        for path, (length, runs) in self._runs.items():
            records = (self._folder.record(*run) for run in runs)
            if all(record and (record.generations or 0) > length for record in records):
                path.unlink(missing_ok=True)

    def drop_all(self) -> None:
        if self._folder.states_path.is_dir():
            shutil.rmtree(self._folder.states_path)
