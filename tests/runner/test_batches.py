"""Batches and the choice of device. A GPU's are run here on the CPU."""

import re

import pytest

from mtevo_jax.api.loading import load_study
from mtevo_jax.kernel import grouping
from mtevo_jax.runner import forecast, training
from mtevo_jax.runner.devices import Device
from mtevo_jax.runner.workers import Machine, Task
from tests.support.samples import ROOT
from tests.support.studies import Here, assert_same_results, batches_of, stopping_after

GPU = Device("gpu", "gpu: a GPU", 80 * 2**30)


def test_foragers_of_different_populations_share_a_batch_unless_they_fill_the_gpu():
    screening = load_study("screening")
    (batch,) = batches_of(screening, GPU)
    sizes = [{c.evolver.neat.population for c, _ in runs} for _, runs in batch.parts]
    assert sorted(map(sorted, sizes)) == [[20], [60], [100]]
    assert len(batch.runs) == 1000
    assert {len(b.parts) for b in batches_of(screening.adjusted(replicates=200), GPU)} == {1}


def test_conditions_in_a_users_world_share_a_batch_if_only_their_floats_differ():
    sweep = {"world.distance": [1.0, 2.0], "world.steps": [5, 6]}
    study = load_study({"world": f"{ROOT}/examples/light.py:LightSeeker", "sweep": sweep})
    steps = [{c.world.world.settings["steps"] for c, _ in b.runs} for b in batches_of(study, GPU)]
    assert steps == [{5}, {6}]


@pytest.mark.slow
def test_a_joint_batch_gives_the_rows_of_separate_ones_and_resumes_anywhere(
    tmp_path, request, monkeypatch
):
    sizes = {"three": (7, 3, 0.9), "one": (4, 1, 0.1)}
    study = load_study(
        {
            "world": "foraging", "replicates": 2, "generations": 6,
            "evaluation": {"retest_trials": 5},
            "conditions": [
                {
                    "name": name, "robots": robots,
                    "neat": {"population": size, "add_node_rate": rate},
                    "arena": {"steps": 200, "reach": 0.5 + rate / 3},
                }
                for name, (size, robots, rate) in sizes.items()
            ],
        }
    )  # fmt: skip
    Here().run_study(study, tmp_path / "apart")
    request.getfixturevalue("brief_jobs")
    monkeypatch.setattr(grouping, "has_a_gpu", lambda: True)
    for name, last_site in {"gpu": Here(device=GPU), "cpu": Here()}.items():
        with pytest.raises(KeyboardInterrupt):
            (backend := Here(stopping_after(4), device=GPU)).run_study(study, tmp_path / name)
        assert [len(job.batch.parts) for job in backend.jobs] == [2] * 5
        training._in_progress.clear()
        last_site.run_study(study, tmp_path / name)
        assert (last_site.counts["resumed"], last_site.said) == (4, [])
        assert_same_results(tmp_path / name, tmp_path / "apart")


@pytest.fixture
def timed(monkeypatch):
    """A machine with a GPU, on which each device's batches take the seconds that a test sets."""
    seconds, asked = {}, []

    class Timed(Here):
        def submit(self, worker, task, platform, settings):
            if task.function.endswith("time_batch"):
                task = Task("mtevo_jax.runner.batches:Timing", (1.0, seconds[platform]))
            return super().submit(worker, task, platform, settings)

    def find(wanted, workers=None):
        asked.append(wanted)
        return Timed(device=None if wanted == "cpu" else GPU)

    monkeypatch.setattr("mtevo_jax.api.studies.may_be_a_gpu", lambda wanted: True)
    monkeypatch.setattr(Machine, "find", find)
    return seconds, asked


@pytest.mark.parametrize(
    ("cpu", "gpu", "options", "said", "device"),
    [
        (100, 50, "", r"Using the GPU: about 0:00:5\d, against 0:16:4\d on the CPU", "gpu"),
        (10, 500, "", r"Using the CPU: about 0:01:4\d, against 0:08:2\d on the GPU", "cpu"),
        (1, 0, "", "Using the CPU: .* too little to try a GPU", "cpu"),
        (100, 50, "--device cpu", "^$", "cpu"),
    ],
)
def test_auto_takes_the_faster_device_and_says_why(mtevo, timed, cpu, gpu, options, said, device):
    seconds, asked = timed
    seconds |= {"cpu": cpu, "gpu": gpu}
    done = mtevo("run", "curriculum", "--only", "joint", *options.split(), "--dry-run")
    assert re.search(said, done.stderr)
    assert ("(gpu: " in done.stdout) == (device == "gpu")
    assert ("auto" in asked) == ("against" in said)  # a GPU is looked for only if it could win


def test_a_forecast_scales_a_sample_of_the_conditions_up(mtevo, timed, tmp_path, monkeypatch):
    timed[0]["cpu"] = 60
    (tmp_path / "s.toml").write_text("replicates = 1\nsweep.crossover_rate = [0.1, 0.2, 0.3, 0.4]")
    monkeypatch.setattr(forecast, "MAX_SURVEYED", 2)
    assert "about 0:04:0" in mtevo("run", "s.toml", "--dry-run", "--device", "cpu").stdout
