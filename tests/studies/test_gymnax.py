"""An environment of gymnax, named in a study file."""

import json

import jax
import numpy as np
import pytest

import mtevo_jax as mt
from mtevo_jax.api.loading import load_study
from mtevo_jax.api.reporting import report_on
from mtevo_jax.results.folder import ResultsFolder
from tests.support.exports import exported_actions
from tests.support.studies import Here, reported_settings

gymnax = pytest.importorskip("gymnax")
pytestmark = pytest.mark.xdist_group("gymnax")

PENDULUM = {
    "world": "gymnax",
    "environment": "pendulum-v1",
    "replicates": 1,
    "generations": 20,
    "parameters": {"g": 5, "max_steps_in_episode": 50},
    "test_arena": {"g": 20},
    "evaluation": {"trials": 4, "validation_trials": 8},
}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pendulum")
    Here().run_study(load_study(PENDULUM), folder)
    return mt.load_results(folder)


@pytest.mark.slow
def test_it_learns_and_is_tested_under_other_parameters(results):
    means, run = results.history()["mean"], results.runs.iloc[0]
    assert means[0] < means[20] < 0
    assert run.test != run.validation != run.train


@pytest.mark.slow
def test_a_champion_needs_nothing_but_its_file(results, mtevo, tmp_path):
    path = results.path / results.runs.champion[0]
    scored = json.loads(mtevo("evaluate", path, "--json").stdout)
    assert scored["fitness"] == results.runs.validation[0]
    assert mtevo("replay", path, "--out", "r.svg").returncode == 0
    assert "observation 2" in (tmp_path / "r.svg").read_text()


@pytest.mark.slow
def test_the_exported_code_gives_the_environments_own_actions(results, tmp_path):
    network = mt.load_network(results.path / results.runs.champion[0])
    environment, params = gymnax.make("Pendulum-v1")
    space, (torque,) = environment.action_space(params), network.actions
    assert (len(network.senses), torque.low, torque.high) == (3, space.low, space.high)

    keys = jax.random.split(mt.key(0), 20)
    senses = np.asarray(jax.vmap(lambda key: environment.reset(key, params)[0])(keys))
    expected = np.array([network.step(row) for row in senses])
    assert expected.min() < 0 < expected.max()
    for actions in exported_actions(network, senses, tmp_path):
        np.testing.assert_allclose(actions, expected, atol=1e-5)


@pytest.mark.slow
def test_its_report_replays_a_champion_from_the_folder_alone(results):
    assert "Play that trial" in report_on(ResultsFolder(results.path), Here()).read_text()
    settings = reported_settings(results.path)
    assert (settings["parameters.g"], settings["parameters.max_torque"]) == ("5", "2.0")


def test_an_episode_ends_when_the_environment_says_so(tmp_path):
    study = {"world": "gymnax", "environment": "CartPole-v1", "replicates": 1, "generations": 0}
    Here().run_study(load_study(study | {"evolver": "neat"}), tmp_path)
    results = mt.load_results(tmp_path)
    assert 8 < results.history()["mean"][0] < results.runs.train[0] <= 500
    assert sum(results.champion("study").step([0, 0, 0.1, 0])) == 1


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"environment": "Pendulum"}, "Did you mean 'pendulum-v1'"),
        ({"parameters": {"gravity": 1}}, "has no parameter 'gravity'"),
        ({"parameters": {"max_steps_in_episode": 1.5}}, "cannot be 1.5"),
        ({"parameters": {"g": "low"}}, "g should be a number"),
    ],
)
def test_a_bad_setting_is_refused_before_a_folder_is_made(tmp_path, changes, cause):
    with pytest.raises(mt.InputError, match=cause):
        Here().run_study(load_study(PENDULUM | changes), tmp_path / "out")
    assert not (tmp_path / "out").exists()
