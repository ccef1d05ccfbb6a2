"""`Gymnax` keeps an environment's numbers as they are, and acts within any space that it takes."""

import dataclasses
from types import SimpleNamespace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mtevo_jax as mt
from mtevo_jax.engine.conformance import check_shapes
from mtevo_jax.worlds.gymnax.environment import action_of

KEY, LOWEST = jax.random.key(0), np.finfo(np.float32).min


class Params(NamedTuple):
    max_steps_in_episode: int = 10


class Rail:
    """A cart starts at 0 and moves by its action. Its reward is where it stood a step before."""

    def __init__(self, steps=10, space=None):
        self.default_params, self.space = Params(steps), space

    def action_space(self, params):
        return self.space

    def reset(self, key, params):
        return jnp.zeros(1), {"place": 0, "before": 0}

    def step(self, key, state, action, params):
        after = {"place": state["place"] + action[0], "before": state["place"]}
        return after["place"][None], after, state["before"], False, {}


def steady(genome, observation):
    return genome


def return_of(problem, speed=0.5):
    return float(
        jax.jit(type(problem).evaluate)(problem, KEY, jnp.array([[speed]]), None)[0].fitness[0]
    )


@pytest.mark.newest
def test_a_state_that_starts_at_a_whole_number_takes_fractions():
    assert return_of(mt.Gymnax(Rail(), policy=steady)) == 0.5 * sum(range(9))


def test_the_length_of_an_episode_follows_what_is_replaced():
    problem = mt.Gymnax(Rail(), policy=steady)
    assert return_of(dataclasses.replace(problem, params=Params(20))) == 0.5 * sum(range(19))
    assert return_of(dataclasses.replace(problem, environment=Rail(4))) == 0.5 * sum(range(3))
    assert return_of(dataclasses.replace(problem, steps=5)) == 0.5 * sum(range(4))


def test_the_mean_of_huge_returns_is_finite():
    assert return_of(mt.Gymnax(Rail(3), episodes=7, policy=steady), LOWEST) == pytest.approx(LOWEST)


def test_a_64_bit_return_keeps_its_digits():
    with jax.enable_x64(True):
        assert return_of(mt.Gymnax(Rail(3), policy=steady), 1 + 2**-40) == 1 + 2**-40


@pytest.mark.parametrize(
    ("low", "high", "middle"),
    [(-2, 4, 1), (-np.inf, np.inf, 0), (LOWEST, -LOWEST, 0), (3, np.inf, 4), (-np.inf, 3, 2)],
)
def test_an_action_is_finite_within_its_bounds_and_rises_with_its_output(low, high, middle):
    space = SimpleNamespace(low=np.float32(low), high=np.float32(high), shape=(5,))
    with np.errstate(all="ignore"):
        action = np.asarray(action_of(jnp.array([0, 0.1, 0.5, 0.9, 1]), space))
    assert np.isfinite(action).all() and (np.diff(action) > 0).all()
    assert low <= action[0] and action[-1] <= high
    assert action[2] == middle


def test_neat_acts_without_bounds_and_other_spaces_are_refused():
    box = SimpleNamespace(low=-jnp.inf, high=jnp.inf, shape=(1,))
    neat = mt.neat_evolver(1, 1, population=4, spare_nodes=1)
    genomes = neat.population(neat.init(KEY)).genomes
    fitness = mt.Gymnax(Rail(space=box)).evaluate(KEY, genomes, None)[0].fitness
    assert np.isfinite(fitness).all() and len(set(fitness.tolist())) == 4
    for space in (SimpleNamespace(spaces=[box, box]), SimpleNamespace(n=3, shape=(3,))):
        with pytest.raises(mt.InputError, match="Discrete or a Box space"):
            _ = mt.Gymnax(Rail(space=space)).outputs


@pytest.mark.parametrize("name", ["Catch-bsuite", "FourRooms-misc"])
def test_a_discrete_action_has_its_spaces_type_in_64_bit_mode(name):
    gymnax = pytest.importorskip("gymnax")
    with jax.enable_x64(True):
        problem = mt.Gymnax(*gymnax.make(name))
        neat = mt.neat_evolver(problem.inputs, problem.outputs, population=2, spare_nodes=1)
        assert check_shapes(neat, problem, breeding=False) == []
