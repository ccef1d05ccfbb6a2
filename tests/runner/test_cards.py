"""What a card changes in a study, run here on the CPU: its batches, its workers, and the choice."""

import re

import pytest

from mtevo_jax.api.loading import load_study
from mtevo_jax.results.folder import ResultsFolder
from mtevo_jax.runner import choice, machine, training, turns
from mtevo_jax.runner.batches import Runs, make_batches
from mtevo_jax.runner.devices import Device
from mtevo_jax.runner.forecast import forecast
from mtevo_jax.runner.machine import Machine
from tests.support.studies import Here, assert_same_results, stopping_after

CARD = Device("gpu", "gpu: a card", 80 * 2**30)


def on_a_card(*arguments):
    backend = Here(*arguments)
    backend.device = CARD
    return backend


def batches_of(study, device):
    return make_batches([Runs(c, range(study.replicates)) for c in study.conditions], device)


def test_foragers_of_different_populations_share_a_batch_unless_they_fill_the_card():
    screening = load_study("screening")
    (batch,) = batches_of(screening, CARD)
    assert [{c.algorithm.neat.population for c in part.conditions} for part in batch.parts] == [
        {100},
        {60},
        {20},
    ]
    assert len(batch.runs) == 1000
    assert {len(one.parts) for one in batches_of(screening.adjusted(replicates=200), CARD)} == {1}


@pytest.mark.slow
def test_a_joint_batch_gives_the_rows_of_separate_ones_and_resumes_anywhere(tmp_path, monkeypatch):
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
    Here().run(study, tmp_path / "apart")
    monkeypatch.setattr(turns, "TURN_SECONDS", 0)
    monkeypatch.setattr(training, "CHUNK_SECONDS", 0)
    monkeypatch.setattr("mtevo_jax.runner.schedule.WORK_TO_SAVING", 0)
    for name, last_site in {"card": on_a_card(), "cpu": Here()}.items():
        with pytest.raises(KeyboardInterrupt):
            (backend := on_a_card(stopping_after(4))).run(study, tmp_path / name)
        assert [len(turn.batch.parts) for turn in backend.turns] == [2] * 5
        turns._at_hand.clear()
        last_site.run(study, tmp_path / name)
        assert (last_site.counts["resumed"], last_site.said) == (4, [])
        assert_same_results(tmp_path / name, tmp_path / "apart")


def test_a_card_gets_more_workers_only_where_the_host_would_keep_it_waiting(tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "_cores", lambda: 16)
    sweep = load_study("single-tasks").adjusted(replicates=50_000)
    workers = [
        forecast(sweep.adjusted(generations=count), ResultsFolder(tmp_path), Machine(CARD)).workers
        for count in (10, 100_000)
    ]
    assert workers == [3, 1]


@pytest.fixture
def with_a_card(monkeypatch):
    find, asked = Machine.find, []

    def found(wanted, workers=None):
        asked.append(wanted)
        return find(wanted, workers) if wanted == "cpu" else Machine(CARD, workers)

    monkeypatch.setattr(choice, "may_be_a_gpu", lambda wanted: True)
    monkeypatch.setattr(Machine, "find", found)
    return asked


@pytest.mark.parametrize(
    ("options", "said", "device"),
    [
        ("screening", "Using the GPU: about .*, against .* on the CPU", "gpu"),
        (
            "screening --only setting-09 --replicates 4 --generations 1",
            "Using the CPU: about",
            "cpu",
        ),
        ("curriculum --replicates 500", "Using the GPU", "gpu"),
        (
            "curriculum --only joint --replicates 1 --generations 9",
            "less than a GPU takes to start",
            "cpu",
        ),
        ("curriculum --device cpu", "^$", "cpu"),
    ],
)
def test_auto_takes_the_faster_device_and_says_why(mtevo, with_a_card, options, said, device):
    done = mtevo("run", *options.split(), "--dry-run")
    assert re.search(said, done.stderr)
    assert f"({device}: " in done.stdout
    assert ("auto" in with_a_card) == ("Using" in said)  # a card is looked for only if it could win
