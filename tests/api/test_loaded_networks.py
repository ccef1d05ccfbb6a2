"""A saved network opens as a genome and as a controller, from a file or a results folder."""

import json

import jax
import numpy as np
import pytest

import mtevo_jax as mt
from tests.support.checks import assert_same
from tests.support.exports import WORLD, loaded, own_file, random_file
from tests.support.samples import ROOT

FILES = {
    "height 0": random_file("threshold", 19, 4) | {"own_senses": {"eat": 2}, "updates_per_step": 2},
    "wall 0°": random_file("neat", 11, 2) | {"task": "pick-up", "arena": {"steps": 50}},
    "*/ #error /*": random_file("dense") | WORLD,
    "input 0": random_file("ctrnn"),
}


@pytest.mark.parametrize("first_sense", FILES)
def test_a_network_and_its_rules_survive_saving(first_sense, tmp_path):
    network, path = loaded(tmp_path, FILES[first_sense]), tmp_path / "again.json"
    assert network.senses[0].name == first_sense
    mt.save_network(network, path)
    added = dict.fromkeys(["world", "senses", "actions"])
    assert json.loads(path.read_text()) | added == FILES[first_sense] | added
    mt.save_network(network.genome, path, **network.rules)
    again = mt.load_network(path)
    assert (again.rules | added, again.senses) == (network.rules | added, network.senses)
    assert_same(again.genome, network.genome)


def test_a_threshold_network_of_no_world_is_told_its_outputs(tmp_path):
    assert len(loaded(tmp_path, random_file("threshold")).actions) == 7
    assert len(loaded(tmp_path, random_file("threshold"), outputs=2).actions) == 2
    with pytest.raises(mt.InputError, match="has 7 neurons, so not 8 outputs"):
        loaded(tmp_path, random_file("threshold"), outputs=8)


def test_a_file_runs_no_code(tmp_path):
    (tmp_path / "trap.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    code = {"code": f"{tmp_path}/trap.py:x"}
    loaded(tmp_path, random_file("dense") | WORLD | {"world": code["code"], "robot": code})
    with pytest.raises(mt.InputError, match="never runs code"):
        loaded(tmp_path, own_file({"w": (2,)}) | {"code": code})
    assert not (tmp_path / "ran").exists()


def test_a_bare_genome_is_its_arrays(tmp_path):
    network = loaded(tmp_path, {"kind": "arrays", "arrays": {"": [1.5, 2]}})
    assert network.genome.tolist() == [1.5, 2]
    with pytest.raises(mt.InputError, match="not a network, so it cannot take a step"):
        network.step([])
    with pytest.raises(mt.InputError, match="regular arrays of numbers"):
        loaded(tmp_path, {"kind": "arrays", "arrays": {"a": [1, [2]]}})


@pytest.mark.slow
def test_a_step_takes_one_number_for_each_sense():
    with pytest.raises(mt.InputError, match=r"takes 11 numbers.*shape \(2,\)"):
        mt.load_network(ROOT / "tests/cases/seeker.json").step([0, 1])


@pytest.mark.slow
def test_a_folder_gives_its_champions_and_fronts(tmp_path):
    condition = {"name": "a", "stages": ["climb", "both"], "front": {"climb": 0, "avoid": 0}}
    study = {"replicates": 1, "generations": 2, "conditions": [condition]}
    results = mt.run_study(study, out=tmp_path / "r", report=False, workers=1)
    run, problem = results.runs.iloc[0], mt.grid_problem("both")
    assert results.champion("a", 0).evaluate(problem).fitness == pytest.approx(run.train)
    for stage, column in enumerate(["stage_0_champion", "champion"]):
        stored = mt.load_network(results.path / run[column])
        assert_same(results.champion("a", 0, stage=stage).genome, stored.genome)
    for member in results.front("a", 0):
        parts = member.evaluate(problem).parts
        np.testing.assert_allclose([parts[n] for n in member.scores], [*member.scores.values()])
    assert set(member.scores) == {"climb", "avoid"}

    with pytest.raises(mt.InputError, match="no finished replicate 1"):
        results.champion("a", 1)
    with pytest.raises(mt.InputError, match="no stage 2"):
        results.champion("a", 0, stage=2)
    path = results.path / run.champion
    path.write_text(path.read_text().replace("0,", "1,", 1))
    with pytest.raises(mt.InputError, match="is damaged"):
        results.champion("a", 0)


@pytest.mark.parametrize("first_sense", FILES)
def test_act_is_step_as_a_pure_function(first_sense, tmp_path):
    network = loaded(tmp_path, FILES[first_sense])
    senses = np.random.default_rng(0).random((2, 5, len(network.senses)), np.float32)

    def episode(senses):
        return jax.lax.scan(
            lambda memory, row: network.act(row, memory)[::-1], network.initial_memory(), senses
        )[1]

    # First, so that the network is made ready under a transformation.
    for rows, actions in zip(senses, jax.jit(jax.vmap(episode))(senses), strict=True):
        network.reset()
        np.testing.assert_array_equal(actions, [network.step(row) for row in rows])
