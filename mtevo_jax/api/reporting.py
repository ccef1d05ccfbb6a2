"""Work on a folder's finished runs: their analyses, their retests and their report."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from mtevo_jax.api.loading import link_code, paper_of, plain_data, stored_study, study_to_report
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.inputs.model import explained
from mtevo_jax.results.archives import write_runs
from mtevo_jax.results.files import cell_text, write_whole
from mtevo_jax.results.folder import REPORT_FOLDERS, ResultsFolder
from mtevo_jax.runner.cluster import Cluster
from mtevo_jax.runner.workers import Backend, Machine, Task
from mtevo_jax.study.retests import Retest, read_retest
from mtevo_jax.study.study import Study, unfinished

MAX_FILES_NAMED = 20
NO_RUNS = "holds no finished run. Run the study's command."


def find_backend(device: str, workers: int | None, client: Any) -> Backend:
    """Find where jobs run. Without a cluster, `auto` is the CPU until a study is timed."""
    if device not in ("auto", "cpu", "gpu"):
        raise InputError(f"device is {device!r}, but should be 'auto', 'cpu' or 'gpu'.")
    if workers is not None and (client is not None or workers < 1):
        raise InputError("workers should be 1 or more, and is left out for a cluster.")
    if client is not None:
        return Cluster(client, device, say)
    return Machine.find("cpu" if device == "auto" else device, workers)


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def report_on(
    folder: ResultsFolder, backend: Backend, given: Study | None = None, **options: Any
) -> Path:
    """Do any missing analyses, and write a folder's report.

    `given` is the study that has just run, whose code may then draw its champions. `options`
    replace those keys of the study's `report` table.
    """
    study = study_to_report(folder, options)
    if given is not None:
        link_code(study, given)
    folder.check_writable(REPORT_FOLDERS)
    folder.lost.clear()  # what was lost before the study ran has been made again
    from mtevo_jax.report import assembly, page
    from mtevo_jax.report.data import ReportData
    from mtevo_jax.report.sections.robustness import retests_of

    with folder.locked_to_report():
        data = ReportData.read(folder, study, paper_of(study))
        if data.runs.empty and data.under_way.empty and folder.report_path.exists():
            raise InputError(f"{folder.path} {NO_RUNS} Its report.html is left as it is.")
        if not data.runs.empty and not folder.table_path.exists():
            with suppress(InputError), folder.locked():  # or else the running study writes it
                write_runs(folder, folder.recorded_rows(study.by_name))
        if remark := unfinished(study, folder, len(data.runs)):
            say(remark)
        assembly.note_missing_analyses(data)
        _analyse(data, retests_of(data), backend)
        backend.start(0)  # the workers' memory is freed while the report is drawn

        say("Writing the report.")
        page.write_page(assembly.build_report(data), folder.report_path)
    _name_lost_files(folder)
    return folder.report_path


def _name_lost_files(folder: ResultsFolder) -> None:
    for fault in list(folder.lost.values())[:MAX_FILES_NAMED]:
        say(fault)
    if (more := len(folder.lost) - MAX_FILES_NAMED) > 0:
        say(f"And {more:,} more files are missing or damaged.")


def _analyse(data: Any, retests: list[Retest], backend: Backend) -> list[Any]:
    """Do the missing analyses and those retests. Writes and returns each retest's table.

    Each result is stored as it arrives, so a command that is killed loses none.
    """
    from mtevo_jax.report.sections.robustness import retest_rows

    for retest in retests:
        retest_rows(data, retest)  # which notes what is missing
    if missing := list(data.missing.values()):
        say(f"Analysing: {len(missing)} to do.")
    for job, result in backend.run(missing, lambda job: Task(job.function, job.arguments)):
        job.store(result)
    tables = [retest_rows(data, retest).reset_index(drop=True) for retest in retests]
    for retest, table in zip(retests, tables, strict=True):
        cells = table.map(lambda cell: cell_text(cell) if isinstance(cell, str) else cell)
        write_whole(data.folder.retests_path / f"{retest.name}.csv", cells.to_csv(index=False))
    return tables


def check_retest(retest: Retest, study: Study, backend: Backend) -> None:
    """Build the world at every point, so that a bad one is refused before any work."""
    arguments = retest, retest.check(study.by_name, "the retest"), study.seed
    list(backend.run([Task("mtevo_jax.runner.retesting:check", arguments)], lambda task: task))


def retest_folder(
    folder: ResultsFolder, backend: Backend, table: Any, given: Study | None, report: bool
) -> Any:
    """Do a retest, and give its table. The folder records it once it is finished."""
    study = stored_study(folder)
    table = plain_data(table, is_swept=True)
    with explained("the retest"):
        study.catalogue.refuse_other_worlds_keys(study.world_type, table["vary"])
    retest = read_retest(table, study.world_type, "the retest", {"may_import": True})
    link_code(study, given or study)
    if absent := [code for c in study.conditions for code in c.robot_code if not code.is_loadable]:
        fault = f"{folder.path} was run with {absent[0].code}, and a folder never holds code."
        raise InputError(f"{fault} Give the study that names it, with --study FILE or study=.")
    folder.check_writable(REPORT_FOLDERS)
    check_retest(retest, study, backend)
    from mtevo_jax.report.data import ReportData

    with folder.locked_to_report():
        if (data := ReportData.read(folder, study)).runs.empty:
            raise InputError(f"{folder.path} {NO_RUNS}")
        (rows,) = _analyse(data, [retest], backend)
        write_whole(folder.retests_path / f"{retest.name}.json", retest.model_dump_json() + "\n")
    _name_lost_files(folder)
    if report and folder.report_path.exists():
        say(f"Report: {report_on(folder, backend, given=given)}")
    return rows
