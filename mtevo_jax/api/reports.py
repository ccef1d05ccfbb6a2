"""Write a results folder's report, or build it in memory for its figures."""

from collections.abc import Mapping
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from mtevo_jax.api.loading import link_code, paper_of, stored_study
from mtevo_jax.api.progress import say
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.inputs.validation import validate
from mtevo_jax.results.access import reading
from mtevo_jax.results.folder import REPORT_FOLDERS, ResultsFolder
from mtevo_jax.runner.analyses import run_analyses
from mtevo_jax.runner.workers import Backend
from mtevo_jax.study.report_settings import ReportSettings, check_names
from mtevo_jax.study.study import Study

if TYPE_CHECKING:  # plotting and statistics are slow to import, and a refusal should not wait
    from mtevo_jax.report.document import Report

MAX_FILES_NAMED = 20

# Keys of `ReportSettings` for one report, in place of the study's. None leaves a key as it is.
Options = Mapping[str, Any]


def report_on(
    folder: ResultsFolder,
    backend: Backend,
    options: Options | None = None,
    given: Study | None = None,
) -> Path:
    """`given` is the study that has just run, whose code may then draw its champions."""
    study = _study_with(folder, options or {})
    if given is not None:
        link_code(study, given)
    folder.check_writable(REPORT_FOLDERS)
    folder.lost.clear()  # what was lost before the study ran has been made anew
    world = resolve_name(study.world_type.report)
    with folder.locked():
        data = world.data.read(folder, study, paper_of(study))
        if data.runs.empty and folder.report_path.exists():
            raise InputError(
                f"{folder.path} holds no finished run, so its report.html is left as it is. Run "
                "the study's command again."
            )
        if not data.runs.empty and not folder.table_path.exists():
            folder.write_table(folder.recorded_rows(c.name for c in study.conditions))
        if data.unfinished:
            say(data.unfinished)
        jobs = world.jobs(data)
        if missing := jobs.missing():
            say(f"Analysing: {len(missing)} to do.")
            run_analyses(missing, backend)

        say("Writing the report.")
        from mtevo_jax.report.assembly import build_report
        from mtevo_jax.report.page import write_page

        write_page(build_report(world, data, jobs.gaps), folder.report_path)
    _name_lost_files(folder)
    return folder.report_path


def report_in_memory(folder: ResultsFolder, options: Options) -> "Report":
    """It writes nothing, so it goes without any analyses that the folder lacks."""
    from mtevo_jax.report.assembly import build_report

    study = _study_with(folder, options)
    world = resolve_name(study.world_type.report)
    data = world.data.read(folder, study, paper_of(study))
    data.outdated.update(analysis.path for analysis in world.jobs(data).missing())
    return build_report(world, data)


def _study_with(folder: ResultsFolder, options: Options) -> Study:
    with reading(folder.path):
        study = stored_study(folder)
    changes = {key: value for key, value in options.items() if value is not None}
    settings = validate(ReportSettings, dict(study.report) | changes, "the options")
    if "show" in changes:
        try:
            check_names("show", settings.show, [condition.name for condition in study.conditions])
        except ValueError as error:
            raise InputError(str(error)) from None
    return study.model_copy(update={"report": settings})


def _name_lost_files(folder: ResultsFolder) -> None:
    faults = list(folder.lost.values())
    for fault in faults[:MAX_FILES_NAMED]:
        say(fault)
    if len(faults) > MAX_FILES_NAMED:
        say(f"And {len(faults) - MAX_FILES_NAMED:,} more files are missing or damaged.")
