"""Studies of teams: the swarm, and a user's world with a team."""

import json

import numpy as np
import pytest

import mtevo_jax as mt
from mtevo_jax.api.loading import load_study
from mtevo_jax.api.reporting import report_on
from mtevo_jax.papers.gauci import verdict
from mtevo_jax.results.folder import ResultsFolder
from tests.support.exports import exported_actions
from tests.support.samples import ROOT, read
from tests.support.studies import Here, assert_same_results, stopping_after

pytestmark = pytest.mark.xdist_group("swarms")

SWARM = {
    "world": "swarm",
    "replicates": 1,
    "generations": 12,
    "team": {"size": 4},
    "arena": {"steps": 150, "area_per_robot": 2500},
    "evaluation": {"trials": 4, "validation_trials": 16},
}
SMALL = {"ga": {"population": 16, "mutation_rate": 0.2}}
CONDITIONS = [
    SMALL | {"name": "shared", "network": {"kind": "ctrnn"}, "sensors": "both"},
    SMALL | {"name": "own", "team": {"controllers": "own"}, "network": {"layers": []}},
]
OTHERS = [
    {"name": "neat", "evolver": "neat", "neat": {"population": 16}},
    {"name": "elites", "evolver": "map-elites", "team": {"controllers": "own"}}
    | {
        "map_elites": {"batch": 16, "grid": [4, 4], "graphs": "fixed"},
        "network": {"kind": "graph"},
    },
]


def run(folder, **keys):
    Here().run_study(load_study(SWARM | keys), folder)
    return mt.load_results(folder)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return run(tmp_path_factory.mktemp("swarm"), conditions=CONDITIONS)


@pytest.mark.slow
def test_they_learn_and_a_champions_file_gives_its_validation(results, mtevo):
    for _, row in results.runs.iterrows():
        means = results.history(row.condition)["mean"]
        assert means[0] < means[12] < 0
        scores = json.loads(mtevo("evaluate", results.path / row.champion, "--json").stdout)
        assert scores["fitness"] == row.validation
        assert scores["largest_cluster"] == row.validation_largest_cluster


@pytest.mark.slow
def test_a_shared_controller_exports_as_one_robots(results, tmp_path):
    champion = results.champion("shared")
    assert (len(champion.senses), len(champion.actions), len(champion.members)) == (9, 2, 1)
    senses = np.random.default_rng(0).uniform(0, [1] + [3731] * 8, (5, 9)).round().astype("float32")
    expected = [champion.step(row) for row in senses]
    for found in exported_actions(champion, senses, tmp_path):
        np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.slow
def test_own_controllers_are_exported_one_at_a_time(results, mtevo, tmp_path):
    team, path = results.champion("own"), results.path / "runs/own/000/champion.json"
    actions = [member.step([1]) for member in team.members]
    assert len(np.unique(actions, axis=0)) == 4
    assert "Choose one with --robot N" in mtevo("export", path, "--out", "r.py").stderr
    assert (
        "4 networks, numbered from 0" in mtevo("export", path, "--robot", 4, "--out", "r.c").stderr
    )
    assert mtevo("export", path, "--robot", 2, "--out", "r.py").returncode == 0
    team.members[2].export(tmp_path / "same.py")
    assert (tmp_path / "r.py").read_text() == (tmp_path / "same.py").read_text()
    mt.save_network(team.genome, tmp_path / "again.json", **team.rules)
    assert read(tmp_path / "again.json") == read(path)


@pytest.mark.slow
def test_only_a_shared_controller_is_retested_at_another_size(results):
    with pytest.raises(mt.InputError, match=r"of own, or the size of a team .* --only"):
        results.retest({"team.size": [2, 4]}, workers=1)
    table = results.retest({"team.size": [2, 4, 40]}, only="shared", workers=1)
    small, usual, large = table.fitness
    assert small > usual == results.runs.validation[0] > large


@pytest.mark.slow
def test_other_evolvers_breed_teams_and_resume(tmp_path, brief_jobs):
    keys = {"conditions": OTHERS, "generations": 3, "perturb": {"sense_noise": 0.1, "delay": 1}}
    with pytest.raises(KeyboardInterrupt):
        Here(stopping_after(3)).run_study(load_study(SWARM | keys), tmp_path / "stopped")
    results = run(tmp_path / "stopped", **keys)
    assert_same_results(results.path, run(tmp_path / "whole", **keys).path)
    assert results.champion("neat").kind == "neat"
    assert {len(network.members) for network in results.archive("elites").network} == {4}


@pytest.mark.slow
def test_own_controllers_start_from_a_team_or_from_copies_of_a_shared_one(results, tmp_path):
    team, own = results.champion("own"), CONDITIONS[1] | {"generations": 0}
    again = run(tmp_path / "a", conditions=[own], start_from=team)
    assert again.runs.train[0] == results.runs.train[1]
    alone = team.members[0]
    scores = run(
        tmp_path / "b", conditions=[own | {"ga": {"population": 2}}], start_from=[alone] * 2
    )
    assert len({tuple(m.step([0])) for m in scores.champion("own").members}) == 1


TRAFFIC = {"world": f"{ROOT}/examples/traffic.py:Traffic"}
LIGHT = {"world": f"{ROOT}/examples/light.py:LightSeeker"}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"world": "swarm", "robots": 10}, "robots splits .* set team.size. For islands"),
        ({"world": "swarm", "robots": 1}, "set team.size"),
        ({"world": "swarm", "robots": 300, "evolver": "neat"}, "set team.size"),
        (TRAFFIC | {"sweep": {"robots": [2, 4]}}, "set team.size"),
        ({"world": "swarm", "team": {"size": 1001}}, "team.size is 1001"),
        ({"world": "swarm", "evolver": "neat", "team": {"controllers": "own"}}, "breeds vectors"),
        (LIGHT | {"team": {"size": 3}}, "team.size needs LightSeeker to have"),
        (LIGHT | {"team": {"controllers": "own"}}, "LightSeeker has no team"),
        ({"world": "maze", "team": {"size": 3}}, "maze world takes no team.size; these do: swarm"),
    ],
)
def test_what_does_not_suit_a_team_is_refused_before_any_work(keys, message, tmp_path):
    with pytest.raises(mt.InputError, match=message):
        Here().run_study(load_study(keys), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_the_example_is_short():
    assert len((ROOT / "examples/traffic.py").read_text().splitlines()) < 60


@pytest.mark.slow
@pytest.mark.parametrize(("robots", "outcome"), [(10, "held here"), (60, "is contradicted here")])
def test_the_presets_report_tests_the_published_controller(robots, outcome, tmp_path, monkeypatch):
    """The claim is tested on fewer robots, for a time in which only the fewest can gather."""
    study = load_study("aggregation").adjusted(replicates=2, generations=0, only=["reactive"])
    retests = [retest.model_copy(update={"trials": 2}) for retest in study.retest[1:]]
    backend = Here().run_study(study.model_copy(update={"retest": retests}), tmp_path)
    assert "tested only in the report of the preset at full length" in (
        report_on(ResultsFolder(tmp_path), backend).read_text()
    )
    monkeypatch.setattr("mtevo_jax.report.data.ReportData.unlike_the_paper", None)
    monkeypatch.setattr(verdict, "ROBOTS", robots)
    monkeypatch.setattr(verdict, "STEPS", {10: 6000, 60: 50}[robots])
    page = report_on(ResultsFolder(tmp_path), backend).read_text()
    assert f"That {outcome}" in page
    assert "published minus reactive (arena.steps = 6000)" in page
    assert "second-hand" in page
