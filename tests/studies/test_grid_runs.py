"""The GA and the grid together, in one process."""

import dataclasses
import json

import chex
import jax
import numpy as np
import pandas as pd
import pytest

from mtevo_jax.api.loading import load_study
from mtevo_jax.core.draws import named_key
from mtevo_jax.engine.evolving import Stage, evolve
from mtevo_jax.runner.plan import RunPlan
from mtevo_jax.worlds.grid.network import Network
from mtevo_jax.worlds.grid.report.data import hidden_in_champions
from mtevo_jax.worlds.grid.scenario import Scenario
from tests.support import oracle
from tests.support.checks import assert_same
from tests.support.samples import read
from tests.support.studies import Here, assert_same_results, condition_of, train

KEY = named_key(0, "grid runs")


def condition(**settings):
    return condition_of(**{"stages": ["both"], "generations": 30} | settings)


def evolved(plan, stages=None):
    return jax.device_get(jax.jit(evolve)(KEY, plan.evolvers[0], stages or plan.stages))


@pytest.fixture(scope="module")
def usual():
    return evolved(RunPlan.of(condition(), 0, 0))


@pytest.mark.slow
@pytest.mark.newest
def test_evolution_is_the_same_under_plain_vmap(usual):
    plan = RunPlan.of(condition(), 0, 0)
    plain = dataclasses.replace(plan.stages[0].problem, fused=False)
    assert_same(evolved(plan, [Stage(plain, 30)]), usual)
    assert usual[0].history.best.fitness[-1] > 1.5 * usual[0].history.best.fitness[0]


@pytest.mark.slow
def test_evolution_is_the_same_in_64_bit_mode(usual):
    with jax.enable_x64(True):
        assert_same(evolved(RunPlan.of(condition(), 0, 0)), usual)


def test_rates_and_scenarios_are_data_and_each_takes_effect():
    changes = [
        {},
        {"ga": {"mutation_rate": 1}},
        {"ga": {"crossover_rate": 0.5}},
        {"network": {"link_density": 0.3}},
        {"arena": {"danger_share": 0.2}},
        {"arena": {"hill_width": 20}},
        {"arena": {"scenario": "fixed"}},
        {"task_weights": {"climb": 2}},
    ]
    chex.clear_trace_counter()
    run = jax.jit(chex.assert_max_traces(evolve, n=1))
    plans = [RunPlan.of(condition(**change), 0, 0) for change in changes]
    means = {float(run(KEY, plan.evolvers[0], plan.stages)[0].history.mean[-1]) for plan in plans}
    assert len(means) == len(changes)


@pytest.mark.slow
def test_a_replicate_is_the_same_alone_in_a_batch_and_through_evolve():
    odd = condition(
        stages=[{"task": "climb", "generations": 4}, "both"],
        ga={"population": 25, "mutation_per": "child", "mutation_rate": 0.5},
        network={"hidden": 3, "updates_per_step": 2},
        task_weights={"climb": 0.7, "avoid": 0.3},
    )
    (alone,), batch = (
        train([(odd, 3)], 1, 7),
        train([(odd, n) for n in (1, 3, 4)], 4, 7),
    )
    assert alone.outcome == batch[1].outcome != batch[0].outcome
    assert_same(alone.history, batch[1].history)
    assert len(batch) == 3

    plan = RunPlan.of(odd, 7, 3)
    results = jax.jit(evolve)(named_key(7, "test", 3), plan.evolvers[0], plan.stages)
    np.testing.assert_array_equal(
        alone.history["mean"], np.concatenate([result.history.mean for result in results])
    )
    assert np.float32(alone.outcome.scores["train"]) == results[-1].champion.scores.fitness
    champion = Network.model_validate_json(alone.outcome.networks["champion"])
    assert (champion.hidden, champion.updates_per_step, champion.task_weights.climb) == (3, 2, 0.7)


@pytest.mark.slow
def test_many_short_runs_go_in_batches_and_give_the_files_of_runs_alone(tmp_path):
    sweep = {"arena.danger_share": [0.2, 0.4], "crossover_rate": [0.1, 0.9]}
    small = {"network": {"hidden": 2}, "ga": {"population": 9}, "generations": 2}
    study = load_study({"replicates": 17, "stages": ["avoid"], "sweep": sweep} | small)
    backend = Here().run_study(study, tmp_path / "batched")
    assert [
        job.batch.width for job in backend.jobs if not job.concluded and not job.checkpoint
    ] == [34, 34]
    Here(batch_size=1).run_study(study, tmp_path / "alone")
    assert_same_results(tmp_path / "batched", tmp_path / "alone")
    for row in pd.read_csv(tmp_path / "batched/runs.csv")[::11].itertuples():
        network, scenario = (
            read(tmp_path / "batched" / file) for file in (row.champion, row.validation_3_scenario)
        )
        assert row.validation_3 == pytest.approx(
            oracle.evaluate(network, scenario, "both")["quality"], abs=1e-6
        )
        assert Scenario.model_validate(scenario).episodes == 15


@pytest.mark.slow
def test_juxtaposed_networks_evolve_apart_each_with_its_own_senses():
    juxtaposed = load_study("juxtaposed").adjusted(generations=20).conditions[0]
    (run,) = train([(juxtaposed, 0)], 1, 0)
    networks, scenarios = (
        {column: json.loads(text) for column, text in files.items()}
        for files in (run.outcome.networks, run.outcome.scenarios)
    )
    for stage, (task, senses) in enumerate([("climb", range(9)), ("avoid", range(9, 17))]):
        network = networks[f"stage_{stage}_champion"]
        weights = np.array(network["weights"])
        assert weights.shape == (9, 26)
        assert set(np.flatnonzero(weights[:, :17].any(axis=0))) <= set(senses)
        quality = oracle.evaluate(network, scenarios[f"stage_{stage}_scenario"], task)["quality"]
        assert run.history["best"][21 * stage + 20] == pytest.approx(quality, abs=1e-6)

    joined = oracle.evaluate(networks["champion"], scenarios["train_scenario"], "both")
    assert run.outcome.scores["train"] == pytest.approx(joined["quality"], abs=1e-6)
    assert len(networks["champion"]["thresholds"]) == hidden_in_champions(juxtaposed) + 4 == 22
