import itertools

import numpy as np
import pytest

from mtevo_jax.worlds.grid.analysis.topology import rewire, topological_modularity
from mtevo_jax.worlds.grid.network import Network
from tests.support.checks import assert_uniform
from tests.support.networks import wired
from tests.support.samples import random_network


@pytest.mark.parametrize("density", [0.1, 0.9])
def test_rewiring_keeps_every_degree_and_makes_no_self_loop(density):
    rng = np.random.default_rng(0)
    links = np.pad(np.array(random_network(rng, 22, density)["weights"]) != 0, [(17, 0), (0, 0)])
    for other in rewire(links, 5, rng):
        assert (other.sum(axis=0) == links.sum(axis=0)).all()
        assert (other.sum(axis=1) == links.sum(axis=1)).all()
        assert not other.diagonal().any()
        assert (other != links).sum() > 100


def test_rewiring_is_uniform_over_the_networks_with_those_degrees():
    ring = np.roll(np.eye(5, dtype=bool), 1, axis=1)
    _, counts = np.unique(rewire(ring, 4000, np.random.default_rng(0)), axis=0, return_counts=True)
    assert len(counts) == 44  # the derangements of five
    assert_uniform(counts)


def test_planted_modules_are_found():
    rng = np.random.default_rng(0)
    modules = [[*range(9), *range(17, 30)], [*range(9, 17), *range(30, 43)]]
    links = {
        (target - 17, source): 1
        for module in modules
        for target, source in itertools.permutations(module, 2)
        if target >= 17 and rng.random() < 0.6
    }
    bridge = {(12, 30): 1, (13, 29): -1}
    result = topological_modularity(wired(22, links | bridge, [0] * 26))
    assert result.communities == modules
    assert result.links == len(links) + 2
    assert result.measures["modularity"].observed == pytest.approx(0.5, abs=0.02)
    assert result.measures["sense_separation"].observed == 1
    assert {measure.p for measure in result.measures.values()} == {1 / 40}
    assert np.argmax(result.betweenness) in (29, 30)


def test_random_wiring_is_not_called_modular():
    rng = np.random.default_rng(0)
    results = [
        topological_modularity(Network(**random_network(rng, 12, 0.4)), nulls=19, seed=seed)
        for seed in range(20)
    ]
    for name in results[0].measures:
        p = np.array([result.measures[name].p for result in results])
        assert (p <= 0.05).sum() <= 4  # one is expected
        assert 0.3 < p.mean() < 0.75


def test_a_network_with_no_links_has_no_topology():
    assert topological_modularity(wired(2, {}, [0] * 6)) is None
