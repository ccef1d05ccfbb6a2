"""Studies that Python code builds, and starts from its own processes."""

import subprocess
import sys

import numpy as np
import pytest

from mtevo_jax.api.loading import load_study

IN_A_POOL = """
import multiprocessing

def trial(out):
    import mtevo_jax as mt
    study = {"world": "maze", "replicates": 1, "generations": 0, "ga": {"population": 2}}
    return len(mt.run_study(study, out, workers=1, report=False).runs)

if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(pool.map(trial, ["out"]))
"""


@pytest.mark.parametrize(
    "values", [np.array([10, 20]), range(10, 30, 10), (10, 20), [np.int64(10), np.int32(20)]]
)
def test_any_sequence_of_numbers_can_be_swept(values):
    keys = {"stages": ["both"], "replicates": np.int64(2), "sweep": {"ga.population": values}}
    conditions = load_study(keys).conditions
    assert [condition.evolver.population for condition in conditions] == [10, 20]


@pytest.mark.slow
def test_a_study_runs_in_a_worker_of_a_pool(tmp_path):
    (tmp_path / "tune.py").write_text(IN_A_POOL)
    said = subprocess.check_output([sys.executable, "tune.py"], cwd=tmp_path, text=True)
    assert said.splitlines()[-1] == "[1]"
