"""Any evolver in any world."""

import json

import jax
import numpy as np
import pandas as pd
import pytest

import mtevo_jax as mt
from mtevo_jax.api.loading import load_study
from mtevo_jax.engine.stage import count_evaluations
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.runner.inspection import survey
from mtevo_jax.runner.plan import RunPlan
from tests.support.samples import ROOT, read
from tests.support.studies import (
    Here,
    assert_same_results,
    condition_of,
    needs_evosax,
    stopping_after,
)

ES = {"evosax": "Sep_CMA_ES", "population": 16}
EVOLVERS = ["ga", "neat", pytest.param(ES, id="evosax", marks=needs_evosax)]
RASTRIGIN = f"{ROOT}/examples/own_problem.py:Rastrigin"


@pytest.mark.parametrize("evolver", EVOLVERS)
@pytest.mark.parametrize(("world", "task"), [("grid", "both"), ("foraging", "deliver")])
@pytest.mark.slow
def test_a_pair_learns_and_its_champion_scores_again(mtevo, tmp_path, caplog, world, task, evolver):
    keys = {"world": world, "stages": [task], "evolver": evolver}
    keys |= {"generations": 80} if world == "grid" else {}  # of its 10,000
    Here().run_study(load_study(keys | {"replicates": 1}), tmp_path / "out")
    results = mt.load_results(tmp_path / "out")
    (run,), history = results.runs.itertuples(), results.history()
    assert history["mean"].iloc[-5:].mean() > 4 * max(history["mean"][0], 0.02)
    assert (run.train if world == "grid" else run.retest) > 8 * history["mean"][0]
    assert "plain vmap" not in caplog.text

    given = [f"out/{run.train_scenario}", "--task", task] if world == "grid" else []
    scores = json.loads(mtevo("evaluate", f"out/{run.champion}", *given, "--json").stdout)
    if world == "grid":
        assert scores["quality"] == run.train
        assert np.float32(run.train) == history.best.max()
    else:
        assert scores["pucks"] == pytest.approx(run.retest, abs=0.4 * scores["sd"])
    assert mtevo("replay", f"out/{run.champion}", *given, "--out", "r.png").returncode == 0


@pytest.mark.parametrize(
    "keys",
    [
        {"stages": "both", "ga": {"population": 23}, "robots": 3, "arena": {"scenario": "fresh"}},
        {"world": "foraging", "evolver": "ga", "islands": 2},
        {"stages": "both", "evolver": "neat", "islands": 3},
    ],
)
def test_a_conditions_evaluations_and_memory_are_those_of_its_evolver(keys):
    condition = condition_of(generations=0, **keys)
    plan = RunPlan.of(condition, 0, 0)
    assert count_evaluations(plan.evolvers[0], plan.stages[0].problem) == condition.evaluations
    state = jax.eval_shape(plan.evolvers[0].init, mt.key(0))
    real = sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(state))
    (shape,) = survey([condition], 0, 1)
    assert real == shape.state_bytes < shape.bytes


@needs_evosax
@pytest.mark.slow
def test_a_strategy_has_stages_islands_and_a_front_whatever_its_batch_and_its_stops(
    tmp_path, brief_jobs
):
    keys = {
        "world": "foraging",
        "replicates": 3,
        "arena": {"steps": 60, "reach": 0.6},
        "stages": [{"task": "pick-up", "until": 0.25, "generations": 9}, "pick-up"],
        "generations": 4,
        "evolver": ES | {"std_init": 0.5},
        "network": {"kind": "ctrnn", "hidden": 1},
        "robots": 2,
        "front": {"pucks": 0, "thrift": 0},
    }
    study = load_study(keys)
    Here(batch_size=1).run_study(study, tmp_path / "alone")
    with pytest.raises(KeyboardInterrupt):
        Here(stopping_after(3)).run_study(study, tmp_path / "batched")
    assert Here().run_study(study, tmp_path / "batched").counts["resumed"] == 3
    assert_same_results(tmp_path / "alone", tmp_path / "batched")

    runs = pd.read_csv(tmp_path / "alone/runs.csv")
    assert runs.stage_0_generations.min() < 9
    run = runs.loc[runs.hypervolume.idxmax()]
    assert run.hypervolume > 0
    assert read(tmp_path / "alone" / run.front)["members"][0]["genome"]["kind"] == "ctrnn"


@needs_evosax
@pytest.mark.parametrize(
    ("evolver", "cause"),
    [
        ({"evosax": "Sep_CMA"}, "Did you mean 'sep_cma_es'?"),
        (ES | {"sigma": 1.0}, "Sep_CMA_ES has no parameter 'sigma'"),
        (ES | {"std_init": "wide"}, "std_init of Sep_CMA_ES should be a number"),
        ({"evosax": "Open_ES", "population": 15}, "cannot make Open_ES with a population of 15"),
    ],
)
def test_a_bad_strategy_is_refused_before_a_folder_is_made(tmp_path, evolver, cause):
    with pytest.raises(InputError, match=cause):
        Here().run_study(load_study({"evolver": evolver}), tmp_path / "out")
    assert not (tmp_path / "out").exists()


@needs_evosax
@pytest.mark.parametrize("name", ["Sep_CMA_ES", "SimpleGA", "SimulatedAnnealing"])
def test_a_better_migrant_reaches_a_strategys_search(name):
    from evosax import algorithms

    evolver = mt.Evosax(getattr(algorithms, name)(6, jax.numpy.zeros(2)))

    @jax.jit
    def next_genomes(fitness):
        state = evolver.rescore(evolver.init(mt.key(0)), mt.Scores(jax.numpy.arange(6.0)))
        own = evolver.population(state)
        arrived = mt.Population(
            own.genomes.at[0].set(50), mt.Scores(own.scores.fitness.at[0].set(fitness))
        )
        return evolver.ask(mt.key(1), evolver.adopt(state, arrived))[0]

    assert next_genomes(9.0).max() > 40
    assert next_genomes(-9.0).max() < 10


def test_our_ga_breeds_vectors_for_a_bare_problem_and_its_champion_scores_again(mtevo, tmp_path):
    (tmp_path / "s.toml").write_text(
        f"world = 'own'\nreplicates = 1\ntasks.task = '{RASTRIGIN}'\nevolver = 'ga'\n"
        "network.genes = 3\nga.mutation_rate = 0.3"
    )
    Here().run_study(load_study(tmp_path / "s.toml"), tmp_path / "out")
    run = mt.load_results(tmp_path / "out").runs.iloc[0]
    assert run.train > -1.1
    done = mtevo("evaluate", f"out/{run.champion}", "--study", "s.toml", "--json")
    assert json.loads(done.stdout) == {"train": run.train, "train_bowl": run.train_bowl}
