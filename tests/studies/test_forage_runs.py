"""NEAT and foraging together, in one process."""

import json
from functools import partial

import numpy as np
import pytest

from mtevo_jax.api.loading import load_study
from mtevo_jax.evolvers.neat import algorithm
from mtevo_jax.runner.devices import Device
from tests.support.checks import assert_same
from tests.support.studies import batches_of, condition_of, train


def forager(**keys):
    return condition_of(world="foraging", **keys)


@pytest.mark.slow
def test_a_run_is_the_same_alone_in_arrays_that_must_grow_and_in_a_mixed_batch(monkeypatch):
    settings = {"robots": 3, "generations": 8, "arena": {"steps": 300, "reach": 0.4}}
    grows = settings | {
        "name": "grows",
        "neat": {"population": 14, "add_node_rate": 1, "copy_best": False},
    }
    other = forager(
        **settings | {"name": "other", "neat": {"population": 14, "mutation_rate": 0.9}}
    )
    with monkeypatch.context() as patch:
        patch.setattr(algorithm, "build_neat", partial(algorithm.build_neat, spare_nodes=4))
        (alone,) = train([(forager(**grows), 2)], 1, 5)
    batch = train([(other, 0), (forager(**grows), 2), (other, 1)], 4, 5)

    assert [(run.condition, run.replicate) for run in batch] == [
        ("other", 0),
        ("grows", 2),
        ("other", 1),
    ]
    assert alone.outcome == batch[1].outcome
    assert_same(alone.history, batch[1].history)
    assert alone.history["hidden_nodes"][-1] == pytest.approx(8)
    assert alone.history["best"].max() > 0
    assert not alone.history["dropped"].any()
    assert json.loads(alone.outcome.networks["champion"])["arena"] == settings["arena"]


@pytest.mark.slow
def test_fresh_trials_of_the_easier_task_are_learnt():
    condition = forager(
        name="fresh", stages="pick-up", generations=25, arena={"steps": 400},
        evaluation={"mode": "fresh", "trials": 4},
    )  # fmt: skip
    (run,) = train([(condition, 0)], 1, 0)
    assert (run.history["best"] * 4 % 1 == 0).all()
    assert run.history["mean"][-5:].mean() > 3 * run.history["mean"][0]
    assert run.outcome.scores["retest"] == pytest.approx(run.outcome.scores["best"], rel=0.8)


def test_the_fifty_settings_need_three_compilations():
    study = load_study("screening")
    runs = [(condition, n) for condition in study.conditions for n in range(study.replicates)]
    batches = batches_of(study, Device("cpu", "", 2**34))
    assert sorted((c.name, n) for batch in batches for c, n in batch.runs) == [
        (c.name, n) for c, n in runs
    ]
    assert len({batch.programs for batch in batches}) == 3
    assert all(len({c.evolver.neat.population for c, _ in batch.runs}) == 1 for batch in batches)
    assert (len(runs), study.generations) == (1000, 200)


def test_the_design_is_balanced_and_the_defaults_are_its_ninth_setting():
    study = load_study("screening")
    assert study.conditions[8].evolver.neat == study.defaults["neat"]
    for name in type(study.defaults["neat"]).model_fields:
        levels = np.array([getattr(c.evolver.neat, name) for c in study.conditions], float)
        assert levels.mean() == pytest.approx((levels.min() + levels.max()) / 2), name
