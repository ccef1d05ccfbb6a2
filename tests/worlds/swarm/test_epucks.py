"""The swarm beside a plain-Python oracle, and beside what the Enki simulator gave."""

import math
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import mtevo_jax as mt
from mtevo_jax.engine.rollout import WorldProblem
from mtevo_jax.networks.dense import DenseFile
from mtevo_jax.papers.gauci.verdict import PUBLISHED
from tests.support import swarm_oracle as oracle
from tests.support.kernels import assert_like_vmap, kernel_calls, run_fused, simulated_gpu
from tests.support.samples import ROOT, read

ENKI = read(ROOT / "tests/cases/enki.json")
CONTROLLER = DenseFile.model_validate(PUBLISHED).genome()
CROWD = mt.Swarm(mt.Team(12), "both", area_per_robot=400.0, wheel_noise=0.0, infrared_noise=0.0)
HALF_SIDE = math.sqrt(12 * 400) / 2

# Enki's run of the published controller: x, y, the heading and the line of sight, by step.
TRAJECTORY = {
    0: [(0, 0, 0, 1), (30, 2, 1, 0), (10, 25, -2, 1)],
    1: [(0, 0, -0.50196, 0), (29.37860, 1.10724, 0.92471, 0), (10, 25, -2.50196, 0)],
    10: [
        (-6.40472, 7.15989, -1.17961, 0),
        (21.37486, -4.20411, 0.24706, 0),
        (19.17577, 27.84423, 3.10358, 0),
    ],
    100: [
        (16.76354, 32.02565, 2.90363, 0),
        (14.31892, -4.20704, -0.24623, 0),
        (15.03727, 21.99744, 2.61029, 0),
    ],
    300: [
        (19.13272, 4.73717, 0.41117, 0),
        (12.17520, 23.10008, -2.73868, 0),
        (6.62393, 9.75035, -0.73549, 0),
    ],
}


def robots_in(state):
    columns = [np.asarray(state[name], float) for name in ("x", "y", "heading", "turn")]
    return [
        {"x": x, "y": y, "heading": heading, "rate": turn / oracle.H}
        for x, y, heading, turn in zip(*columns, strict=True)
    ]


def test_the_oracle_follows_enkis_trajectory():
    robots = [{"x": x, "y": y, "heading": h, "rate": 0} for x, y, h, _ in TRAJECTORY[0]]
    for step in range(301):
        sights = [oracle.line_of_sight(robot, robots) for robot in robots]
        if step in TRAJECTORY:
            found = [(r["x"], r["y"], r["heading"], s) for r, s in zip(robots, sights, strict=True)]
            np.testing.assert_allclose(found, TRAJECTORY[step], atol=1e-5)
        robots = oracle.step(robots, list(map(oracle.published, sights)))


@mt.pytree
class ThreeRobots(mt.Swarm):
    def start(self, key):
        x, y, heading, _ = jnp.array(TRAJECTORY[0], jnp.float32).T
        return super().start(key) | {"x": x, "y": y, "heading": heading}


def test_the_swarm_follows_enkis_trajectory():
    problem = mt.world_problem(ThreeRobots(mt.Team(3), steps=301, wheel_noise=0.0))
    trace = jax.jit(WorldProblem.record)(problem, mt.key(0), 0, CONTROLLER)
    for step, expected in TRAJECTORY.items():
        poses = [trace.states[name][step] for name in ("x", "y", "heading")]
        found = np.column_stack([*poses, trace.senses[step]])
        # In float32, rounding adds up over 3,000 steps of the physics.
        np.testing.assert_allclose(found, expected, atol=2e-5 + 2e-5 * step)


def crowded_states(world, count=24, steps=40):
    """States after random driving towards the middle, in which many robots touch."""

    def drive(key):
        def step(time, state):
            away = state["x"] * jnp.sin(state["heading"]) - state["y"] * jnp.cos(state["heading"])
            noise = jax.random.uniform(jax.random.fold_in(key, time), (12, 2), minval=-0.5)
            wheels = noise + 0.4 + jnp.sign(away)[:, None] * jnp.array([-0.5, 0.5]) * pull
            return world.step(key, state, wheels.clip(-1, 1))

        pull = jnp.sign(jax.random.normal(key))  # or else they drive at the walls
        return jax.lax.fori_loop(0, steps, step, world.start(key))

    return run_fused(drive, [jax.random.split(mt.key(1), count)])


@pytest.mark.parametrize("walls", [False, True])
def test_each_step_equals_the_oracles(walls):
    world, wall = replace(CROWD, walls=walls), HALF_SIDE if walls else None
    states = crowded_states(world)
    wheels = np.random.default_rng(0).uniform(-1, 1, (24, 12, 2)).astype(np.float32)

    def one_step(state, actions):
        return world.sense(state), world.step(mt.key(0), state, actions), world.score(state)

    found, touching, at_walls = jax.device_get(run_fused(one_step, [states, wheels])), 0, 0
    for n in range(24):
        state, (senses, later, scores) = mt.take(states, n), mt.take(found, n)
        robots = robots_in(state)
        assert senses[:, 0].tolist() == [oracle.line_of_sight(robot, robots) for robot in robots]
        readings = [oracle.infrared(robot, robots, wall) for robot in robots]
        np.testing.assert_allclose(senses[:, 1:], readings, atol=0.2)
        expected = oracle.step(robots, wheels[n].tolist(), wall)
        for ours, theirs in zip(robots_in(later), expected, strict=True):
            assert ours == pytest.approx(theirs, abs=1e-4)
        spread = oracle.dispersion(robots)
        assert later["cost"] - state["cost"] == pytest.approx(40 * spread, rel=1e-4)
        assert scores["minus_dispersion"] == pytest.approx(-spread, rel=1e-5)
        assert scores["largest_cluster"] * 12 == pytest.approx(oracle.largest_cluster(robots))
        alone = [oracle.step([r], [w]) for r, w in zip(robots, wheels[n].tolist(), strict=True)]
        touching += sum(a != b for (a,), b in zip(alone, expected, strict=True))
        at_walls += sum(max(abs(r["x"]), abs(r["y"])) > HALF_SIDE - 3.71 for r in expected)
    assert min(touching, at_walls) > 20
    assert len(set(found[2]["largest_cluster"])) > 3


def test_a_step_means_the_same_under_plain_vmap_and_as_a_gpus_kernel():
    world = mt.Swarm(mt.Team(12), "both", area_per_robot=400.0, walls=True)
    states = crowded_states(replace(CROWD, walls=True), 4)

    def step(state):
        return world.step(mt.key(0), state, world.sense(state)[:, :2].clip(0, 1)), world.score(
            state
        )

    on_a_cpu = assert_like_vmap(step, states, tolerance=2e-4)
    with simulated_gpu():
        jax.tree.map(np.testing.assert_array_equal, run_fused(step, [states]), on_a_cpu)


def test_the_infrared_readings_are_enkis():
    world = replace(CROWD, sensors="infrared", walls=True)
    poses = {k: np.float32([c[k] for c in ENKI["crowds"]]) for k in ("x", "y", "heading")}
    found = run_fused(lambda pose: world.sense(world.start(mt.key(0)) | pose), [poses])
    expected = np.clip([crowd["responses"] for crowd in ENKI["crowds"]], 0, 3731)
    np.testing.assert_allclose(found, expected, atol=0.05)
    assert ((expected > 10) & (expected < 3700)).sum() > 100


def test_the_mean_cost_of_200_runs_agrees_with_enkis():
    problem = mt.world_problem(mt.Swarm(), 200)
    scores = jax.jit(problem.each_trial)(mt.key(0), mt.take(CONTROLLER, None))
    ours, theirs = -np.asarray(scores["fitness"][0], float), ENKI["costs"]
    assert abs(ours.mean() - np.mean(theirs)) < 1.96 * math.hypot(*map(stats.sem, (ours, theirs)))
    assert stats.ks_2samp(ours, theirs).pvalue > 0.01
    assert 0.85 < scores["one_cluster"].mean() < 0.97  # 92 of 100 in Enki


def test_the_noise_has_its_stated_distributions():
    world = mt.Swarm(mt.Team(2), "infrared", wheel_noise=0.2, infrared_noise=7.0)
    near = {"x": jnp.array([0.0, 8.5]), "y": jnp.zeros(2), "heading": jnp.zeros(2)}

    def once(key):
        state = world.start(key) | near
        turns = world.step(key, state, jnp.array([[0, 0.5], [0, 1.0]]))["turn"]
        return world.sense(state)[0, 0], turns * 5.1 / 0.128

    readings, speeds = run_fused(once, [jax.random.split(mt.key(0), 4000)])
    clean = oracle.infrared((robots := robots_in(near | {"turn": [0, 0]}))[0], robots)[0]
    assert stats.kstest(readings, "norm", (clean, 7)).pvalue > 0.001
    assert stats.kstest(speeds[:, 0], "uniform", (0.4, 0.2)).pvalue > 0.001
    assert (speeds[:, 1] > 0.9999).mean() == pytest.approx(0.5, abs=0.03)  # clipped after the noise
    assert speeds.max() < 1.0001


def test_robots_start_uniformly_and_apart():
    states = run_fused(replace(CROWD, walls=True).start, [jax.random.split(mt.key(0), 300)])
    x, y, limit = np.asarray(states["x"]), np.asarray(states["y"]), HALF_SIDE - 3.7
    gaps = np.hypot(x[:, None] - x[..., None], y[:, None] - y[..., None]) + 100 * np.eye(12)
    assert 7.4 <= gaps.min() < 7.5
    assert stats.kstest(np.r_[x[:, 0], y[:, 0]], "uniform", (-limit, 2 * limit)).pvalue > 0.001
    headings = np.ravel(states["heading"])
    assert stats.kstest(headings, "uniform", (-math.pi, 2 * math.pi)).pvalue > 0.001
    assert np.isnan(jax.jit(lambda key: mt.scatter(key, 2, 1.0, 1.0))(mt.key(0))[0][1])


@pytest.mark.parametrize("cost", ["time-weighted", "mean", "final"])
def test_each_cost_is_its_sum_of_dispersions(cost):
    problem = mt.world_problem(mt.Swarm(mt.Team(4), steps=30, cost=cost))
    states = jax.jit(WorldProblem.record)(problem, mt.key(0), 0, CONTROLLER).states
    *before, last = (oracle.dispersion(robots_in(mt.take(states, t))) for t in range(31))
    costs = {"time-weighted": np.arange(30) @ before, "mean": np.mean(before), "final": last}
    found = problem.world.score(mt.take(states, -1))["fitness"]
    assert found == pytest.approx(-costs[cost], rel=1e-5)


def test_a_larger_team_makes_no_longer_a_program():
    def program(size):
        problem = mt.world_problem(mt.Swarm(mt.Team(size), "both", walls=True))
        traced = jax.jit(problem.each_trial).trace(mt.key(0), mt.take(network, None))
        (episode,) = [e.params["episode"] for e in traced.jaxpr.eqns if "episode" in e.params]
        assert kernel_calls(traced.lower()) == 1
        return str(episode.jaxpr).count(" = ")

    decoder = mt.network_decoder("ctrnn", 9, 2)
    network = decoder(jnp.zeros(decoder.size))
    assert program(40) == program(1000)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"team": mt.Team(1001)}, "1 to 1,000 robots"),
        ({"sensors": "sonar"}, "sensors is 'sonar'"),
        ({"area_per_robot": 10}, "area_per_robot is 10"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(mt.InputError, match=message):
        mt.world_problem(mt.Swarm(**settings))
