"""The Makefile's check of Python's version, and the check of a GPU in its small form."""

import shutil
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest

from tests.support.samples import ROOT
from tests.support.studies import needs_evosax

# It logs its arguments, and its status for the test of its version is the given one.
PYTHON = '#!/bin/sh\necho "$@" >> calls\n[ "$1" != -c ] || exit {}\n'


def script(path, status):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(PYTHON.format(status))
    path.chmod(0o755)


@pytest.mark.skipif(not shutil.which("make"), reason="there is no make")
@pytest.mark.parametrize(("given", "existing"), [(0, 0), (0, 1), (1, 0)])
def test_an_old_python_is_refused_and_its_environment_is_replaced(given, existing, tmp_path):
    shutil.copy(ROOT / "Makefile", tmp_path)
    (tmp_path / "pyproject.toml").touch()
    script(tmp_path / "python", given)
    script(tmp_path / "env/bin/python", existing)
    command = ["make", "PYTHON=./python", "VENV=env", "env/has-package"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert ("Python 3.11 or later is needed" in done.stderr) == bool(done.returncode) == bool(given)
    assert ("venv --clear" in (tmp_path / "calls").read_text()) == bool(existing)


@pytest.mark.slow
@needs_evosax
def test_the_gpu_check_runs_small_on_a_cpu(tmp_path):
    command = [sys.executable, ROOT / "bench/gpu_check.py", "--device", "cpu"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    page = (tmp_path / "gpu-check.md").read_text()
    for subject in ("The launch", "the hard maze", "The preset", "A sweep of 4 runs", "evosax"):
        assert subject in page
    assert page.count("| yes |") == 9
    assert ("| quadruped | 16 |" in page) == bool(find_spec("mujoco"))


def test_the_gpu_check_notices_a_differing_bit_or_row(monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # importing it sets this
    from bench.gpu_check import compare, differing

    assert differing(np.float32([0.0, 1, np.nan]), np.float32([-0.0, 1, np.nan])) == 1
    rows = pd.DataFrame({"condition": ["a", "b"], "train": ["0.5", "0.25"]})
    assert compare("", rows, rows[:1], set()).has_passed
    assert not compare("", rows.replace("0.25", "0.26"), rows, {"a"}).has_passed
    assert compare("", rows.replace("0.25", "0.26"), rows, {"b"}).has_passed
    assert not compare("", "it was killed", rows, {"a", "b"}).has_passed
