"""Run a study with a display of its progress, and write its report."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from mtevo_jax.api.loading import load_study
from mtevo_jax.api.reporting import check_retest, find_backend, report_on, say
from mtevo_jax.api.results import Results
from mtevo_jax.results.files import check_writable
from mtevo_jax.results.folder import RUN_FOLDERS, ResultsFolder
from mtevo_jax.runner import running
from mtevo_jax.runner.devices import may_be_a_gpu
from mtevo_jax.runner.forecast import Remaining, choose_device
from mtevo_jax.runner.preflight import Preflight
from mtevo_jax.runner.progress import Callback
from mtevo_jax.runner.resuming import combine
from mtevo_jax.runner.workers import Machine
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
    callback: Callback | None = None,
) -> Results:
    """Run a study, store its results folder and write its report, as `mtevo run` does.

    The same call resumes a study that was stopped. With more `generations` and the same `out`,
    it extends the finished runs, which then equal what the longer study would have given.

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
        device: `"cpu"`, `"gpu"`, or `"auto"` for the one that a short timing finds faster. `"gpu"`
            never falls back to the CPU.
        client: A Dask client, whose cluster then does the work.
        report: Whether to do the analyses and write `report.html`.
        keep_states: Whether to keep the state in which each run ends. Without it, a run that is
            extended starts again. False also deletes those that the folder has.
        callback: It is called as `callback(condition, replicate, rows)` every few seconds of each
            run, in this process. `rows` is a pandas table of the run's new generations, with the
            columns of `Results.history`. If it raises, the study stops, and can be resumed.

    Returns:
        The folder's `Results`.

    Raises:
        InputError: The study or an argument is not valid, or `out` holds other results.
        WorkError: The workers are lost for good, or one run does not fit in memory.
    """
    changes = {"replicates": replicates, "generations": generations, "seed": seed}
    loaded = load_study(study).adjusted(**changes, only=only)
    with prepared(loaded, out, device, workers, client) as (preflight, folder):
        with on_the_faster_device(preflight, folder, device == "auto" and not client, only is None):
            running.run_study(preflight, folder, only is None, keep_states, callback)
        if report:
            report_on(folder, preflight.backend, given=loaded)
    return Results(folder.path, loaded)


def write_report(
    folder: str | Path,
    *,
    champions: int | None = None,
    width: float | None = None,
    font_size: float | None = None,
    generation_axis: str | None = None,
    show: str | Sequence[str] | None = None,
    workers: int | None = None,
    device: str = "auto",
    client: Any = None,
) -> Path:
    """Write a results folder's report, as `mtevo report` does.

    It needs only the folder, and first does any analyses that the folder lacks. The study may
    still be running. The options up to `show` stand in for those keys of the study's `report`
    table, and are not stored.

    Args:
        folder: The path of a results folder, finished or not.
        champions: How many champions of each grid condition are analysed, from the first replicate
            on.
        width: The width of every figure, in inches.
        font_size: The size of the figures' text, in points.
        generation_axis: `"linear"`, `"log"`, or `"auto"` for linear up to 1,000 generations.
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
    options["generation_axis"] = generation_axis
    with find_backend(device, workers, client) as backend:
        return report_on(ResultsFolder(Path(folder)), backend, None, **options)


@contextmanager
def prepared(
    study: Study, out: str | Path | None, device: str, workers: int | None, client: Any
) -> Iterator[tuple[Preflight, ResultsFolder]]:
    """Choose a study's folder and check that it may add to it. The workers end with the block."""
    with find_backend(device, workers, client) as backend:
        preflight, parent = Preflight(study, backend), Path("results")
        if not out and not os.access(parent, os.X_OK):  # then no name under it would do
            check_writable(parent)
        folder = ResultsFolder(Path(out)) if out else preflight.default_folder(parent, say)
        # A dry run must refuse the folder that a run would.
        if any(condition.has_foreign_code for condition in study.conditions):
            folder.check_writable(RUN_FOLDERS)
            if combine(study, folder) is not study:
                preflight.check_code(study, folder)
        for retest in filter(study.can_do, study.retest):
            check_retest(retest, study, backend)
        yield preflight, folder


@contextmanager
def on_the_faster_device(
    preflight: Preflight, folder: ResultsFolder, is_free_to_choose: bool, second_phase: bool
) -> Iterator[None]:
    """Inside the block, `--device auto` has the preflight use a GPU if that proves faster."""
    cpu = preflight.backend
    if is_free_to_choose and may_be_a_gpu("auto"):
        remaining = Remaining(preflight.study, folder, second_phase)
        say(choose_device(remaining, preflight, partial(Machine.find, "auto", cpu.max_workers)))
    try:
        yield
    finally:
        if preflight.backend is not cpu:
            preflight.backend.start(0)
        preflight.backend = cpu
