import os
import subprocess
import sys
import time

import pytest

from mtevo_jax.kernel import caches
from mtevo_jax.presets.catalogue import load_study
from mtevo_jax.results.folder import ResultsFolder
from mtevo_jax.study import program_cache
from mtevo_jax.study.devices import Device, own_device
from mtevo_jax.study.machine import Machine
from mtevo_jax.study.runner import run_study
from mtevo_jax.study.workers import WorkError
from tests.support.studies import STORED, Here, assert_same_results


def test_a_worker_that_dies_is_an_error_and_not_a_hang():
    with pytest.raises(WorkError, match="killed"), Machine.find("cpu").executor(1) as pool:
        pool.submit(os._exit, 3).result()


def test_workers_are_as_many_as_fit_in_memory_and_one_for_each_card():
    assert Machine(Device("cpu", "", 2**32)).workers(3 * 2**30) == 1
    assert Machine(Device("cpu", "", 2**32), asked=5).workers() == 5
    cards = Machine(Device("gpu", "", 2**36, count=4), asked=20)
    assert (cards.workers(), cards.workers(2**30, True), cards.workers(2**35, True)) == (4, 12, 4)


def test_workers_do_not_outlive_a_parent_that_is_killed():
    script = """
import time
from mtevo_jax.study.machine import Machine
with Machine.find("cpu").executor(1) as pool:
    pool.submit(lambda: (print("working", flush=True), time.sleep(100))).result()
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as parent:
        assert parent.stdout.readline() == b"working\n"
        killed = time.monotonic()
        parent.kill()
        parent.stdout.read()  # ends when the last process that shares the pipe has gone
    assert time.monotonic() - killed < 60


class TwoCards(Device):
    """Virtual CPU devices, batched as cards are."""

    def batch_size(self, condition, runs):
        return 3


@pytest.mark.xdist_group("tiny studies")
def test_five_runs_on_two_devices_are_those_of_one(tmp_path, monkeypatch):
    monkeypatch.setenv("JAX_NUM_CPU_DEVICES", "2")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,7")
    machine = Machine(TwoCards("cpu", "two", 2**34, count=2), asked=2)

    def meet():
        """Wait for the other worker, so that neither answers twice."""
        (tmp_path / f"{os.getpid()}.here").touch()
        while len(list(tmp_path.glob("*.here"))) < 2:
            time.sleep(0.01)
        return own_device("cpu").id, os.environ["CUDA_VISIBLE_DEVICES"]

    with machine.executor(2) as pool:
        assert {f.result() for f in [pool.submit(meet), pool.submit(meet)]} == {(0, "5"), (1, "7")}

    study = load_study(STORED / "grid.toml").adjusted(replicates=5)
    run_study(study, ResultsFolder(tmp_path / "two"), machine, Here())
    Here().run(study, tmp_path / "one")
    assert_same_results(tmp_path / "one", tmp_path / "two")


def test_the_program_cache_keeps_the_newest_that_fit(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(caches.platformdirs, "user_cache_path", lambda name: tmp_path)
    monkeypatch.setattr(caches, "MAX_BYTES", 25)
    monkeypatch.setattr(program_cache, "usual_folder", caches.usual_folder.__wrapped__)
    (folder := tmp_path / "programs").mkdir()
    for days, size in {1: 10, 2: 10, 3: 10, 40: 0}.items():
        (folder / str(days)).write_bytes(b"x" * size)
        os.utime(folder / str(days), (time.time() - days * 86_400,) * 2)
    program_cache.use_program_cache()
    assert sorted(path.name for path in folder.iterdir()) == ["1", "2"]
    assert os.environ["JAX_COMPILATION_CACHE_DIR"] == str(folder)
