import os
import subprocess
import sys
import zipfile

import pytest
from hatchling.builders.wheel import WheelBuilder

from tests.support.samples import ROOT

pytestmark = pytest.mark.slow


def test_a_preset_runs_from_the_wheel_in_an_empty_folder(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    site, empty = tmp_path / "site", tmp_path / "empty"
    zipfile.ZipFile(wheel).extractall(site)
    empty.mkdir()

    def python(*arguments):
        environment = os.environ | {"PYTHONPATH": str(site)}
        command = [sys.executable, *arguments]
        return subprocess.check_output(command, cwd=empty, env=environment, text=True)

    assert python("-c", "import mtevo_jax; print(mtevo_jax.__file__)").startswith(str(site))
    assert "setting-50" in python(
        "-c", "from mtevo_jax.api.loading import *; print(load_study('screening'))"
    )
    small = ["--only", "joint", "--replicates", "1", "--generations", "1"]
    assert "joint" in python("-m", "mtevo_jax", "run", "curriculum", *small)
    assert (empty / "results/curriculum/report.html").exists()


def test_every_module_and_public_name_imports_without_the_extras():
    program = """
import importlib, pkgutil, sys
sys.modules.update(dict.fromkeys(["evosax", "gymnax", "distributed", "dask", "flax", "optax"]))
sys.modules.update(dict.fromkeys(["mujoco", "gymnasium"]))
import mtevo_jax
from mtevo_jax import *
for module in pkgutil.walk_packages(mtevo_jax.__path__, "mtevo_jax."):
    importlib.import_module(module.name)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
