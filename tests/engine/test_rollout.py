"""One rollout and one Problem for any world, and trials that end early."""

import dataclasses
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mtevo_jax as mt

KEY = mt.key(0)
DECODER = mt.network_decoder("dense", 1, 1, layers=[])


@mt.pytree
class Walk:
    """A walker starts between 0 and 1, and moves by its action. Its fitness is where it ends."""

    steps: int = mt.static(default=20)
    senses: ClassVar = {"x": (-1, 1)}
    actions: ClassVar = {"speed": (0, 1)}
    descriptors: ClassVar = {"x": (0, 21)}

    def start(self, key):
        return {"x": jax.random.uniform(key), "time": 0}

    def sense(self, state):
        return state["x"]

    def step(self, key, state, actions):
        return {"x": state["x"] + actions[0], "time": state["time"] + 1}

    def score(self, state):
        return {"fitness": state["x"], "time": state["time"]}

    def describe(self, state):
        return state["x"]


@mt.pytree
class Race(Walk):
    goal: float = 4.0

    def done(self, state):
        return state["x"] >= self.goal


def walkers(*speeds):
    """Networks that ignore their sense."""
    return DECODER(np.array([[0, np.arctanh(2 * speed - 1)] for speed in speeds], np.float32))


def scores_of(problem, networks, key=KEY):
    return problem.evaluate(key, networks, problem.init(key))[0]


def test_a_score_is_the_mean_over_trials_that_all_genomes_share():
    problem, networks = mt.world_problem(Walk(), trials=8), walkers(0.25, 0.75)
    each = problem.each_trial(KEY, networks)["fitness"]
    assert len(set(each[0].tolist())) == 8
    assert each[1] - each[0] == pytest.approx(np.full(8, 10), abs=1e-4)
    assert scores_of(problem, networks).fitness == pytest.approx(each.mean(axis=1))
    mt.check_problem(problem, networks)


def test_trials_follow_the_seed_or_else_the_key():
    def fitness(seed, key):
        return scores_of(mt.world_problem(Walk(), seed=seed), walkers(0.5), mt.key(key)).fitness

    assert fitness(0, 0) == fitness(0, 1) != fitness(1, 0)
    assert fitness(None, 0) != fitness(None, 1)
    assert not mt.world_problem(Walk(), seed=None).deterministic


def test_a_trial_ends_at_its_first_state_that_is_done(caplog):
    networks, speeds = walkers(0.1, 0.5, 0.9), np.array([[0.1], [0.5], [0.9]])
    starts = mt.world_problem(Race(goal=-1.0)).each_trial(KEY, networks)
    assert not starts["time"].any()

    ends = mt.world_problem(Race()).each_trial(KEY, networks)
    needed = np.minimum(np.ceil((4 - starts["fitness"]) / speeds), 20)
    np.testing.assert_array_equal(ends["time"], needed)
    np.testing.assert_allclose(ends["fitness"], starts["fitness"] + needed * speeds, rtol=1e-5)
    assert "plain vmap" not in caplog.text


def test_a_recorded_trial_is_the_one_that_is_scored():
    problem, networks = mt.world_problem(Race(), trials=1), walkers(0.5)
    key = jax.random.wrap_key_data(jnp.asarray(problem.words), impl="philox4x32")
    trace, scores = (
        problem.record(key, jnp.int32(0), mt.take(networks, 0)),
        scores_of(problem, networks),
    )
    assert trace.steps == scores.parts["time"][0] < 20
    assert set(trace.states["x"][trace.steps :].tolist()) == {float(scores.fitness[0])}


def test_it_evolves_under_jit_and_vmap_with_descriptors():
    problem = mt.Decoded(mt.world_problem(Walk(), trials=2, descriptors=True), DECODER)
    elites = mt.map_elites(problem.descriptors, DECODER.size, batch=16, grid=[7])
    run = jax.jit(jax.vmap(lambda key: mt.evolve(key, elites, [mt.Stage(problem, 10)])[0]))
    archives = run(jax.random.split(KEY, 2)).archive.scores
    assert np.isfinite(archives.fitness).sum(axis=1).min() >= 5
    np.testing.assert_array_equal(archives.fitness, archives.descriptor[..., 0])


@pytest.mark.parametrize(
    ("world", "options", "cause"),
    [
        (Walk, {}, "Walk is a class"),
        (object(), {}, "lacks senses, actions"),
        (Walk(), {"trials": 0}, "trials should be a whole number"),
        (dataclasses.replace(Race(), goal=np.zeros(2)), {}, "done, at line .* one boolean"),
    ],
)
def test_a_fault_is_named(world, options, cause):
    with pytest.raises(mt.InputError, match=cause):
        scores_of(mt.world_problem(world, **options), walkers(0.5))


def test_a_field_that_is_called_done_ends_nothing():
    @mt.pytree
    class Rewarded(Walk):
        done: float = 1.0

    assert scores_of(mt.world_problem(Rewarded()), walkers(0.5)).parts["time"] == 20
