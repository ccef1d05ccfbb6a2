"""A MuJoCo model, named in a study file."""

import json
import shutil

import jax.numpy as jnp
import numpy as np
import pytest

import mtevo_jax as mt
from mtevo_jax.api.loading import load_study
from mtevo_jax.api.reporting import report_on
from mtevo_jax.results.folder import ResultsFolder
from mtevo_jax.runner.plan import RunPlan
from tests.support.bodies import model_in
from tests.support.exports import exported_actions
from tests.support.studies import Here, assert_same_results, reported_settings, stopping_after

pytest.importorskip("mujoco")
pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("mujoco")]


def study_of(model, **changes):
    table = {"world": "mujoco", "model": str(model), "replicates": 1, "generations": 8}
    table |= {"body": {"steps": 60}, "evaluation": {"validation_trials": 8}}
    return load_study(table | changes)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """The model's file is gone once the study has run."""
    home, folder = tmp_path_factory.mktemp("model"), tmp_path_factory.mktemp("results")
    Here().run_study(study_of(model_in(home)), folder)
    shutil.rmtree(home)
    return mt.load_results(folder)


def test_the_default_network_and_evolver_learn_to_swim(tmp_path):
    Here().run_study(study_of("Swimmer-v5", generations=40, body={}), tmp_path)
    results = mt.load_results(tmp_path)
    assert results.history()["mean"][0] < 30
    assert results.runs.validation[0] > 100


def test_a_champion_needs_nothing_but_its_file_and_keeps_its_scaling(results, mtevo, tmp_path):
    path = results.path / results.runs.champion[0]
    scored = json.loads(mtevo("evaluate", path, "--json").stdout)
    assert scored["fitness"] == results.runs.validation[0]
    assert mtevo("replay", path, "--out", "r.svg").returncode == 0
    assert "m along x" in (tmp_path / "r.svg").read_text()

    data = json.loads(path.read_text())
    for sense in data["senses"]:
        sense["high"] += 10
    (tmp_path / "edited.json").write_text(json.dumps(data))
    assert json.loads(mtevo("evaluate", "edited.json", "--json").stdout) != scored


def test_the_exported_code_takes_raw_senses_and_gives_controls(results, tmp_path):
    network = results.champion("study")
    world = mt.Mujoco(model_in(tmp_path), steps=60)
    trace = mt.world_problem(world).record(mt.key(0), 0, network.genome)
    for actions in exported_actions(network, np.asarray(trace.senses), tmp_path):
        np.testing.assert_allclose(actions, trace.actions, atol=1e-4)


def test_its_report_replays_a_champion_from_the_folder_alone(results):
    assert "Play that trial" in report_on(ResultsFolder(results.path), Here()).read_text()
    settings = reported_settings(results.path)
    assert (settings["body.steps"], settings["body.frame_skip"]) == ("60", "4")


def test_a_killed_run_resumes_to_the_same_rows(results, tmp_path, brief_jobs):
    study = study_of(model_in(tmp_path))
    with pytest.raises(KeyboardInterrupt):
        Here(stopping_after(4)).run_study(study, tmp_path / "out")
    assert Here().run_study(study, tmp_path / "out").jobs[0].position.generation > 0
    assert_same_results(tmp_path / "out", results.path)


def test_a_folder_refuses_runs_of_an_edited_model(results, tmp_path):
    folder = shutil.copytree(results.path, tmp_path / "out")
    with pytest.raises(mt.InputError, match=r"model\.xml is"):
        Here().run_study(study_of(model_in(tmp_path, ('gear="2"', 'gear="3"'))), folder)


@pytest.mark.parametrize(
    "keys",
    [
        {"evolver": "neat", "neat": {"population": 16}},
        {"evolver": "map-elites", "map_elites": {"batch": 16}, "network": {"kind": "ctrnn"}},
        {"evolver": "ga", "ga": {"population": 16, "select": "nsga-ii"}},
    ],
    ids=lambda keys: keys["evolver"],
)
def test_other_evolvers_work(tmp_path, keys):
    Here().run_study(study_of(model_in(tmp_path), generations=2, **keys), tmp_path / "out")
    assert np.isfinite(mt.load_results(tmp_path / "out").runs.validation[0])


def test_settings_add_to_the_default_evolver_and_network(tmp_path):
    conditions = [
        {"name": "fewer", "evolver": {"population": 8}, "network": {"activation": "relu"}},
        {"name": "other", "evolver": {"evosax": "SNES"}, "network": {"layers": [4]}},
    ]
    usual = study_of("hopper-v5").conditions[0].evolver.evolver
    fewer, other = study_of("hopper-v5", conditions=conditions).conditions
    assert (fewer.world.model, fewer.network.layers, other.network.layers) == ("Hopper-v5", [], [4])
    assert dict(fewer.evolver.evolver) == dict(usual) | {"population": 8}
    assert other.evolver.evolver.parameters == {}
    swept = study_of("hopper-v5", sweep={"evolver": {"population": [8, 16]}}).conditions
    assert [condition.evolver.population for condition in swept] == [8, 16]
    with pytest.raises(mt.InputError, match="'ga' takes no settings under 'evolver'"):
        study_of("hopper-v5", evolver="ga", conditions=conditions)
    with pytest.raises(mt.InputError, match="sweep: the evolver 'ga' takes no settings"):
        ga = [{"name": "ga", "evolver": "ga"}]
        study_of("hopper-v5", conditions=ga, sweep={"evolver": {"population": [8, 16]}})


def test_a_champion_is_tested_under_other_settings_with_the_same_scaling(tmp_path):
    keys = {"body": {"steps": 60, "feet": ["foot"]}, "test_arena": {"control_cost": 1}}
    Here().run_study(study_of(model_in(tmp_path), generations=0, **keys), tmp_path / "out")
    run = mt.load_results(tmp_path / "out").runs.iloc[0]
    assert run.test == pytest.approx(run.test_distance / 0.02 + run.test_minus_effort, abs=0.01)


@pytest.mark.parametrize(("body", "paid"), [({}, 0), ({"healthy_reward": 3}, 3)])
def test_training_leaves_out_a_tasks_own_healthy_reward(body, paid):
    setup = RunPlan.of(study_of("Hopper-v5", body=body).conditions[0], 0, 0).setup
    state = setup.problems[0][0].world.body.first_state
    rewards = [
        problem.world.reward(state, jnp.zeros(3), state)
        for problem in (setup.problems[0][0], *setup.tests().values())
    ]
    assert rewards == [paid, paid or 1, paid or 1]


def test_a_model_that_mjx_lacks_is_refused_before_a_folder_is_made(tmp_path):
    study = study_of(model_in(tmp_path, ("<option", '<option integrator="implicit"')))
    with pytest.raises(mt.InputError, match=r"MJX cannot simulate leg\.xml: .*IMPLICIT"):
        Here().run_study(study, tmp_path / "out")
    assert not (tmp_path / "out").exists()
