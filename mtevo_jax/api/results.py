"""A results folder as pandas tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from mtevo_jax.api.loading import stored_study
from mtevo_jax.results.access import reading
from mtevo_jax.results.folder import ResultsFolder
from mtevo_jax.study.study import Study
from mtevo_jax.study.variation import varied_settings

if TYPE_CHECKING:  # slow to import, and a command that only trains does not need it
    import pandas as pd


@dataclass(frozen=True)
class Results:
    """A results folder, read as pandas tables. `run_study` and `load_results` make one.

    Attributes:
        path: The folder.
    """

    path: Path

    @cached_property
    def runs(self) -> "pd.DataFrame":
        """The rows of `runs.csv`, one for each finished run.

        It also has a column for each setting that differs between conditions. docs/files.md
        describes the other columns.
        """
        from mtevo_jax.results.table import read_runs

        conditions = self._study.conditions
        names, study = [c.name for c in conditions], self._study
        runs = read_runs(
            ResultsFolder(self.path), names, study.world_type.scores, study.more_scores
        )
        # The own world's setting `validation` has the name of a score, which it must not replace.
        scores = study.world_type.scores
        columns = {
            f"settings.{key}" if key in scores else key: runs.condition.map(values)
            for key, values in varied_settings(conditions).items()
        }
        return runs.assign(**columns)

    def history(self, conditions: str | Sequence[str] | None = None) -> "pd.DataFrame":
        """Read the learning curves of the finished runs.

        Args:
            conditions: The name of a condition, or several names. By default all are read.

        Returns:
            A table with a row for each generation of each run. docs/files.md describes its columns.

        Raises:
            InputError: The study has no condition of that name.
        """
        import pandas as pd

        runs, folder = self.runs, ResultsFolder(self.path)
        if conditions is not None:
            names = [conditions] if isinstance(conditions, str) else conditions
            named = self._study.adjusted(only=names).conditions
            runs = runs[runs.condition.isin([condition.name for condition in named])]
        histories = map(folder.history, runs.condition, runs.replicate)
        tables = [history.to_pandas() for history in histories]
        return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()

    @cached_property
    def _study(self) -> Study:
        with reading(self.path):
            return stored_study(ResultsFolder(self.path))


def load_results(folder: str | Path) -> Results:
    """Open a results folder, finished or not. It runs no code from the folder.

    Args:
        folder: The path of a folder that `run_study` or `mtevo run` wrote.

    Returns:
        The folder's `Results`.

    Raises:
        InputError: It is not a results folder, or cannot be read.
    """
    results = Results(Path(folder))
    results.runs  # noqa: B018  (so that a wrong folder is refused here)
    return results
