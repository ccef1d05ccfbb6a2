import itertools
import math
from collections import Counter

import numpy as np
import pytest

from mtevo_jax.inputs.errors import InputError
from mtevo_jax.worlds.grid.analysis.relevance import (
    Groups,
    entropy,
    fresh_episodes,
    functional_modularity,
)
from mtevo_jax.worlds.grid.network import Network
from mtevo_jax.worlds.grid.problem import record_states
from mtevo_jax.worlds.grid.scenario import Scenario
from tests.support.networks import wired
from tests.support.samples import CASES, read


def plain_entropy(states):
    counts = Counter(map(tuple, states.tolist())).values()
    return -sum(count / len(states) * math.log(count / len(states)) for count in counts)


def sticky(rng, neurons, episodes=300, steps=20):
    """Independent neurons that seldom change within an episode."""
    flips = rng.random((episodes, steps, neurons)) < 0.05
    flips[:, 0] = rng.random((episodes, neurons)) < 0.5
    return np.logical_xor.accumulate(flips, axis=1)


@pytest.mark.parametrize("series", [2, 3, 7])
def test_all_groups_at_once_equal_each_counted_by_itself(series):
    rng = np.random.default_rng(series)
    states = rng.random((333, series)) < rng.random((333, 1))
    groups = Groups(series)
    for size, values in groups.integration(states).items():
        members = list(itertools.combinations(range(series), size))
        assert groups.members[size].tolist() == list(map(list, members))
        expected = [
            sum(plain_entropy(states[:, [one]]) for one in group) - plain_entropy(states[:, group])
            for group in members
        ]
        assert values == pytest.approx(expected)
    assert entropy(states) == pytest.approx(plain_entropy(states))


def test_the_index_of_a_known_distribution():
    # Three copies of one fair bit, and a neuron that never changes.
    bit = np.tile([False, True], 50).reshape(100, 1, 1)
    result = functional_modularity(np.concatenate([bit, np.ones_like(bit), bit, bit], axis=2))
    assert (result.changing, result.groups_tried) == ([0, 2, 3], 4)
    by_size = {len(group.neurons): group for group in result.top}
    assert (by_size[2].integration, by_size[2].mutual_information) == pytest.approx(
        [math.log(2)] * 2
    )
    assert by_size[2].relevance == pytest.approx(1)
    assert by_size[2].z == pytest.approx((200 * math.log(2) - 1) / math.sqrt(2))
    assert by_size[3].z == pytest.approx((400 * math.log(2) - 4) / math.sqrt(8))
    assert by_size[3].relevance is None  # there is no rest to share information with


def test_planted_modules_are_found_even_one_that_no_pair_reveals():
    rng = np.random.default_rng(0)
    states = sticky(rng, 12)
    states[..., 5] = states[..., 1] ^ states[..., 3]
    states[..., 9] = states[..., 7] ^ (rng.random(states.shape[:2]) < 0.02)
    modules = functional_modularity(states).modules
    assert sorted(module.neurons for module in modules) == [[1, 3, 5], [7, 9]]
    assert all(module.p == 0.01 and module.relevance > 1 for module in modules)


def test_independent_neurons_give_no_module_though_their_z_is_high():
    rng = np.random.default_rng(0)
    results = [functional_modularity(sticky(rng, 8), 39, seed=seed) for seed in range(40)]
    assert sum(bool(result.modules) for result in results) <= 6  # two are expected
    assert min(result.top[0].z for result in results) > 5


def test_neurons_that_only_keep_time_are_no_module():
    clock = np.broadcast_to(np.arange(20)[:, None] % 2 == 0, (300, 20, 2))
    result = functional_modularity(np.concatenate([clock, sticky(np.random.default_rng(1), 3)], 2))
    assert (result.top[0].neurons, result.modules) == ([0, 1], [])


def test_modules_planted_in_a_network_are_found_in_its_recording():
    # H0 to H2 copy one danger sense, H3 and H4 another, and H5 a third. The robot just drifts.
    network = wired(
        6, dict.fromkeys([(0, 11), (1, 11), (2, 11), (3, 14), (4, 14), (5, 13)], 1), [1] * 10
    )
    scenario = fresh_episodes(Scenario.load(CASES / "both/scenario.json"))
    result = functional_modularity(record_states(network, scenario))
    assert (result.samples, result.changing) == (6000, [0, 1, 2, 3, 4, 5])
    leading = [group.neurons for group in result.top]
    assert sorted(leading) == [[0, 1], [0, 1, 2], [0, 2], [1, 2], [3, 4]]


def test_the_recorded_motors_drive_the_oracles_path():
    states = record_states(
        Network.load(CASES / "both/network.json"), Scenario.load(CASES / "both/scenario.json")
    )
    moves = np.stack([states[..., -2:].sum(axis=2), states[..., -4:-2].sum(axis=2)], axis=2) - 1
    paths = np.array(read(CASES / "both/expected.json")["paths"])
    np.testing.assert_array_equal((paths[:, :-1] + moves) % 20, paths[:, 1:])


def test_too_few_or_too_many_changing_neurons():
    assert functional_modularity(np.zeros((5, 5, 9), bool)).groups_tried == 0
    with pytest.raises(InputError, match="65 neurons change"):
        functional_modularity(sticky(np.random.default_rng(0), 65))
