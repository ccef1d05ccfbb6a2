import numpy as np
import pytest

from mtevo_jax.worlds.grid.network import Network
from mtevo_jax.worlds.grid.problem import record_states
from mtevo_jax.worlds.grid.scenario import Scenario
from mtevo_jax.worlds.grid.setup import juxtapose
from tests.support import oracle
from tests.support.networks import wired
from tests.support.samples import random_network, random_scenario


def with_senses(rng, senses):
    network = random_network(rng, 5, 0.5)
    weights = np.array(network["weights"])
    weights[:, [sense for sense in range(17) if sense not in senses]] = 0
    return Network(
        **network | {"weights": weights.tolist(), "thresholds": rng.uniform(-0.3, 0.3, 9).tolist()}
    )


def test_beside_an_empty_network_a_robot_walks_as_before():
    rng = np.random.default_rng(0)
    climber, scenario = with_senses(rng, range(9)), random_scenario(rng, 9, 9)
    alone = oracle.evaluate(climber.model_dump(), scenario, "both")
    for pair in [(climber, wired(5, {}, [0] * 9)), (wired(2, {}, [0] * 6), climber)]:
        assert oracle.evaluate(juxtapose(*pair).model_dump(), scenario, "both") == alone


def test_a_motor_does_what_both_outputs_do_and_follows_either_when_they_differ():
    rng = np.random.default_rng(1)
    joined = juxtapose(with_senses(rng, range(9)), with_senses(rng, range(9, 17)))
    states = record_states(joined, Scenario(**random_scenario(rng, 9, 9, (40,), 0.4)))
    climber, avoider, motors = states[..., 5:9], states[..., 14:18], states[..., 18:]
    agree = climber == avoider
    assert (motors == climber)[agree].all()
    assert 0.1 < (motors == climber)[~agree].mean() < 0.9


def test_networks_that_share_a_link_cannot_be_joined():
    network = wired(0, {(0, 3): 1}, [0] * 4)
    with pytest.raises(ValueError, match="same sense"):
        juxtapose(network, network)
