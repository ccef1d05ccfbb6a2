"""A saved network means what it meant in training, or is refused."""

import json
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mtevo_jax as mt
from mtevo_jax.api.loading import load_study
from mtevo_jax.worlds.gymnax.environment import action_of
from tests.support.exports import exported_actions, loaded, random_file
from tests.support.samples import read
from tests.support.studies import STORED, Here
from tests.support.toys import Lever

CLOSER = (STORED / "worlds/parts.py").read_text()
CHAMPION = STORED / "worlds/format-3/closer/runs/closer/000/champion.json"
SPACES = {
    "bounded": SimpleNamespace(low=-2.0, high=2.0, shape=(1,)),
    "open": SimpleNamespace(
        low=np.float32([-np.inf, 1, -3.4e38]), high=np.float32([np.inf, np.inf, 2]), shape=(3,)
    ),
    "whole": SimpleNamespace(low=-9, high=9, shape=(2,), dtype=np.int32),
    "discrete": SimpleNamespace(n=3),
}


def dense(inputs, outputs):
    """A network of one layer, and its outputs for some senses."""
    decoder = mt.network_decoder("dense", inputs, outputs, layers=[])
    network = mt.take(decoder(0.3 * jax.random.normal(mt.key(0), (1, decoder.size))), 0)
    senses = np.random.default_rng(0).uniform(-2, 2, (20, inputs)).astype(np.float32)
    biases, weights = sorted(jax.tree.leaves(network), key=np.ndim)
    return network, senses, (np.tanh(senses @ weights + biases) + 1) / 2


@pytest.mark.parametrize(("inputs", "outputs"), [(9, 2), (11, 2), (5, 2), (10, 2), (17, 4)])
def test_a_world_is_not_guessed_from_a_new_files_sizes(inputs, outputs, tmp_path):
    network, senses, right = dense(inputs, outputs)
    mt.save_network(network, tmp_path / "n.json")
    again = mt.load_network(tmp_path / "n.json")
    np.testing.assert_allclose([again.step(one) for one in senses], right, atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("space", SPACES)
def test_an_environments_actions_are_saved_and_exported(space, tmp_path):
    problem = mt.Gymnax(Lever(SPACES[space]), {}, steps=3)
    network, senses, outputs = dense(2, problem.outputs)
    mt.save_network(network, tmp_path / "n.json", problem=problem)
    again = mt.load_network(tmp_path / "n.json")
    right = np.array([action_of(jnp.asarray(one), SPACES[space]) for one in outputs])
    right = np.eye(3)[right] if space == "discrete" else right
    for actions in [
        [again.step(one) for one in senses],
        *exported_actions(again, senses, tmp_path),
    ]:
        np.testing.assert_allclose(actions, right, 1e-4, 1e-5)


def lever_study(**keys):
    task = mt.Gymnax(Lever(SPACES["bounded"]), {}, steps=1)
    keys = {"network": {"kind": "dense", "layers": []}, "inputs": 2, "outputs": 1} | keys
    keys |= {"world": "own", "evolver": "ga", "tasks": {"task": task}, "stages": ["task"]}
    return load_study(keys | {"name": "lever", "replicates": 1, "generations": 0})


@pytest.mark.slow
def test_an_environments_champion_acts_as_it_did_in_training(tmp_path):
    Here().run_study(lever_study(), tmp_path)
    results = mt.load_results(tmp_path)
    (action,) = results.champion("lever", 0).step(Lever.OBSERVATION)
    assert action == pytest.approx(-results.runs.train[0]) != 0
    assert action < -1


def test_updates_that_an_environment_would_not_make_are_refused(tmp_path):
    with pytest.raises(mt.InputError, match="Leave out updates_per_step"):
        Here().run_study(
            lever_study(network={"kind": "threshold", "updates_per_step": 2}), tmp_path
        )


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"gap": (-2, 2), "wind": (-1, 1)', '"wind": (-1, 1), "gap": (-2, 2)', "sense 0 is 'gap'"),
        ('"wind": (-1, 1)', '"wind": (0, 1)', "the world's is 'wind' (from 0 to 1)"),
        ("(-0.25, 0.25)", "(-1, 1)", "action 0 is 'speed' (from -0.25 to 0.25)"),
    ],
)
def test_a_world_with_other_senses_or_actions_is_refused(old, new, cause, mtevo, tmp_path):
    (tmp_path / "parts.py").write_text(CLOSER.replace(old, new))
    (tmp_path / "s.toml").write_text(
        f"world = 'parts.py:Closer'\nnetwork.layers = []\nstart_from = '{CHAMPION}'"
    )
    done = mtevo("evaluate", CHAMPION, "--world", "parts.py:Closer")
    assert (done.returncode, cause in done.stderr) == (2, True)
    with pytest.raises(mt.InputError, match="does not fit this world"):
        Here().run_study(load_study(tmp_path / "s.toml"), tmp_path / "out")


def test_a_problem_with_the_same_sizes_and_other_senses_is_refused(tmp_path):
    world = {"world": "custom", "robot": {"code": "nowhere.py:Robot"}}
    world |= {role: [{"name": "x"}] * count for role, count in {"senses": 5, "actions": 2}.items()}
    network, maze = loaded(tmp_path, random_file("dense", 5, hidden=0) | world), mt.maze_problem()
    decoder = mt.network_decoder("dense", 5, 2, layers=[])
    evolver, stage = mt.vector_ga(decoder.size), mt.Stage(mt.Decoded(maze, decoder), 1)
    for use in (
        lambda: network.evaluate(maze),
        lambda: mt.evolve(mt.key(0), evolver, [stage], start_from=network),
        lambda: mt.save_network(network, tmp_path / "again.json", problem=maze),
    ):
        with pytest.raises(mt.InputError, match="its sense 0 is 'x'"):
            use()


@pytest.mark.parametrize("name", ["threshold", "graph", "dense", "ctrnn", "custom"])
def test_a_released_file_acts_as_it_did_and_is_saved_with_its_senses(name, tmp_path):
    then = read(STORED / "worlds/networks.json")[name]
    kind = f"{STORED}/worlds/parts.py:Leaky" if name == "custom" else None
    network = mt.load_network(STORED / f"worlds/networks/{name}.json", kind=kind)
    mt.save_network(network, tmp_path / "again.json")
    assert [one["name"] for one in read(tmp_path / "again.json")["senses"]] == [
        sense[0] for sense in then["senses"]
    ]
    for one in (network, mt.load_network(tmp_path / "again.json", kind=kind)):
        assert json.loads(json.dumps([one.senses, one.actions])) == [
            then["senses"],
            then["actions"],
        ]
        np.testing.assert_allclose([one.step(x) for x in then["given"]], then["found"], atol=2e-6)
