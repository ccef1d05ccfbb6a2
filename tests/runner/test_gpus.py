"""Finding and sharing a GPU, with stand-ins for JAX's devices and NVIDIA's tool."""

import subprocess
from types import SimpleNamespace
from unittest import mock

import jax
import pytest

import mtevo_jax as mt
from mtevo_jax.api.loading import load_study
from mtevo_jax.kernel import fusing
from mtevo_jax.results.folder import ResultsFolder
from mtevo_jax.runner import devices, workers
from mtevo_jax.runner.devices import Device, DeviceRefused
from mtevo_jax.runner.preflight import Preflight
from mtevo_jax.runner.running import run_study
from tests.support.studies import STORED, TRAIN, Here

GIB = 2**30


@pytest.fixture
def gpu(monkeypatch):
    """An 80 GB GPU on which kernels work, and of which other processes hold all but 20 GB."""
    found = SimpleNamespace(device_kind="Test", memory_stats=lambda: {"bytes_limit": 60 * GIB})
    monkeypatch.setattr(jax, "local_devices", lambda backend: [found])
    monkeypatch.setattr(devices, "may_be_a_gpu", lambda wanted: True)
    monkeypatch.setattr(fusing, "launch_fault", lambda *_: None)
    monkeypatch.setattr(subprocess, "check_output", lambda *_, **__: b"20480\n")


def test_batches_are_planned_for_the_memory_that_is_free(gpu, monkeypatch):
    assert devices.find_device("gpu").memory == 20 * GIB
    monkeypatch.setattr(subprocess, "check_output", mock.Mock(side_effect=FileNotFoundError))
    assert devices.find_device("gpu").memory == 60 * GIB


def test_no_part_of_a_study_runs_on_a_gpu_whose_kernels_fail(gpu, monkeypatch):
    monkeypatch.setattr(fusing, "launch_fault", lambda *_: "a test gave wrong results")
    assert devices.find_device("auto").platform == "cpu"
    with pytest.raises(mt.InputError, match="kernels do not work on this GPU: a test gave wrong"):
        devices.find_device("gpu")
    with pytest.raises(mt.WorkError, match="kernels do not work"):
        devices.own_device("gpu")


def test_the_command_keeps_itself_off_the_gpu_before_it_runs_a_users_file(gpu, mtevo, tmp_path):
    (tmp_path / "w.py").write_text("import jax\nraise ValueError(jax.config.update.call_args)")
    (tmp_path / "s.toml").write_text("world = 'w.py:World'")
    with mock.patch.object(jax.config, "update"):
        assert "call('jax_platforms', 'cpu')" in mtevo("run", "s.toml").stderr


def test_a_gpu_that_takes_one_process_gets_one_worker(gpu, monkeypatch, tmp_path):
    class Exclusive(workers.Machine):
        def start(self, count):
            tried.append(count)

        def submit(self, worker, task, platform, settings):
            if task.function == TRAIN:
                devices.own_device("gpu")
            return Here().submit(worker, task, platform, settings)

    def local_devices(backend):
        if backend == "gpu" and tried[-1] > allowed:
            raise RuntimeError("CUDA_ERROR_DEVICE_UNAVAILABLE")
        return jax.devices("cpu")

    def run(name):
        backend = Exclusive(Device("gpu", "", 60 * GIB))
        backend.max_batch = 1
        study = load_study(STORED / "grid.toml").adjusted(replicates=3)
        return run_study(Preflight(study, backend), ResultsFolder(tmp_path / name), True, True)

    monkeypatch.setattr(workers, "_cores", lambda: 16)
    monkeypatch.setattr(jax, "local_devices", local_devices)
    tried, allowed = [], 1
    assert (len(run("one")), tried[-3:]) == (3, [3, 0, 1])
    allowed = 0
    with pytest.raises(DeviceRefused, match="cannot use the GPU"):
        run("none")
