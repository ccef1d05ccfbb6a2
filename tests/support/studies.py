"""Run studies in this process, where a test can watch and disturb each job."""

import re
from concurrent.futures import Future
from importlib.util import find_spec
from unittest.mock import patch

import pandas as pd
import pytest

from mtevo_jax.api.loading import load_study
from mtevo_jax.registry import PRESETS
from mtevo_jax.results.folder import ResultsFolder
from mtevo_jax.results.records import START
from mtevo_jax.runner.batches import Batch, Runs, TrainingJob, make_batches
from mtevo_jax.runner.devices import Device
from mtevo_jax.runner.inspection import survey
from mtevo_jax.runner.preflight import Preflight
from mtevo_jax.runner.progress import ProgressDisplay
from mtevo_jax.runner.running import run_study
from mtevo_jax.runner.workers import Backend, Task, run_task
from tests.support.samples import ROOT, read

STORED = ROOT / "tests" / "stored"
needs_evosax = pytest.mark.skipif(find_spec("evosax") is None, reason="evosax is not installed")
needs_mujoco = pytest.mark.skipif(find_spec("mujoco") is None, reason="MuJoCo is not installed")
NEEDS = {"evosax": needs_evosax, "mujoco": needs_mujoco}
EVERY_PRESET = [
    pytest.param(name, marks=[mark for extra, mark in NEEDS.items() if extra in path.read_text()])
    for name, path in PRESETS.items()
]


TRAIN = "mtevo_jax.runner.training:train"


def do_job(job):
    return run_task(Task(TRAIN, (job,)), "cpu", {})


class Here(Backend):
    """A backend that notes what the display is told. `do` is called with each training job.

    With `batch_size`, runs are batched as on a GPU that holds so many.
    """

    def __init__(self, do=do_job, batch_size=None, device=None):
        self.device = device or Device("gpu" if batch_size else "cpu", "cpu", 2**34)
        self.do, self.max_batch, self.jobs = do, batch_size, []
        self.printed, self.said = [], []  # every line, and those that are not about progress

    def run_study(self, study, path, callback=None):
        here = self

        class Noting(ProgressDisplay):
            def begin(self, jobs, asked, workers):
                super().begin(jobs, asked, workers)
                runs = [job.position != START for job in jobs for _ in job.batch.runs]
                here.counts = {"runs": len(runs), "skipped": asked - len(runs), "workers": workers}
                here.counts |= {"resumed": sum(runs), "work": sum(job.work for job in jobs)}
                here.work = 0

            def advance(self, work, result):
                super().advance(work, result)
                here.work += work

            def say(self, text):
                here.printed.append(text)
                if not re.match(rf"Finished in|{re.escape(study.name)}: | *\d+%", text):
                    here.said.append(text)

        with patch("mtevo_jax.runner.running.ProgressDisplay", Noting):
            run_study(Preflight(study, self), ResultsFolder(path), True, True, callback)
        return self

    def workers(self, bytes_each=0):
        return 1

    def submit(self, worker, task, platform, settings):
        future, is_training = Future(), task.function == TRAIN
        self.jobs += task.arguments[:is_training]
        try:
            future.set_result(
                self.do(*task.arguments) if is_training else run_task(task, "cpu", {})
            )
        except BaseException as error:
            future.set_exception(error)
        return future


def stopping_after(count):
    left = iter(range(count))

    def do(job):
        if next(left, None) is None:
            raise KeyboardInterrupt
        return do_job(job)

    return do


def shapes_of(study):
    return Preflight(study, Here()).shapes(study.conditions)


def batches_of(study, device, workers=1):
    runs = [Runs(condition, range(study.replicates)) for condition in study.conditions]
    groups = make_batches(runs, shapes_of(study), Here(device=device), workers)
    return [batch for batches in groups for batch in batches]


def condition_of(**keys):
    """One condition, from a study file's keys."""
    return load_study({"name": "test", "replicates": 1} | keys).conditions[0]


def train(runs, width, seed):
    (shape,) = set(survey([condition for condition, _ in runs], seed, 1))
    return do_job(TrainingJob(Batch([(shape, runs)], width), seed, seconds=1e9)).finished


def assert_same_results(one, other):
    assert (one / "runs.csv").read_bytes() == (other / "runs.csv").read_bytes()
    pd.testing.assert_frame_equal(
        *(pd.read_parquet(folder / "history") for folder in (one, other)), check_exact=True
    )
    for path in (
        pd.read_csv(one / "runs.csv").filter(["champion", "archive", "ends"]).stack().dropna()
    ):
        assert_same_file(one / path, other / path)


def assert_same_file(one, other):
    """A network's file from before format 4 lacks the keys that say what its ports are."""
    if one.stem.endswith("champion") and len({"senses" in read(f) for f in (one, other)}) == 2:
        added = dict.fromkeys(["world", "senses", "actions"])
        assert read(one) | added == read(other) | added
    else:
        assert one.read_bytes() == other.read_bytes()


def reported_settings(folder):
    """The report's table of the settings that all conditions share, as text by key."""
    table = pd.read_csv(folder / "tables/settings.csv", dtype=str)
    return dict(zip(table.Setting, table.Value, strict=True))
