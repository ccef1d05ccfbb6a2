"""A real Dask scheduler and its workers, each a process, on the loopback address."""

import logging
import os
import subprocess
import sys
import time
from contextlib import contextmanager

import psutil
import pytest
from distributed import Client, LocalCluster, get_worker
from distributed.system_monitor import SystemMonitor

import mtevo_jax
from mtevo_jax.api.loading import load_study
from mtevo_jax.results.folder import ResultsFolder
from mtevo_jax.runner import cluster
from mtevo_jax.runner.devices import WorkError
from mtevo_jax.runner.preflight import Preflight
from mtevo_jax.runner.running import run_study
from mtevo_jax.runner.workers import Task
from tests.support.studies import STORED, Here, assert_same_results

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("tiny studies")]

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
    Here().run_study(study, tmp_path / "local")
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


@contextmanager
def in_this_process(memory_limit, threads=1, workers=1):
    """A client of workers that are threads, and so start at once."""
    with (
        LocalCluster(
            n_workers=workers,
            threads_per_worker=threads,
            processes=False,
            protocol="tcp://",
            memory_limit=memory_limit,
            worker_dashboard_address="127.0.0.1:0",
            silence_logs=logging.ERROR,
            **HOME,
        ) as scheduler,
        Client(scheduler, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def memory_in_use(monkeypatch):
    """What a worker of `in_this_process` finds that it uses, in a list that a test can change."""
    used = [0]
    monkeypatch.setattr(SystemMonitor, "get_process_memory", lambda self: used[0])
    monkeypatch.setattr(cluster, "RECOUNT_SECONDS", 0)
    monkeypatch.setattr(cluster, "MAX_PAUSE_SECONDS", 0.2)
    return used


def test_a_workers_memory_limit_sizes_its_work(memory_in_use, tmp_path):
    with in_this_process("2 GiB", threads=4) as client:
        backend = cluster.Cluster(client, "cpu", print)
        assert backend.device.memory == int(0.8 * 2**31)
        assert (backend.workers(2**20), backend.workers(2**29), backend.workers(2**31)) == (4, 2, 1)
        study = {"stages": "both", "ga": {"population": 20_000}}
        study["network"] = {"kind": "dense", "layers": [200]}
        with pytest.raises(mtevo_jax.InputError, match=r"has 1\.6 GB"):
            mtevo_jax.run_study(study, tmp_path, client=client)


def test_a_paused_cluster_ends_the_wait_with_the_remedy(memory_in_use, tmp_path):
    remedy = "paused 1 of its 1 worker near a memory limit of 2.00 GB.*higher --memory-limit"
    with in_this_process("2 GiB") as client:
        backend = cluster.Cluster(client, "cpu", print)
        memory_in_use[0] = 0.9 * 2**31
        while {one["status"] for one in client.scheduler_info()["workers"].values()} != {"paused"}:
            time.sleep(0.02)
        with pytest.raises(WorkError, match=remedy):
            study = load_study(STORED / "grid.toml")
            run_study(Preflight(study, backend), ResultsFolder(tmp_path), True, True)
        with pytest.raises(WorkError, match=remedy):
            cluster.Cluster(client, "cpu", print)


def test_a_job_that_is_stranded_on_a_paused_worker_ends_the_wait_too(memory_in_use):
    def pause_with_a_job_waiting():
        worker = get_worker()
        while not worker.state.ready:
            time.sleep(0.02)
        worker.monitor.get_process_memory = lambda: 0.9 * 2**31
        while worker.status.name != "paused":
            time.sleep(0.02)

    with in_this_process("2 GiB", workers=2) as client:
        backend, first = cluster.Cluster(client, "cpu", print), min(client.nthreads())
        pausing = client.submit(pause_with_a_job_waiting, workers=first, priority=1)
        while not any(client.processing().values()):
            time.sleep(0.02)
        stranded = client.submit(int, workers=first)
        pausing.result(60)
        with pytest.raises(WorkError, match="paused 1 of its 2 workers"):
            for _ in range(3000):
                backend.workers()
                time.sleep(0.02)
        assert not stranded.done()


def test_a_cluster_that_loses_its_last_worker_says_so_once(memory_in_use):
    said = []
    with in_this_process(None) as client:
        backend = cluster.Cluster(client, "cpu", said.append)
        client.cluster.scale(0)
        while client.nthreads():
            time.sleep(0.02)
        assert (backend.workers(), backend.workers()) == (1, 1)
    assert said == ["Waiting for a worker to join the cluster."]


@pytest.mark.parametrize("next_step", ["wait", "submit", "count"])
def test_a_client_that_is_closed_in_mid_study_ends_it_with_a_sentence(memory_in_use, next_step):
    with in_this_process(None) as client:
        backend = cluster.Cluster(client, "cpu", print)
        with (
            pytest.raises(WorkError, match=r"connection .* was lost"),
            backend,
            backend.explained(),
        ):
            job = backend.submit(0, Task("time:sleep", (0.5,)), "cpu", {})
            client.close()
            steps = {
                "wait": lambda: job.result(60),
                "submit": lambda: backend.submit(0, Task("builtins:int", ()), "cpu", {}),
                "count": backend.workers,
            }
            steps[next_step]()
