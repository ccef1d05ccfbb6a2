import numpy as np
import pytest
from scipy.signal import lfilter
from statsmodels.tsa.stattools import acf

from mtevo_jax.core.draws import named_key
from mtevo_jax.worlds.grid.analysis.landscape import _walk_on, autocorrelation, walk_from
from mtevo_jax.worlds.grid.network import Network
from mtevo_jax.worlds.grid.problem import to_genomes
from mtevo_jax.worlds.grid.scenario import Scenario
from tests.support import oracle
from tests.support.samples import CASES, read


@pytest.mark.parametrize("memory", [0.9, 0.5, 0.0, -0.6])
def test_an_autoregressive_process_has_powers_of_its_coefficient(memory):
    series = 7 + lfilter([1], [1, -memory], np.random.default_rng(0).normal(size=400_000))
    assert autocorrelation(series) == pytest.approx(memory ** np.arange(1, 6), abs=0.006)


def test_it_is_the_usual_estimator():
    series = np.random.default_rng(1).random(50).cumsum().astype(np.float32)
    assert autocorrelation(series) == pytest.approx(acf(series.astype(float), nlags=5)[1:])


def test_a_flat_walk_has_none():
    assert autocorrelation(np.full(10_001, 0.1, np.float32)) is None


def test_a_walk_mutates_one_gene_a_step_and_the_oracle_confirms_its_scores():
    network, scenario = (CASES / "both" / name for name in ("network.json", "scenario.json"))
    quality = walk_from(Network.load(network), Scenario.load(scenario), walks=2, steps=200, seed=3)
    assert quality.shape == (2, 201)
    assert (quality[0] != quality[1]).any()

    key, networks, stretches = named_key(3, "walks"), to_genomes(*[Network.load(network)] * 2), []
    for _ in range(2):
        key, networks, visited = _walk_on(key, networks)
        stretches.append(np.concatenate([visited.weights(), visited.thresholds[..., None]], -1))
    genes = np.concatenate(stretches)[:, 1]
    assert set((np.diff(genes, axis=0) != 0).sum(axis=(1, 2))) == {1}
    assert genes[0, :, :-1].tolist() == read(network)["weights"]
    for step in (0, 1, 30, 127, 128, 200):
        there = {"weights": genes[step, :, :-1].tolist(), "thresholds": genes[step, :, -1].tolist()}
        expected = oracle.evaluate(there, read(scenario), "both")["quality"]
        assert quality[1, step] == pytest.approx(expected, abs=1e-6)
