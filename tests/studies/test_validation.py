"""Validation along a run, and the test arena."""

import numpy as np
import pandas as pd
import pytest

import mtevo_jax as mt
from examples.own_problem import HillClimbers, Rastrigin
from mtevo_jax.api.loading import load_study
from mtevo_jax.worlds.grid.problem import score_saved
from tests.support.samples import ROOT
from tests.support.studies import Here, assert_same_results, stopping_after

OWN = {
    "world": "own",
    "tasks": {"t": Rastrigin, "v": {"code": Rastrigin, "ripple": 1.0}},
    "validation": "v",
    "evolver": HillClimbers,
    "stages": "t",
}
GRID = {"stages": [{"task": "climb", "generations": 4}, "both"], "ga": {"population": 8}}
FORAGING = {
    "world": "foraging",
    "stages": "pick-up",
    "evolver": "ga",
    "ga": {"population": 6},
    "arena": {"steps": 50, "reach": 0.5},
}
LIGHT = {"world": f"{ROOT}/examples/light.py:LightSeeker", "ga": {"population": 6}}


def run(keys, folder, backend=None, **more):
    study = load_study({"name": "s", "replicates": 2, "generations": 7} | keys | more)
    (backend or Here(batch_size=2)).run_study(study, folder)
    return mt.load_results(folder)


@pytest.mark.parametrize(
    "keys",
    [OWN, *(pytest.param(one, marks=pytest.mark.slow) for one in (GRID, FORAGING))],
    ids=["own", "grid", "foraging"],
)
def test_it_changes_no_row_and_gives_what_a_shorter_run_ends_with(keys, tmp_path):
    plain, along = run(keys, tmp_path / "plain"), run(keys, tmp_path / "along", validate_every=3)
    assert_same_results(plain.path, along.path)
    table = along.validation()
    last = table[table.stage == table.stage.max()]
    assert last.generation.tolist() == [0, 3, 6] * 2
    shorter = run(keys, tmp_path / "shorter", generations=3).runs
    scores = table.columns[4:]
    assert scores.intersection(["validation", "validation_3", "retest"]).size == 1
    np.testing.assert_array_equal(last[last.generation == 3][scores], shorter[scores])
    assert plain.validation().empty


@pytest.mark.slow
def test_it_outlasts_a_stop_and_a_lost_file(tmp_path, brief_jobs):
    keys = OWN | {"validate_every": 2}
    expected = run(keys, tmp_path / "whole", Here()).validation()
    with pytest.raises(KeyboardInterrupt):
        run(keys, tmp_path / "stopped", Here(stopping_after(4)))
    pd.testing.assert_frame_equal(run(keys, tmp_path / "stopped", Here()).validation(), expected)
    next((tmp_path / "stopped/validation").iterdir()).unlink()
    with pytest.raises(mt.InputError, match="is missing"):
        mt.load_results(tmp_path / "stopped").validation()
    pd.testing.assert_frame_equal(run(keys, tmp_path / "stopped", Here()).validation(), expected)


def test_too_many_validations_are_refused():
    keys = {"stages": "both", "validate_every": 1}
    with pytest.raises(mt.InputError, match="10,000 times at most"):
        load_study(keys | {"generations": 10_001})
    with pytest.raises(mt.InputError, match="10,000 times at most"):
        load_study(keys).adjusted(generations=10_001)


def test_the_test_arena_is_the_studys_own_with_changes():
    arena = {"rows": 9, "danger_share": 0.1, "scenario": "fixed"}
    conditions = [{"name": "a", "arena": {"rows": 30}}, {"name": "b"}]
    keys = {"stages": "both", "arena": arena, "test_arena": {"danger_share": 0.5}}
    for condition in load_study(keys | {"conditions": conditions}).conditions:
        test = condition.world.test_arena
        assert (test.rows, test.danger_share, test.scenario) == (9, 0.5, "per-replicate")
    conditions[0]["test_arena"] = {"rows": 30}
    with pytest.raises(mt.InputError, match="the same for all conditions"):
        load_study(keys | {"conditions": conditions})


@pytest.mark.slow
def test_grid_conditions_share_a_test_scenario_that_none_trained_on(tmp_path):
    from mtevo_jax.worlds.grid.network import Network
    from mtevo_jax.worlds.grid.scenario import Scenario

    conditions = [{"name": "a", "arena": {"danger_share": 0.1}}, {"name": "b"}]
    runs = run(GRID, tmp_path, conditions=conditions, test_arena={}).runs
    assert runs.groupby("replicate").test_scenario.nunique().tolist() == [1, 1]
    others = runs.filter(like="_scenario").drop(columns="test_scenario").to_numpy()
    assert not set(runs.test_scenario) & set(others.ravel())
    for row in runs.itertuples():
        files = Network.load(tmp_path / row.champion), Scenario.load(tmp_path / row.test_scenario)
        assert score_saved(*files, "both")["quality"] == row.test


@pytest.mark.slow
@pytest.mark.parametrize(
    ("keys", "own", "easy", "held_out"),
    [
        (FORAGING, {"arena": {"reach": 1e-4}}, {"reach": 3.0}, "retest"),
        (LIGHT, {"world": {"distance": 50.0}}, {"distance": 0.0, "steps": 1}, "validation"),
    ],
    ids=["foraging", "custom"],
)
def test_a_champion_is_tested_there_whatever_its_own_arena(keys, own, easy, held_out, tmp_path):
    runs = run(keys, tmp_path, conditions=[{"name": "a"} | own], test_arena=easy).runs
    assert (runs[held_out] < 0.1).all()
    assert (runs.test > 0.8).all()
