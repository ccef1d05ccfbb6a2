import json
import math
from functools import cache, partial
from itertools import pairwise

import jax
import numpy as np
import pytest

import mtevo_jax as mt
from mtevo_jax.engine.rollout import rollout
from mtevo_jax.networks.control import Driver
from mtevo_jax.worlds.maze.mazes import STANDARD
from tests.support import maze_oracle as oracle

KHEPERAX = mt.network_decoder("dense", 5, 2, activation="relu")
LEHMAN = mt.network_decoder("dense", 10, 2, layers=[])


def constant(left, right):
    """A dense network's file that always gives those actions."""
    layer = {"weights": [[0, 0]] * 5, "biases": [left, right], "activation": "linear"}
    return {"kind": "dense", "layers": [layer]}


@jax.jit
def record(problem, networks):
    return jax.vmap(partial(problem.record, mt.key(0), jax.numpy.int32(0)))(networks)


@jax.jit
def score(problem, networks):
    return problem.evaluate(mt.key(0), networks, None)[0]


@cache
def random_episodes(name):
    decoder, problem = KHEPERAX if name == "kheperax" else LEHMAN, mt.maze_problem(name)
    networks = decoder(np.random.default_rng(0).normal(size=(16, decoder.size)).astype("float32"))
    return problem, networks, jax.device_get(record(problem, networks))


@pytest.mark.parametrize(
    ("action", "step", "pose", "senses"),
    [
        ((0.5, 0.6), 0, (0.15, 0.15, 1.570796), (0.141421, -1, -1, -1, -1)),
        ((0.5, 0.6), 1, (0.149427, 0.163734, 1.654130), (0.15573, -1, 0.19571, -1, -1)),
        ((0.5, 0.6), 10, (0.095948, 0.272129, 2.404127), (-1, 0.12963, 0.09606, -1, -1)),
        ((0.5, 0.6), 17, (0.010331, 0.313044, 2.987458), (0.01751, 0.01045, 0.01280, -1, -1)),
        ((0.5, 0.6), 18, (0.010331, 0.313044, 2.987458), (0.01751, 0.01045, 0.01280, -1, 1)),
        ((0.5, 0.6), 250, (0.010331, 0.313044, 2.987458), (0.01751, 0.01045, 0.01280, -1, 1)),
        ((1, 1), 16, (0.15, 0.45, 1.570796), (0.14142, -1, 0.04714, -1, -1)),
        ((1, 1), 250, (0.15, 0.45, 1.570796), (0.14142, -1, 0.04714, -1, -1)),
        ((0.2, -0.1), 250, (0.150273, 0.148371, 1.902651), (-1, -1, 0.16717, -1, -1)),
    ],
)
def test_the_vectors_taken_from_kheperax_hold(tmp_path, action, step, pose, senses):
    (tmp_path / "n.json").write_text(json.dumps(constant(*action)))
    network = mt.take(mt.load_network(tmp_path / "n.json").genome, None)
    trace = record(mt.maze_problem(steps=251), network)
    robot, sensed = mt.take((trace.states, trace.senses), (0, step))
    assert [robot["x"], robot["y"], robot["heading"]] == pytest.approx(pose, abs=2e-5)
    assert sensed.tolist() == pytest.approx(senses, abs=2e-5)


def as_dict(robot):
    state = {name: float(robot[name]) for name in ("x", "y", "heading")}
    if "bumpers" in robot:
        return state | {"bumpers": robot["bumpers"].tolist()}
    return state | dict(zip(("turn", "speed"), robot["rates"].tolist(), strict=True))


@pytest.mark.parametrize("name", STANDARD)
def test_each_step_is_the_oracles(name):
    maze, rules = STANDARD[name], "kheperax" if name == "kheperax" else "lehman"
    sense, step = (partial(getattr(oracle, f"{rules}_{job}"), maze) for job in ("senses", "step"))
    _, _, (robots, _, senses, actions, *_) = random_episodes(name)
    blocked = 0
    for number in range(16):
        states = [as_dict(mt.take(robots, (number, time))) for time in range(250)]
        for time, (now, later) in enumerate(pairwise(states)):
            assert np.allclose(senses[number, time], sense(now), atol=3e-4), (number, time)
            expected = step(now, actions[number, time].tolist())
            assert math.remainder(
                later["heading"] - expected.pop("heading"), math.tau
            ) == pytest.approx(0, abs=2e-6)
            assert np.allclose(
                np.hstack([later[k] for k in expected]), np.hstack([*expected.values()]), 1e-6, 1e-6
            )
            blocked += (now["x"], now["y"]) == (later["x"], later["y"])
    assert 100 < blocked < 3900
    assert (np.ptp(senses, axis=(0, 1)) > 0).all()


def test_kheperax_charges_every_step_and_describes_the_place_before_the_last():
    problem, networks, (robots, _, _, actions, *_) = random_episodes("kheperax")
    scores = score(problem, networks)
    assert scores.fitness == pytest.approx(-((0.025 * actions) ** 2).sum(axis=(1, 2)), rel=1e-4)
    before = np.stack([robots["x"][:, -2], robots["y"][:, -2]], axis=1)
    np.testing.assert_array_equal(scores.descriptor, before)
    assert (robots["x"][:, -1] != before[:, 0]).any()


@pytest.mark.parametrize("name", ["kheperax", "hard"])
def test_the_kernel_is_the_same_rules_as_under_vmap(name):
    problem, networks, _ = random_episodes(name)
    problem = mt.maze_problem(name, steps=12)
    world, key, fused = problem.world, mt.key(0), score(problem, networks)

    def plain(network):
        end, _ = rollout(world, Driver.of(network, problem.ports), world.start(key), lambda _: key)
        return problem.results_of(end)

    scores, descriptor = jax.jit(jax.vmap(plain))(networks)
    np.testing.assert_allclose(fused.fitness, scores["fitness"], 1e-4, 1e-5)
    np.testing.assert_allclose(fused.descriptor, descriptor, 1e-4, 1e-5)
    assert "mtevo" in score.lower(problem, networks).as_text()


def test_a_robot_stops_at_the_goal_and_a_far_goal_still_counts(tmp_path):
    ahead = LEHMAN(np.r_[np.zeros(21), 5].astype("float32")[None])
    for goal, fitness, x in [
        (100, pytest.approx(297.5, abs=2.5), 100),
        (5000, 5001 - 3807.5, 1192.5),
    ]:
        (tmp_path / "m.csv").write_text(f"start,0,0\ngoal,{goal},0\n0,20,{goal},20\n0,-20,9,-20")
        scores, _ = mt.maze_problem(tmp_path / "m.csv").evaluate(mt.key(0), ahead, None)
        assert float(scores.fitness[0]) == (
            fitness if goal == 100 else pytest.approx(fitness, abs=1)
        )
        assert float(scores.descriptor[0, 0]) == pytest.approx(x, abs=5)


def test_evaluate_prints_the_fitness_and_the_descriptor(mtevo, tmp_path):
    (tmp_path / "n.json").write_text(json.dumps(constant(0.5, 0.6)))
    found = json.loads(mtevo("evaluate", "n.json", "--maze", "Kheperax", "--json").stdout)
    assert found["fitness"] == pytest.approx(-250 * 0.025**2 * (0.25 + 0.36), rel=1e-4)
    assert found["descriptor"] == pytest.approx([0.010331, 0.313044], abs=2e-5)
    assert len(found["path"]) == 251
    assert mtevo("replay", "n.json", "--out", "r.png", "--out", "r.gif").returncode == 0
    assert (tmp_path / "r.gif").stat().st_size > 5000
    for options, message in {
        ("--maze", "hard"): "inputs is 5, but a robot under Lehman's rules has 10",
        ("--maze", "hrad"): "Did you mean 'hard'?",
        ("--maze", "none.csv"): "none.csv: cannot be read",
        ("--seed", "1"): "Leave out --seed",
    }.items():
        done = mtevo("evaluate", "n.json", *options)
        assert (done.returncode, message in done.stderr) == (2, True), done.stderr


def test_a_networks_file_cannot_name_another_file(mtevo, tmp_path):
    (tmp_path / "m.csv").write_text("start,0.5,0.5\n0,0,1,1e-3\n0,1,1,1")
    (tmp_path / "n.json").write_text(json.dumps(constant(0, 0) | {"maze": "m.csv"}))
    assert "there is no maze 'm.csv'" in mtevo("evaluate", "n.json").stderr
    assert mtevo("evaluate", "n.json", "--maze", "m.csv").returncode == 0
