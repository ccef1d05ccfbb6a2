import os
import subprocess
import sys
import time
import zlib
from functools import partial

import pyarrow
import pytest

from mtevo_jax.api.loading import load_study
from mtevo_jax.kernel import caches
from mtevo_jax.results.folder import ResultsFolder
from mtevo_jax.runner.devices import Device, WorkError, own_device
from mtevo_jax.runner.preflight import Preflight
from mtevo_jax.runner.running import run_study
from mtevo_jax.runner.workers import Machine, Task, WorkerKilled
from tests.support.damage import flipped
from tests.support.studies import STORED, Here, assert_same_results


def call(backend, function, *arguments):
    with backend:
        return list(backend.run([arguments], partial(Task, function)))


def test_a_worker_that_dies_is_an_error_and_not_a_hang():
    with pytest.raises(WorkerKilled, match="killed"):
        call(Machine.find("cpu"), "os:_exit", 3)


def test_a_job_that_a_worker_cannot_load_is_not_called_a_kill():
    class Unloadable:
        def __reduce__(self):
            return int, ("many",)

    cause = r"could not be passed .* \(ValueError: invalid literal"
    with pytest.raises(WorkError, match=cause):
        call(Machine.find("cpu"), "builtins:print", Unloadable())


def test_an_analysis_that_runs_out_of_memory_ends_in_a_sentence(tmp_path):
    with pytest.raises(WorkError, match="a job ran out of memory"):
        call(Here(), "numpy:ones", 2**59)


def test_workers_are_as_many_as_fit_in_memory_and_up_to_three_for_each_gpu():
    assert Machine(Device("cpu", "", 2**32)).workers(3 * 2**30) == 1
    assert Machine(Device("cpu", "", 2**32), workers=5).workers() == 5
    gpus = Machine(Device("gpu", "", 2**36, count=4), workers=20)
    assert (gpus.workers(2**30), gpus.workers(2**35)) == (12, 4)


def test_workers_do_not_outlive_a_parent_that_is_killed():
    script = """
import time
from mtevo_jax.runner.workers import Machine, Task
wait = lambda: (print("working", flush=True), time.sleep(100))
list(Machine.find("cpu").run([wait], lambda job: Task("operator:call", (job,))))
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as parent:
        assert parent.stdout.readline() == b"working\n"
        killed = time.monotonic()
        parent.kill()
        parent.stdout.read()  # ends when the last process that shares the pipe has gone
    assert time.monotonic() - killed < 60


@pytest.mark.xdist_group("tiny studies")
@pytest.mark.slow
def test_five_runs_on_two_devices_are_those_of_one(tmp_path, monkeypatch):
    monkeypatch.setenv("JAX_NUM_CPU_DEVICES", "2")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,7")
    machine = Machine(Device("cpu", "two", 2**34, count=2), workers=2)

    def meet():
        """Wait for the other worker, so that neither answers twice."""
        (tmp_path / f"{os.getpid()}.here").touch()
        while len(list(tmp_path.glob("*.here"))) < 2:
            time.sleep(0.01)
        return own_device("cpu").id, os.environ["CUDA_VISIBLE_DEVICES"]

    met = machine.run([meet, meet], lambda job: Task("operator:call", (job,)))
    assert {answer for _, answer in met} == {(0, "5"), (1, "7")}

    study = load_study(STORED / "grid.toml").adjusted(replicates=5)
    with machine:
        run_study(Preflight(study, machine), ResultsFolder(tmp_path / "two"), True, True)
    Here().run_study(study, tmp_path / "one")
    assert_same_results(tmp_path / "one", tmp_path / "two")


def test_the_program_cache_keeps_the_newest_that_fit(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(caches.platformdirs, "user_cache_path", lambda name: tmp_path)
    monkeypatch.setattr(caches, "MAX_BYTES", 25)
    monkeypatch.setattr(caches, "usual_folder", caches.usual_folder.__wrapped__)
    (folder := tmp_path / "programs").mkdir()
    for days, size in {1: 10, 2: 10, 3: 10, 40: 0}.items():
        (folder / str(days)).write_bytes(b"x" * size)
        os.utime(folder / str(days), (time.time() - days * 86_400,) * 2)
    caches.use_program_cache()
    assert sorted(path.name for path in folder.iterdir()) == ["1", "2", "checked"]
    assert os.environ["JAX_COMPILATION_CACHE_DIR"] == str(folder)


@pytest.mark.newest
def test_a_damaged_entry_of_the_program_cache_is_replaced(tmp_path):
    script = """
import warnings
from mtevo_jax.kernel.caches import use_program_cache
use_program_cache()
import jax, numpy
for size in range(1, 5):
    jax.jit(jax.lax.neg)(numpy.ones(size, "f"))
warnings.warn("Any other warning is shown.")
"""
    settings = {
        "JAX_COMPILATION_CACHE_DIR": str(tmp_path),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }

    def compile_them():
        command, environment = [sys.executable, "-c", script], os.environ | settings
        return subprocess.run(command, env=environment, capture_output=True, check=True).stderr

    compile_them()
    whole, *damaged = sorted(tmp_path.glob("jit_neg-*"))
    written = whole.stat().st_mtime_ns
    for path, end in zip(damaged, (0, 3, -9), strict=True):
        path.write_bytes(path.read_bytes()[:end])
    said = compile_them()
    assert (b"Any other warning" in said, b"compilation cache" in said) == (True, False)
    assert all(map(caches._unpacks, damaged))
    assert whole.stat().st_mtime_ns == written


@pytest.mark.parametrize(
    "pack", [zlib.compress, partial(pyarrow.compress, codec="zstd", asbytes=True)]
)
def test_a_cut_entry_is_told_from_a_whole_one_in_either_compression(tmp_path, pack):
    content, path, verdicts = pack(bytes(range(256)) * 50), tmp_path / "entry", []
    for end in range(len(content) + 1):
        path.write_bytes(content[:end])
        verdicts.append(caches._unpacks(path))
    assert verdicts == [False] * len(content) + [True]


def test_a_kernels_entry_with_any_bit_flipped_gives_the_right_code(tmp_path):
    path, parts = tmp_path / "entry.zip", {"code": b"machine code", "scratch_bytes": b"64"}
    caches.stored(path, parts.copy)
    content = path.read_bytes()
    for place in range(len(content)):
        path.write_bytes(flipped(content, place))
        assert caches.stored(path, parts.copy) == parts


def test_an_entry_that_cannot_be_stored_leaves_no_draft(tmp_path):
    (tmp_path / "entry.zip").mkdir()
    assert caches.stored(tmp_path / "entry.zip", lambda: {"code": b"1"}) == {"code": b"1"}
    assert [path.name for path in tmp_path.iterdir()] == ["entry.zip"]


def test_workers_share_out_the_cores_and_never_take_more(monkeypatch):
    def threads(machine, count):
        machine.start(count)
        asked = machine.run(range(count), lambda _: Task("os:getenv", ("PJRT_NPROC",)))
        return [int(number) for _, number in asked]

    monkeypatch.setattr("mtevo_jax.runner.workers._cores", lambda: 5)
    with Machine(Device("cpu", "", 2**36)) as machine:
        assert [threads(machine, count) for count in (1, 2)] == [[5], [2, 2]]
    with Machine(Device("cpu", "", 2**36), workers=2) as machine:
        assert threads(machine, 1) == [1]
