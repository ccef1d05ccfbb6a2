"""Each perturbation has its stated distribution, and one that is off changes nothing."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import mtevo_jax as mt
from mtevo_jax.networks.dense import DenseFile
from tests.support.kernels import kernel_calls

TRIALS, STEPS, ROBOTS = 500, 8, 3
LEVEL = 0.001


@mt.pytree
class Recorder:
    """Its first sense is the time, and its last a switch that is on."""

    gravity: float = 10.0
    drag: float = 1.0
    sides: int = 4
    steps: int = mt.static(default=STEPS)

    senses = {"time": (-10, 10), "level": (0, 4), "lamp": bool}  # noqa: RUF012
    actions = {"clock": (-10, 10), "thrust": (0, 4), "horn": bool}  # noqa: RUF012

    def start(self, key):
        return {"time": 0.0, "luck": jax.random.uniform(key), "gravity": self.gravity}

    def sense(self, state):
        return state["time"], 2.0, True

    def step(self, key, state, actions):
        return state | {"time": state["time"] + 1, "luck": jax.random.uniform(key)}

    def score(self, state):
        return {"fitness": self.gravity - state["gravity"], "g": self.gravity, "drag": self.drag}


@mt.pytree
class Recorders(Recorder):
    team: mt.Team = mt.static(default=mt.Team(ROBOTS))

    def sense(self, state):
        return jnp.tile(jnp.array(super().sense(state)), (ROBOTS, 1))


LAYER = {"weights": np.eye(3).tolist(), "biases": [0, 0, 0], "activation": "linear"}
ECHO = DenseFile(kind="dense", layers=[LAYER]).genome()  # each action repeats its sense
TIMES = np.arange(STEPS)


def traces(world=None, **perturb):
    problem = mt.world_problem(world or Recorder(), perturb=perturb)
    record = jax.vmap(lambda label: problem.record(mt.key(0), label, ECHO))
    return jax.device_get(jax.jit(record)(jnp.arange(TRIALS)))


def assert_independent(samples):
    """No two columns are correlated."""
    correlations = np.corrcoef(samples.reshape(TRIALS, -1).T)
    np.fill_diagonal(correlations, 0)
    assert abs(correlations).max() < 0.22


@pytest.mark.parametrize("key", ["sense_noise", "action_noise"])
def test_noise_is_normal_as_a_share_of_each_range_and_flips_switches(key):
    actions = traces(**{key: 0.03}).actions
    shares = np.stack([(actions[..., 0] - TIMES) / 20, (actions[..., 1] - 2) / 4], -1)
    for port in range(2):
        assert stats.kstest(shares[..., port].ravel(), "norm", (0, 0.03)).pvalue > LEVEL
    assert_independent(shares)
    assert set(actions[..., 2].ravel()) == {0, 1}
    assert stats.binomtest(int((actions[..., 2] == 0).sum()), TRIALS * STEPS, 0.03).pvalue > LEVEL


def test_loud_noise_keeps_actions_in_range_and_makes_a_switch_a_coin():
    actions = traces(action_noise=3).actions
    assert (actions.min(axis=(0, 1)) == [-10, 0, 0]).all()
    assert (actions.max(axis=(0, 1)) == [10, 4, 1]).all()
    assert stats.binomtest(int(actions[..., 2].sum()), TRIALS * STEPS).pvalue > LEVEL


def test_a_gain_is_uniform_lasts_a_trial_and_is_each_actions_own():
    actions = traces(action_gain=0.25).actions
    gains = np.stack([actions[:, 1:, 0] / TIMES[1:], actions[:, 1:, 1] / 2], -1)
    assert np.ptp(gains, axis=1).max() < 1e-5
    for port in range(2):
        assert stats.kstest(gains[:, 0, port], "uniform", (0.75, 0.5)).pvalue > LEVEL
    assert_independent(gains[:, 0])
    assert (actions[..., 2] == 1).all()


@pytest.mark.parametrize("delay", [1, 3, 20])
def test_a_delay_shifts_the_actions_and_the_robot_idles_until_then(delay):
    expected = [[t - delay, 2, 1] if t >= delay else [0, 0, 0] for t in TIMES]
    np.testing.assert_allclose(traces(delay=delay).actions[0], expected, atol=1e-5)


def test_a_world_says_which_action_is_idle():
    @mt.pytree
    class Centred(Recorder):
        idle_action = 2.0

    actions = traces(Centred(), delay=1, action_gain=0.5).actions
    assert (actions[:, 0] == [2, 2, 0]).all()
    assert (actions[..., 1] == 2).all()


def test_a_range_is_uniform_and_holds_from_a_trials_start_to_its_score():
    def scores(**ranges):
        problem = mt.world_problem(Recorder(), TRIALS, perturb={"ranges": ranges})
        return mt.take(jax.jit(problem.each_trial)(mt.key(0), mt.take(ECHO, None)), 0)

    both, alone = scores(gravity=[8, 12], drag=[0, 1]), scores(gravity=[8, 12])
    assert stats.kstest(both["g"], "uniform", (8, 4)).pvalue > LEVEL
    assert stats.kstest(both["drag"], "uniform").pvalue > LEVEL
    assert_independent(np.c_[both["g"], both["drag"]])
    assert not both["fitness"].any()
    np.testing.assert_array_equal(both["g"], alone["g"])


def test_each_robot_of_a_team_has_draws_of_its_own():
    assert_independent(traces(Recorders(), sense_noise=0.05).actions[:, :4, :, 1])
    assert_independent(traces(Recorders(), action_gain=0.2).actions[:, 1, :, :2])
    np.testing.assert_allclose(traces(Recorders(), delay=2).actions[0, 5], [[3, 2, 1]] * 3, 1e-5)


def test_one_perturbation_changes_no_draw_of_the_world_or_of_another():
    quiet, noisy = traces(), traces(sense_noise=0.1)
    delayed = traces(sense_noise=0.1, delay=1, ranges={"drag": [0, 1]})
    np.testing.assert_array_equal(quiet.states["luck"], delayed.states["luck"])
    np.testing.assert_array_equal(noisy.actions[:, :-1], delayed.actions[:, 1:])


def test_perturbations_of_zero_are_not_compiled_and_others_stay_one_kernel():
    def lowered(perturb):
        problem = mt.world_problem(Recorder(), perturb=perturb)
        return jax.jit(problem.each_trial).lower(mt.key(0), mt.take(ECHO, None))

    keys = "sense_noise", "action_noise", "action_gain", "delay"
    assert lowered(dict.fromkeys(keys, 0)).as_text() == lowered(None).as_text()
    assert kernel_calls(lowered(dict.fromkeys(keys, 1) | {"ranges": {"drag": [0, 1]}})) == 1


@pytest.mark.parametrize(
    ("perturb", "message"),
    [
        ({"sense_noize": 1}, "Did you mean 'sense_noise'"),
        ({"delay": 0.5}, "delay is 0.5"),
        ({"action_noise": -1}, "action_noise is -1"),
        ({"ranges": {"gravity": [2, 1]}}, "lower number first"),
        ({"ranges": {"gravity": [1]}}, r"\[low, high\]"),
        ({"ranges": {"gravty": [1, 2]}}, "no float setting 'gravty'. Did you mean 'gravity'"),
        ({"ranges": {"steps": [1, 2]}}, "no float setting 'steps'"),
        ({"ranges": {"sides": [1, 2]}}, "no float setting 'sides'"),
    ],
)
def test_bad_perturbations_are_refused(perturb, message):
    with pytest.raises(mt.InputError, match=message):
        mt.world_problem(Recorder(), perturb=perturb)


@pytest.mark.parametrize("mode", ["fresh", "on-line"])
def test_a_range_of_one_value_is_that_setting_of_a_forager(mode):
    """An angle is in degrees in both."""
    decoder = mt.network_decoder("dense", 11, 2, layers=[])
    networks = decoder(jax.random.normal(mt.key(0), (32, decoder.size)))

    def ends(**settings):
        problem = mt.foraging_problem(steps=30, mode=mode, descriptors=True, **settings)
        evaluate = jax.jit(problem.evaluate)
        return evaluate(mt.key(0), networks, problem.init(mt.key(1)))[0].descriptor

    fixed = ends(sight_spread=90, top_speed=0.5)
    drawn = ends(perturb={"ranges": {"sight_spread": [90, 90], "top_speed": [0.5, 0.5]}})
    np.testing.assert_allclose(drawn, fixed, atol=1e-4)
    assert abs(ends(top_speed=0.5) - fixed).max() > 0.01


def test_a_maze_stays_deterministic_under_a_delay_but_not_under_noise():
    assert mt.maze_problem("hard", perturb={"delay": 2}).deterministic
    assert not mt.maze_problem("hard", perturb={"sense_noise": 0.1}).deterministic
