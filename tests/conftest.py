import gc
import os
import subprocess
import sys
import tempfile

import pytest
from hypothesis import HealthCheck, settings

from tests.support.shapes import check_shapes_in

check_shapes_in("mtevo_jax")

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_configure(config):
    """Compiling is most of the suite's time, so all its processes share what they compile."""
    if "PYTEST_XDIST_WORKER" not in os.environ:
        folder = tempfile.TemporaryDirectory()
        config.add_cleanup(folder.cleanup)
        os.environ["JAX_COMPILATION_CACHE_DIR"] = folder.name
        os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.3"
        os.environ["PJRT_NPROC"] = "1"
        os.environ["LOKY_MAX_CPU_COUNT"] = "1"  # a second worker would compile it all again
    gc.set_threshold(100_000)


def pytest_collection_modifyitems(items):
    """The longest tests go first, so that no process is left alone with one at the end."""
    longest = ("test_the_examples_run", "test_the_third_task", "test_xor_is_solved")
    items.sort(key=lambda item: not item.name.startswith(longest))


@pytest.fixture
def brief_jobs(monkeypatch):
    """Each job of a study does one generation, and ends in a checkpoint."""
    monkeypatch.setattr("mtevo_jax.runner.batches.JOB_SECONDS", 0)
    monkeypatch.setattr("mtevo_jax.runner.training.CHUNK_SECONDS", 0)
    monkeypatch.setattr("mtevo_jax.runner.batches.WORK_TO_SAVING", 0)
    monkeypatch.setattr("mtevo_jax.runner.workers.BRIEF_SECONDS", 0)


@pytest.fixture
def mtevo(monkeypatch, capsys, tmp_path):
    """Call the command in this process, from an empty folder. Gives (exit code, stdout, stderr)."""
    from mtevo_jax.cli.app import main

    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["mtevo", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        printed = capsys.readouterr()
        return subprocess.CompletedProcess(arguments, stop.value.code, printed.out, printed.err)

    return call
