"""Run a study, and write its report."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mtevo_jax.api.loading import load_study
from mtevo_jax.api.progress import ProgressDisplay, say
from mtevo_jax.api.reports import report_on
from mtevo_jax.api.results import Results
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.results.access import check_writable
from mtevo_jax.results.folder import RUN_FOLDERS, ResultsFolder, Row
from mtevo_jax.runner.choice import faster_machine
from mtevo_jax.runner.cluster import Cluster
from mtevo_jax.runner.continuation import combine, default_folder
from mtevo_jax.runner.identity import check_code
from mtevo_jax.runner.machine import Machine
from mtevo_jax.runner.shrinking import run_in_what_fits
from mtevo_jax.runner.workers import Backend
from mtevo_jax.study.study import Study


def run_study(
    study: str | Path | Mapping[str, Any],
    out: str | Path | None = None,
    *,
    replicates: int | None = None,
    generations: int | None = None,
    seed: int | None = None,
    only: str | Sequence[str] | None = None,
    workers: int | None = None,
    device: str = "auto",
    client: Any = None,
    report: bool = True,
    keep_states: bool = True,
) -> Results:
    """Run a study, store its results folder and write its report, as `mtevo run` does.

    The same call carries on a study that was stopped. With more `generations` and the same `out`,
    it lengthens the finished runs, which then are what the longer study would have given.

    Args:
        study: A preset's name, the path of a study file, or a dict of such a file's keys. A dict
            may hold your own functions and classes where a file would name them.
        out: The results folder. By default it is `results/NAME`, or `results/NAME-2` and so on if
            that holds other results.
        replicates: The number of runs of each condition, instead of the study's.
        generations: The length of every stage, even one that gives its own.
        seed: The seed, instead of the study's.
        only: The name of the condition to run, or several names. By default all are run, and then
            any second phase.
        workers: The number of processes, of one thread each. By default it follows the device.
            Leave it out with a `client`.
        device: `"cpu"`, `"gpu"`, or `"auto"` for the one that is forecast to be faster. `"gpu"`
            never falls back to the CPU.
        client: A Dask client, whose cluster then does the work.
        report: Whether to do the analyses and write `report.html`.
        keep_states: Whether to keep the state in which each run ends. Without it, a run that is
            lengthened starts again. False also deletes those that the folder has.

    Returns:
        The folder's `Results`.

    Raises:
        InputError: The study or an argument is not valid, or `out` holds other results.
        WorkError: The workers are lost for good, or one run does not fit in memory.
    """
    names = [only] if isinstance(only, str) else only
    loaded = load_study(study).adjusted(
        replicates=replicates, generations=generations, seed=seed, only=names
    )
    folder, second_phase = folder_for(loaded, out), only is None
    backend = training_backend(loaded, folder, device, workers, client, second_phase=second_phase)
    train(loaded, folder, backend, second_phase=second_phase, keep_states=keep_states)
    if report:
        report_on(folder, find_backend(device, workers, client), given=loaded)
    return Results(folder.path)


def write_report(
    folder: str | Path,
    *,
    champions: int | None = None,
    width: float | None = None,
    font_size: float | None = None,
    show: str | Sequence[str] | None = None,
    workers: int | None = None,
    device: str = "auto",
    client: Any = None,
) -> Path:
    """Write a results folder's report, as `mtevo report` does.

    It needs only the folder, and first does any analyses that the folder lacks. `champions`,
    `width`, `font_size` and `show` stand in for those keys of the study's `report` table, and are
    not stored.

    Args:
        folder: The path of a results folder, finished or not.
        champions: How many champions of each grid condition are analysed, from the first replicate
            on.
        width: The width of every figure, in inches.
        font_size: The size of the figures' text, in points.
        show: The names of up to 12 conditions, which the figures show and the analyses examine.
        workers: The number of processes. By default it follows the device. Leave it out with a
            `client`.
        device: `"cpu"`, `"gpu"` or `"auto"`. Without a `client`, `"auto"` is the CPU.
        client: A Dask client, whose cluster then does the analyses.

    Returns:
        The path of `report.html`.

    Raises:
        InputError: It is not a results folder or cannot be written to, or an option is wrong.
        WorkError: The workers are lost for good.
    """
    options = {"champions": champions, "width": width, "font_size": font_size, "show": show}
    return report_on(ResultsFolder(Path(folder)), find_backend(device, workers, client), options)


def folder_for(study: Study, out: str | Path | None) -> ResultsFolder:
    if out:
        return ResultsFolder(Path(out))
    if not os.access(parent := Path("results"), os.X_OK):  # then no name under it would do
        check_writable(parent)
    return default_folder(study, parent, say=say)


def find_backend(device: str, workers: int | None, client: Any) -> Backend:
    """Where jobs run. Without a cluster `auto` is the CPU, which suits a report's small jobs."""
    if device not in ("auto", "cpu", "gpu"):
        raise InputError(f"device is {device!r}, but should be 'auto', 'cpu' or 'gpu'.")
    if workers is not None and (client is not None or workers < 1):
        raise InputError("workers should be 1 or more, and is left out for a cluster.")
    if client is not None:
        return Cluster(client, device, say)
    return Machine.find("cpu" if device == "auto" else device, workers)


def training_backend(
    study: Study,
    folder: ResultsFolder,
    device: str,
    workers: int | None,
    client: Any,
    *,
    second_phase: bool,
) -> Backend:
    """Where a study trains. `auto` is the device that the forecast finds faster for it."""
    backend = find_backend(device, workers, client)
    if any(condition.has_foreign_code for condition in study.conditions):
        folder.check_writable(RUN_FOLDERS)
        # Here too, so that a dry run refuses the folder that a run would.
        if combine(study, folder) is not study:
            check_code(study, folder, backend)
    if device == "auto" and client is None:
        backend, reason = faster_machine(study, folder, workers, second_phase=second_phase)
        if reason:
            say(reason)
    return backend


def train(
    study: Study, folder: ResultsFolder, backend: Backend, *, second_phase: bool, keep_states: bool
) -> list[Row]:
    with ProgressDisplay(study.name, backend.device.description) as display:
        return run_in_what_fits(
            study, folder, backend, display, second_phase=second_phase, keep_states=keep_states
        )
