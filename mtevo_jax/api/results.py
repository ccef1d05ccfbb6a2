"""A results folder as pandas tables, its runs' networks and its report's figures."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mtevo_jax.api.loading import load_study, paper_of, stored_study, study_to_report
from mtevo_jax.api.networks import LoadedNetwork, user_code
from mtevo_jax.api.reporting import find_backend, retest_folder, say
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.inputs.files import read_json
from mtevo_jax.inputs.model import nearest
from mtevo_jax.networks.files import SavedNetwork
from mtevo_jax.results.archives import ADDED, StoredArchive, added_when_full
from mtevo_jax.results.checkpoints import Checkpoints
from mtevo_jax.results.folder import ResultsFolder, stopped_runs
from mtevo_jax.results.manifest import Manifest
from mtevo_jax.study.condition import Condition, ends_of
from mtevo_jax.study.study import Study, unfinished
from mtevo_jax.study.variation import varied_settings

if TYPE_CHECKING:  # slow to import, and a command that only trains does not need it
    import pandas as pd
    from matplotlib.figure import Figure

    from mtevo_jax.report.document import Report

KEY = ["condition", "replicate", "stage", "generation"]  # of a row of history
Reader = Callable[[str, int], Any]  # gives an Arrow table of a run


@dataclass(frozen=True)
class Results:
    """A results folder, read as pandas tables. `run_study` and `load_results` make one.

    Attributes:
        path: The folder.
    """

    path: Path
    # The study with the user's code, if `run_study` made this.
    _given: Study | None = field(default=None, repr=False, compare=False)

    @cached_property
    def runs(self) -> "pd.DataFrame":
        """The rows of `runs.csv`, one for each finished run.

        It also has a column for each setting that differs between conditions. docs/files.md
        describes the other columns.
        """
        from mtevo_jax.results.table import read_runs, with_lengths

        study, first_score = self._study, self._study.conditions[0].measures.headline[:1]
        runs = read_runs(ResultsFolder(self.path), list(study.by_name), first_score, study.columns)
        # A bare Problem's setting `validation` must not replace the score of that name.
        varied, renamed = varied_settings(study.conditions), {"validation": "settings.validation"}
        columns = {renamed.get(key, key): runs.condition.map(own) for key, own in varied.items()}
        return with_lengths(runs.assign(**columns), self._stopped)

    @cached_property
    def _stopped(self) -> dict[tuple[str, int], int]:
        folder = ResultsFolder(self.path)
        return stopped_runs(folder, Manifest.load(folder.manifest_path))

    def history(self, conditions: str | Sequence[str] | None = None) -> "pd.DataFrame":
        """Read the runs' learning curves, as they are now.

        The study may still be running, in another process. If it is unfinished, a line on stderr
        says so, and the table has the runs under way too, with a column `finished`.

        Args:
            conditions: The name of a condition, or several names. By default all are read.

        Returns:
            A table with a row for each generation of each run. docs/files.md describes its columns.

        Raises:
            InputError: The study has no condition of that name.
        """
        folder = ResultsFolder(self.path)
        ends = ends_of(stored_study(folder).conditions)
        # These come first, so that a run which ends meanwhile is not lost between the two.
        begun = Checkpoints(folder.checkpoints_path, (), ends).history()
        now = Results(self.path)  # which has cached nothing, since the study may have gone on
        named = now._named(conditions)
        done = {*zip(now.runs.condition, now.runs.replicate, strict=True)} - now._stopped.keys()
        remark = unfinished(now._study, folder, len(done))
        table = now._joined(folder.history, named, begun if remark else [])
        if "qd_score" in table and ADDED in now.runs:
            table["qd_score"] += table.coverage * table.condition.map(added_when_full(now.runs))
        if not remark:
            return table
        say(remark)
        table = table[table.condition.isin([condition.name for condition in named])]
        # A run that has just ended, or is being extended, has rows in both places.
        table = table.drop_duplicates(KEY, ignore_index=True)
        return table.assign(finished=table.set_index(["condition", "replicate"]).index.isin(done))

    def validation(self, conditions: str | Sequence[str] | None = None) -> "pd.DataFrame":
        """Read the champions' scores along the finished runs, which `validate_every` asks for.

        Args:
            conditions: The name of a condition, or several names. By default all are read.

        Returns:
            A table with a row for each time that a run was validated. It has `condition`,
            `replicate`, `stage` and `generation`, and the champion's scores as `runs` has them.

        Raises:
            InputError: The study has no condition of that name.
        """
        validated = [c for c in self._named(conditions) if c.common.validate_every]
        return self._joined(ResultsFolder(self.path).validation, validated)

    def _named(self, conditions: str | Sequence[str] | None) -> list[Condition]:
        return self._study.adjusted(only=conditions).conditions

    def _joined(self, read: Reader, named: list[Condition], *more: Any) -> "pd.DataFrame":
        """The tables of those conditions' finished runs and any more, as one pandas table."""
        import pandas as pd

        runs = self.runs[self.runs.condition.isin([condition.name for condition in named])]
        tables = [table.to_pandas() for table in map(read, runs.condition, runs.replicate)]
        tables += filter(len, more)
        return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=KEY)

    def champion(
        self, condition: str, replicate: int = 0, *, stage: int | None = None, kind: Any = None
    ) -> LoadedNetwork:
        """Open a finished run's champion, as `load_network` would.

        Args:
            condition: The name of a condition.
            replicate: The replicate's number, from 0.
            stage: The number of the stage whose champion it is, from 0. By default it is the run's.
            kind: For a network of your own kind, its class, or its name as in `"file.py:name"`.

        Returns:
            The champion.

        Raises:
            InputError: There is no such finished run or stage, or its file is damaged.
        """
        chosen, run = self._run(condition, replicate)
        stages, column = len(chosen.common.stages), "champion"
        if stage is not None:
            if stage not in range(stages):
                raise InputError(f"{chosen.name} has no stage {stage!r}. Give 0 to {stages - 1}.")
            if stage < stages - 1 or isinstance(run.get(f"stage_{stage}_champion"), str):
                column = f"stage_{stage}_champion"
        saved = SavedNetwork.load(ResultsFolder(self.path).file(run.get(column)))
        return _opened(chosen, saved, kind)

    def front(self, condition: str, replicate: int = 0, *, kind: Any = None) -> list[LoadedNetwork]:
        """Open the members of a finished run's front, as `load_network` would.

        Args:
            condition: The name of a condition.
            replicate: The replicate's number, from 0.
            kind: For networks of your own kind, their class, or its name as in `"file.py:name"`.

        Returns:
            The members, each with its part scores as `scores`.

        Raises:
            InputError: There is no such finished run, it has no front, or its file is damaged.
        """
        chosen, path = self._file(condition, replicate, "front", "Run it with the setting front.")
        code = user_code(kind, "kind")  # so that its file is run once
        members = []
        for number, member in enumerate(read_json(path)["members"]):
            saved = SavedNetwork(f"member {number} of {path}", member["genome"])
            members.append(_opened(chosen, saved, code, member["scores"]))
        return members

    def archive(self, condition: str, replicate: int = 0, *, kind: Any = None) -> "pd.DataFrame":
        """Open a finished run's last archive, of MAP-Elites or of novelty search.

        Args:
            condition: The name of a condition.
            replicate: The replicate's number, from 0.
            kind: For networks of your own kind, their class, or its name as in `"file.py:name"`.

        Returns:
            A table with a row for each member. It has its `fitness`, a column for each dimension
            of its descriptor and for each part score, and its `network`, as `load_network` would
            give it. docs/diversity.md describes the other columns.

        Raises:
            InputError: There is no such finished run, it has no archive, or its file is damaged.
        """
        chosen, path = self._file(condition, replicate, "archive", "Use map-elites or novelty.")
        archive = StoredArchive.load(path, with_networks=True)
        code = user_code(kind, "kind")  # so that its file is run once
        members = (archive.network(row, str(path)) for row in range(len(archive.members)))
        return archive.members.assign(network=[_opened(chosen, saved, code) for saved in members])

    def retest(
        self,
        vary: Mapping[str, Any] | None = None,
        *,
        trials: int | None = None,
        like: str | None = None,
        only: str | Sequence[str] = (),
        study: str | Path | Mapping[str, Any] | None = None,
        workers: int | None = None,
        device: str = "auto",
        client: Any = None,
        report: bool = True,
    ) -> "pd.DataFrame":
        """Score the champions under other settings, with no training, as `mtevo retest` does.

        The scores are stored in the folder. So the same call resumes a retest that was stopped, or
        just reads one that is finished. docs/robustness.md has the rules.

        Args:
            vary: Settings of the world, each with its values, such as `{"perturb.delay": [0, 2]}`.
                Every combination is tested.
            trials: The trials at each point. By default there are as many as in validation.
            like: A condition in whose world every champion is tested. By default each is in its
                own.
            only: The name of the condition to retest, or several names. By default all are.
            study: The study's file or dict, if its world or network is your own code. The
                `Results` that `run_study` gives has it already.
            workers: The number of processes. By default it follows the device.
            device: `"cpu"`, `"gpu"` or `"auto"`. Without a `client`, `"auto"` is the CPU.
            client: A Dask client, whose cluster then does the work.
            report: Whether to write `report.html` again, if the folder has one.

        Returns:
            A table with a row for each run at each point. It has `condition`, `replicate`, each
            varied key, `fitness`, and any part scores.

        Raises:
            InputError: A key or a value is not valid, or the champions do not fit a point.
            WorkError: The workers are lost for good.
        """
        given = self._given if study is None else load_study(study)
        table = {"vary": dict(vary or {}), "trials": trials, "like": like, "only": only}
        with find_backend(device, workers, client) as backend:
            return retest_folder(ResultsFolder(self.path), backend, table, given, report)

    def figure_names(self, *, show: str | Sequence[str] | None = None) -> list[str]:
        """List the report's figures, in their order on its page.

        Those of an analysis, such as `topology`, are there only once a report has done it.

        Args:
            show: The names of up to 12 conditions to show, instead of the study's choice.

        Returns:
            The names that `figure` takes. They are those of the files in `figures/`.

        Raises:
            InputError: The study has no condition of that name.
        """
        return list(self._report(show=show).plots)

    def figure(
        self,
        name: str,
        *,
        width: float | None = None,
        font_size: float | None = None,
        generation_axis: str | None = None,
        show: str | Sequence[str] | None = None,
        champions: int | None = None,
    ) -> "Figure":
        """Draw one of the report's figures. It writes nothing, and runs no analysis.

        The figure is as tall as its panels need, and its layout is fixed. Its `savefig` uses the
        report's style, whatever matplotlib's settings are. By default each option is that of the
        study's `report` table.

        Args:
            name: One of `figure_names()`, such as `"learning"`.
            width: Its width in inches. One column of a paper is about 3.4.
            font_size: The size of its text, in points.
            generation_axis: `"linear"`, `"log"`, or `"auto"` for linear up to 1,000 generations.
            show: The names of up to 12 conditions to show.
            champions: How many of each condition's analysed champions to use.

        Returns:
            A new matplotlib figure, which a notebook shows. pyplot does not hold it.

        Raises:
            InputError: The report has no such figure, or an argument is not valid.
        """
        look = {"width": width, "font_size": font_size, "generation_axis": generation_axis}
        report = self._report(show=show, champions=champions, **look)
        if name not in report.plots:
            hint = nearest(name, list(report.plots)) if report.plots else "It has no finished run."
            note = "An analysis needs write_report first, and a replay of your own world run_study."
            raise InputError(f"{self.path} has no figure {name!r}. {hint} {note}")
        return report.plots[name].figure(report.width, report.font_size)

    def _report(self, **options: Any) -> "Report":
        """The latest is kept, since all its figures are usually wanted with the same options."""
        from mtevo_jax.report.assembly import build_report
        from mtevo_jax.report.data import ReportData

        folder = ResultsFolder(self.path)
        # Since then, a report may have done more analyses, and the study may have gone on.
        paths = folder.report_path, folder.table_path, folder.checkpoints_path
        written = [path.stat().st_mtime_ns for path in paths if path.exists()]
        key = repr([written, {name: value for name, value in options.items() if value is not None}])
        if vars(self).get("_key") != key:
            study = study_to_report(folder, options)
            data = ReportData.read(folder, study, paper_of(study))
            vars(self).update(_latest=build_report(data), _key=key)  # as `cached_property` does
        return vars(self)["_latest"]

    def _run(self, condition: str, replicate: int) -> tuple[Condition, "pd.Series"]:
        (chosen,) = self._study.adjusted(only=[condition]).conditions
        runs = self.runs[self.runs.condition == chosen.name]
        if replicate not in runs.replicate.tolist():
            fault = f"{self.path} has no finished replicate {replicate!r} of {chosen.name}."
            raise InputError(f"{fault} It has {len(runs)}, which `runs` lists.")
        return chosen, runs[runs.replicate == replicate].iloc[0]

    def _file(self, name: str, replicate: int, column: str, remedy: str) -> tuple[Condition, Path]:
        """A run's condition, and a file that only some runs have."""
        chosen, run = self._run(name, replicate)
        if not isinstance(run.get(column), str):
            raise InputError(f"{chosen.name} stored no {column}. {remedy}")
        return chosen, ResultsFolder(self.path).file(run[column])

    @cached_property
    def _study(self) -> Study:
        return stored_study(ResultsFolder(self.path))


def _opened(chosen: Condition, saved: SavedNetwork, kind: Any, scores: Any = None) -> LoadedNetwork:
    # A threshold network's file does not say how many outputs a bare Problem takes of it.
    outputs = getattr(chosen.world, "outputs", None) if saved.word("kind") == "threshold" else None
    return LoadedNetwork(saved, kind, outputs, scores)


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
