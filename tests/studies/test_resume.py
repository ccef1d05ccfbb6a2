"""Checkpoints, and what a study does when it is stopped or something runs out."""

import errno
import os
import random
import signal
import subprocess
import sys
import time

import jax
import numpy as np
import pytest

from mtevo_jax.api.loading import load_study
from mtevo_jax.results.checkpoints import Checkpoint, Checkpoints
from mtevo_jax.results.folder import ResultsFolder
from mtevo_jax.results.records import Position
from mtevo_jax.runner import training
from mtevo_jax.runner.devices import Device, WorkError
from mtevo_jax.runner.preflight import Preflight
from mtevo_jax.runner.running import run_study
from mtevo_jax.runner.workers import Machine, WorkerKilled
from tests.support.samples import run_mtevo
from tests.support.studies import STORED, TRAIN, Here, assert_same_results, do_job, stopping_after

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("tiny studies")]

GRID = load_study(STORED / "grid.toml")
FORAGING = load_study(STORED / "foraging.toml")


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    home = tmp_path_factory.mktemp("undisturbed")
    for study in (GRID, FORAGING):
        Here().run_study(study, home / study.name)
    return home


def stop(study, folder, jobs_done, **options):
    with pytest.raises(KeyboardInterrupt):
        Here(stopping_after(jobs_done), **options).run_study(study, folder)
    training._in_progress.clear()


@pytest.mark.newest
@pytest.mark.parametrize(
    ("study", "needed"), [(GRID, 2 * 27), (FORAGING, 14)], ids=["grid", "neat"]
)
def test_stopped_after_every_job_it_ends_the_same(brief_jobs, undisturbed, tmp_path, study, needed):
    for _ in range(needed - 1):
        stop(study, tmp_path, 1)
        assert len(list(tmp_path.glob("checkpoints/*"))) <= 2
    assert len(Here().run_study(study, tmp_path).jobs) == 1
    assert_same_results(tmp_path, undisturbed / study.name)
    assert not (tmp_path / "checkpoints").exists()


def test_progress_adds_up_to_the_work_that_was_left(brief_jobs, tmp_path):
    stop(GRID, tmp_path, 20)
    backend = Here().run_study(GRID, tmp_path)
    assert (backend.counts["runs"], backend.counts["resumed"]) == (2, 1)
    assert backend.work == backend.counts["work"]
    assert backend.work < 1.5 * GRID.conditions[0].work()


def test_a_batch_is_taken_up_in_part_and_beside_new_runs(brief_jobs, undisturbed, tmp_path):
    stop(FORAGING, tmp_path, 5)
    Here().run_study(FORAGING.adjusted(replicates=1), tmp_path)
    backend = Here().run_study(FORAGING, tmp_path)
    assert (backend.jobs[0].batch.names, backend.jobs[0].checkpoint.position) == (
        [("pair", 1)],
        (0, 4),
    )
    assert_same_results(tmp_path, undisturbed / "foraging")


@pytest.mark.parametrize(
    "damage", [lambda b: b[:-40], lambda b: b[:400] + b"x" + b[401:], bytes.lower]
)
def test_a_damaged_checkpoint_costs_the_work_since_the_last(
    brief_jobs, undisturbed, tmp_path, damage
):
    stop(GRID, tmp_path, 17)
    last = max(tmp_path.glob("checkpoints/*.zip"))
    assert Checkpoint.load(last).position == (1, 3)
    last.write_bytes(damage(last.read_bytes()))
    backend = Here().run_study(GRID, tmp_path)
    assert f"{last} is damaged" in backend.said[0]
    assert backend.jobs[0].checkpoint.position == (1, 2)
    assert_same_results(tmp_path, undisturbed / "grid")


def test_a_checkpoint_of_something_else_is_set_aside(undisturbed, tmp_path):
    Here().run_study(GRID.adjusted(replicates=1), tmp_path)
    arrays = {"state": np.array([1.0])}
    store = Checkpoints(tmp_path / "checkpoints", (), {})
    store.save(Checkpoint.pack([("two stages", 1)], Position(0, 3), arrays))
    assert "does not fit" in Here().run_study(GRID, tmp_path).said[0]
    assert_same_results(tmp_path, undisturbed / "grid")


@pytest.mark.parametrize("writes", [1, 9, 29, 33, 37])
def test_a_full_disk_loses_nothing_that_was_written(
    brief_jobs, undisturbed, tmp_path, monkeypatch, writes
):
    room = iter(range(writes))

    def fsync(_):
        if next(room, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(os, "fsync", fsync)
        Here().run_study(GRID, tmp_path)
    assert not list(tmp_path.rglob("*.draft"))
    assert len(Here().run_study(GRID, tmp_path).jobs) == 2 * 27 - min(writes - 1, 26) - (
        writes > 36
    )
    assert_same_results(tmp_path, undisturbed / "grid")


def raised_from(cause):
    error = RuntimeError("the step failed")
    error.__cause__ = cause
    return error


@pytest.mark.parametrize(
    "error",
    [
        jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory while allocating"),
        jax.errors.JaxRuntimeError("INTERNAL: CUDA_ERROR_OUT_OF_MEMORY"),
        ValueError("RESOURCE_EXHAUSTED: Out of memory allocating 8000000 bytes."),
        RuntimeError("std::bad_alloc"),
        MemoryError(),
        OSError(errno.ENOMEM, os.strerror(errno.ENOMEM)),
        raised_from(MemoryError()),
    ],
    ids=repr,
)
def test_running_out_of_memory_shrinks_the_batch(
    brief_jobs, undisturbed, tmp_path, monkeypatch, error
):
    proceed, most = training.proceed, 1

    def cramped(trainings):
        if trainings[0].axis.width > most and trainings[0].position >= (0, 3):
            raise error
        proceed(trainings)

    monkeypatch.setattr(training, "proceed", cramped)
    backend = Here().run_study(FORAGING, tmp_path / "halved")
    assert backend.said == ["Out of memory; trying batches of 1 run."]
    assert [(t.batch.width, t.checkpoint.position) for t in backend.jobs[4:6]] == [
        (2, (0, 3)),
        (1, (0, 3)),
    ]
    assert_same_results(tmp_path / "halved", undisturbed / "foraging")

    most = 0
    with pytest.raises(WorkError, match="one run does not fit"):
        Here().run_study(FORAGING, tmp_path / "none")


def test_no_room_to_restore_a_checkpoint_does_not_make_it_unfit(
    brief_jobs, undisturbed, tmp_path, monkeypatch
):
    stop(FORAGING, tmp_path, 5)
    restore = training.Training.restore

    def cramped(self, checkpoint):
        if self.axis.width > 1:
            raise ValueError("RESOURCE_EXHAUSTED: Out of memory allocating 8000000 bytes.")
        restore(self, checkpoint)

    monkeypatch.setattr(training.Training, "restore", cramped)
    backend = Here().run_study(FORAGING, tmp_path)
    assert backend.said == ["Out of memory; trying batches of 1 run."]
    assert backend.jobs[1].checkpoint.position == (0, 4)
    assert_same_results(tmp_path, undisturbed / "foraging")


def test_another_error_is_not_taken_for_want_of_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(training, "proceed", lambda trainings: int("many"))
    with pytest.raises(ValueError, match="many"):
        Here().run_study(FORAGING, tmp_path)


def killing(fits):
    """A backend whose worker is killed in mid-run by a batch that is wider than `fits`."""

    def do(job):
        if job.batch.width > fits and job.checkpoint:
            training._in_progress.clear()
            raise WorkerKilled("killed")
        return do_job(job)

    return Here(do)


def test_a_worker_that_is_killed_shrinks_the_batch(brief_jobs, undisturbed, tmp_path):
    backend = killing(fits=1)
    backend.run_study(FORAGING, tmp_path / "halved")
    assert backend.said == ["A worker was killed, perhaps for memory; trying batches of 1 run."]
    assert backend.counts["resumed"] == 2
    assert_same_results(tmp_path / "halved", undisturbed / "foraging")

    backend = killing(fits=0)
    with pytest.raises(WorkerKilled):
        backend.run_study(FORAGING, tmp_path / "none")
    assert [job.batch.width for job in backend.jobs] == [2, 2, 1]


def test_on_one_machine_it_halves_the_workers_too(tmp_path):
    pools = []

    class Doomed(Machine):
        def start(self, count):
            self.count = count

        def submit(self, worker, task, platform, settings):
            if task.function != TRAIN:
                return Here().submit(worker, task, platform, settings)
            pools.append(self.count)
            raise WorkerKilled("killed")

    machine, study = Doomed(Device("cpu", "", 2**34), workers=8), GRID.adjusted(replicates=8)
    with pytest.raises(WorkerKilled):
        run_study(Preflight(study, machine), ResultsFolder(tmp_path), True, True)
    assert pools == [8, 4, 2, 1]


def started(*arguments, cwd):
    """With short jobs, and once it has stored something."""
    script = "from mtevo_jax.cli.app import main; import mtevo_jax.runner.batches as t\n"
    # A shell starts a job in the background with Ctrl-C ignored.
    script += "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
    script += "t.JOB_SECONDS = 0.05; main()"
    before = set(cwd.glob("out/checkpoints/*.zip"))
    command = [sys.executable, "-c", script, *map(str, arguments)]
    process = subprocess.Popen(
        command, cwd=cwd, stderr=subprocess.PIPE, text=True, start_new_session=True
    )
    while process.poll() is None and set(cwd.glob("out/checkpoints/*.zip")) <= before:
        time.sleep(0.02)
    return process


def test_killed_outright_or_by_ctrl_c_the_same_command_resumes(tmp_path):
    command = "run", STORED / "grid.toml", "--generations", 30_000, "--no-report", "--out"
    chance = random.Random(0)
    for kill in (os.kill, os.killpg):
        with started(*command, "out", "--workers", 1, cwd=tmp_path) as process:
            time.sleep(chance.random() / 5)
            kill(process.pid, signal.SIGKILL)
    with started(*command, "out", "--workers", 1, cwd=tmp_path) as process:
        os.killpg(process.pid, signal.SIGINT)
        said = process.stderr.read()
    assert process.returncode == 130
    assert "from a checkpoint" in said
    assert said.endswith(f"To resume: mtevo {' '.join(map(str, command))} out --workers 1\n")
    assert "Traceback" not in said

    run_mtevo(*command, "out", cwd=tmp_path)
    Here().run_study(GRID.adjusted(generations=30_000), tmp_path / "whole")
    assert_same_results(tmp_path / "out", tmp_path / "whole")
