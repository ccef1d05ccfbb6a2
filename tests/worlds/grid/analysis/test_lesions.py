import numpy as np
import pytest

from mtevo_jax.worlds.grid.analysis.lesions import lesion
from mtevo_jax.worlds.grid.network import Network
from mtevo_jax.worlds.grid.scenario import Scenario
from tests.support import oracle
from tests.support.networks import wired
from tests.support.samples import CASES, read


def test_a_network_built_by_hand():
    # H0, H1 and H2 have no links, so they fire from the first step on. O1 fires while H0 is silent,
    # or once it has no link; O0 and O2 always fire, and O3 never, for want of danger. So the robot
    # takes one step east and stops, and without H0 it walks east for ever. H1 and H2 feed nothing.
    network = wired(3, {(4, 17): -1, (6, 9): 1}, [0, 0, 0, 0, 0, 0, 1])
    ramp = Scenario(
        heights=[list(range(41))] * 3, layouts=[{"danger": [[0] * 41] * 3, "starts": [[1, 0]]}]
    )
    result = lesion(network, ramp)
    assert result.neuron.tolist() == [0, 1, 2]
    # Whole: column 1 of 40, and 19 revisits. Without H0: columns 16 to 20, and no revisit.
    assert result.climb_loss == pytest.approx([1 / 40 - 18 / 40, 0, 0], abs=1e-6)
    assert result.avoid_loss == pytest.approx([1 / 20 - 1, 0, 0], abs=1e-6)


@pytest.mark.parametrize(("before", "draws"), [(0, 1), (5, 8)])
def test_losses_are_the_oracles_with_the_links_deleted(before, draws):
    files = CASES / "both" / "network.json", CASES / "both" / "scenario.json"
    network, scenario = map(read, files)

    def parts(removed):
        weights = np.array(network["weights"])
        weights[removed] = 0
        weights[:, [17 + neuron for neuron in removed]] = 0
        scores = oracle.evaluate(network | {"weights": weights.tolist()}, scenario, "both")
        return np.array([scores["climb"], scores["avoid"]])

    result = lesion(Network.load(files[0]), Scenario.load(files[1]), before, draws=8)
    remaining = result.neuron.reshape(draws, 22 - before)
    assert len(np.unique(remaining, axis=0)) == draws
    gone = sorted(set(range(22)) - set(remaining[-1].tolist()))
    assert len(gone) == before
    expected = [parts(gone) - parts([*gone, neuron]) for neuron in remaining[-1]]
    losses = np.column_stack([result.climb_loss, result.avoid_loss])
    assert losses[-len(expected) :] == pytest.approx(np.array(expected), abs=1e-6)
    assert np.any(expected)


def test_there_must_be_a_neuron_left_to_remove():
    with pytest.raises(ValueError, match="3 hidden neurons leave none"):
        lesion(wired(3, {}, [0] * 7), Scenario.load(CASES / "both/scenario.json"), 3)
