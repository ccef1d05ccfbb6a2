import os
import subprocess
import sys
import time
from concurrent.futures import BrokenExecutor

import pytest

from mtevo_jax.study.workers import Workers


def test_results_and_progress_reach_the_parent():
    def job(number):
        return lambda report: (report(float(number)), os.environ["COLOUR"] * number)[1]

    costs = []
    with Workers(2, {"COLOUR": "x"}) as pool:
        results = list(pool.results(map(job, range(9)), costs.append))
    assert sorted(results) == ["x" * number for number in range(9)]
    assert sorted(costs) == list(range(9))


def test_a_worker_that_dies_is_an_error_and_not_a_hang():
    with pytest.raises(BrokenExecutor), Workers(1, {}) as pool:
        list(pool.results([lambda report: os._exit(3)], print))


def test_workers_do_not_outlive_a_parent_that_is_killed():
    script = """
import time
from mtevo_jax.study.workers import Workers
with Workers(1, {}) as pool:
    job = lambda report: (print("working", flush=True), time.sleep(100))
    list(pool.results([job], print))
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as parent:
        assert parent.stdout.readline() == b"working\n"
        killed = time.monotonic()
        parent.kill()
        parent.stdout.read()  # ends when the last process that shares the pipe has gone
    assert time.monotonic() - killed < 60
