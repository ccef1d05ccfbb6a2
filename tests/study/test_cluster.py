"""A real Dask scheduler and its workers, each a process, on the loopback address."""

import os
import subprocess
import sys
import time

import psutil
import pytest
from distributed import Client, LocalCluster

import mtevo_jax
from mtevo_jax.presets.catalogue import load_study
from mtevo_jax.study import cluster
from tests.support.studies import STORED, Here, assert_same_results

pytestmark = pytest.mark.xdist_group("tiny studies")

HOME = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    """Its workers start in an empty folder, from which they can reach no study file."""
    with LocalCluster(n_workers=0, **HOME) as scheduler, Client(scheduler) as client:
        command = [sys.executable, "-m", "distributed.cli.dask_worker", scheduler.scheduler_address]
        command += ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"]
        command += ["--nthreads", "1", "--no-nanny"]
        home = tmp_path_factory.mktemp("workers")
        workers = [subprocess.Popen(command, cwd=home, stderr=subprocess.DEVNULL) for _ in "ab"]
        client.wait_for_workers(2, timeout=120)
        yield client
        for worker in workers:
            worker.kill()
            worker.wait()


def test_nothing_listens_beyond_this_machine(client):
    processes = [psutil.Process(), *map(psutil.Process, client.run(os.getpid).values())]
    listening = [c for p in processes for c in p.net_connections() if c.status == "LISTEN"]
    assert {connection.laddr.ip for connection in listening} == {"127.0.0.1"}


def test_a_worker_killed_in_mid_study_changes_no_row(client, tmp_path):
    command = [sys.executable, "-m", "mtevo_jax", "run", STORED / "grid.toml", "--no-report"]
    command += ["--replicates", "12", "--generations", "5000", "--out", tmp_path / "cluster"]
    pids = client.run(os.getpid)
    with subprocess.Popen([*command, "--scheduler", client.scheduler.address]) as run:
        while run.poll() is None and not (tmp_path / "cluster/runs.csv").exists():
            time.sleep(0.02)
        while not (busy := [worker for worker, tasks in client.processing().items() if tasks]):
            assert run.poll() is None
        psutil.Process(pids[busy[0]]).kill()
    assert run.returncode == 0
    assert len(client.nthreads()) == 1
    study = load_study(STORED / "grid.toml").adjusted(replicates=12, generations=5000)
    Here().run(study, tmp_path / "local")
    assert_same_results(tmp_path / "cluster", tmp_path / "local")


def test_a_client_is_handed_to_the_python_api(client, tmp_path):
    results = mtevo_jax.run_study(STORED / "grid.toml", tmp_path, client=client, report=False)
    assert_same_results(tmp_path, STORED / "format-1/grid-jax-0.10.2")
    assert (len(results.runs), len(results.history("two stages"))) == (2, 2 * 26)


def test_workers_of_another_version_are_refused(client, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "__version__", "99")
    with pytest.raises(mtevo_jax.InputError, match="Install the same version"):
        mtevo_jax.run_study(STORED / "grid.toml", tmp_path / "out", client=client)
    assert not (tmp_path / "out").exists()


def test_an_address_that_is_none_is_refused(mtevo):
    done = mtevo("run", "curriculum", "--scheduler", "nonsense://127.0.0.1:1")
    assert (done.returncode, "no Dask scheduler answers" in done.stderr) == (2, True)
