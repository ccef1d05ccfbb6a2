"""Memory and cores, from mock cgroup files on a host with 64 GiB and 16 cores."""

from types import SimpleNamespace

import pytest

from mtevo_jax.api.loading import load_study
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.runner import devices
from mtevo_jax.runner.devices import WORKER_BYTES
from mtevo_jax.runner.preflight import Preflight
from mtevo_jax.runner.workers import Machine
from tests.support.studies import Here, batches_of

GIB = 2**30
JOB = "system.slice/slurmstepd.scope/job_7"
OLD_JOB = "slurm/uid_1000/job_7"
NO_LIMIT = 9223372036854771712  # what version 1 shows


@pytest.fixture
def host(tmp_path, monkeypatch):
    def build(memberships, files):
        if memberships is not None:
            (tmp_path / "memberships").write_text(memberships + "\n")
        for name, value in files.items():
            (path := tmp_path / "cgroups" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"{value}\n")

    monkeypatch.setattr(devices, "MEMBERSHIPS", tmp_path / "memberships")
    monkeypatch.setattr(devices, "CGROUPS", tmp_path / "cgroups")
    monkeypatch.setattr(devices.psutil, "virtual_memory", lambda: SimpleNamespace(total=64 * GIB))
    monkeypatch.setattr(devices.loky, "cpu_count", lambda: 16)
    monkeypatch.setattr("mtevo_jax.runner.workers._cores", devices.usable_cores)
    return build


LAYOUTS = {
    "Slurm, version 2": (
        f"0::/{JOB}/step_0/user/task_0",
        {
            f"{JOB}/step_0/user/task_0/memory.max": "max",
            f"{JOB}/step_0/memory.max": 8 * GIB,
            f"{JOB}/memory.max": 4 * GIB,
            f"{JOB}/step_0/cpu.max": "max 100000",
            "system.slice/other.scope/memory.max": GIB,
        },
        (4, 16),
    ),
    "Slurm, version 1": (
        f"9:name=systemd:/\n5:cpu,cpuacct:/{OLD_JOB}/step_0\n4:memory:/{OLD_JOB}/step_0\n0::/",
        {
            "memory/memory.limit_in_bytes": NO_LIMIT,
            f"memory/{OLD_JOB}/memory.limit_in_bytes": 2 * GIB,
            f"cpu/{OLD_JOB}/cpu.cfs_quota_us": 300_000,
            f"cpu/{OLD_JOB}/cpu.cfs_period_us": 100_000,
            f"cpu/{OLD_JOB}/step_0/cpu.cfs_quota_us": -1,
            f"cpu/{OLD_JOB}/step_0/cpu.cfs_period_us": 100_000,
        },
        (2, 3),
    ),
    "systemd": (
        "0::/user.slice/a:b.scope",
        {"user.slice/a:b.scope/memory.high": 3 * GIB, "user.slice/cpu.max": "150000 100000"},
        (3, 2),
    ),
    "container, version 2": ("0::/", {"memory.max": GIB, "cpu.max": "50000 100000"}, (1, 1)),
    "container, version 1": (
        "4:memory:/docker/0a1b",
        {"memory/memory.limit_in_bytes": 5 * GIB},
        (5, 16),
    ),
    "more than the host": ("0::/", {"memory.max": 99 * GIB, "cpu.max": "9900 100"}, (64, 16)),
    "not Linux": (None, {}, (64, 16)),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_least_limit_on_the_way_to_the_processs_group_holds(host, layout):
    *mock, (memory, cores) = LAYOUTS[layout]
    host(*mock)
    assert (devices.usable_memory(), devices.usable_cores()) == (memory * GIB, cores)


@pytest.mark.parametrize(
    ("files", "workers"),
    [({"memory.max": GIB}, 1), ({"memory.max": 4 * GIB}, 6), ({"cpu.max": "300 100"}, 3), ({}, 16)],
)
def test_workers_are_as_many_as_the_group_allows(host, files, workers):
    host(f"0::/{JOB}/step_0", {f"{JOB}/{name}": value for name, value in files.items()})
    assert Machine.find("cpu").workers() == workers


def test_a_batch_fits_in_the_groups_memory_and_a_larger_run_is_refused(host):
    host(f"0::/{JOB}", {f"{JOB}/memory.max": GIB})
    device = Machine.find("cpu").device
    foragers = load_study("screening").adjusted(
        generations=2000, only=["setting-01"], replicates=256
    )
    batch, *others = batches_of(foragers, device)
    assert (batch.width > 1, len(others) > 0, WORKER_BYTES + batch.bytes <= GIB) == (True,) * 3
    large = load_study({"stages": "both", "ga": {"population": 10_000}, "network": {"hidden": 200}})
    with pytest.raises(InputError, match=r"has 1\.0 GB"):
        Preflight(large, Here(device=device)).shapes(large.conditions)
