import pytest

from mtevo_jax.worlds.grid.network import Network


@pytest.mark.parametrize(
    ("rows", "columns", "own_senses", "fault"),
    [
        (2, 19, {}, "at least 4 for the outputs"),
        (4, 14, {}, "needs 21, for 17 senses"),
        (4, 23, {}, "needs 21, for 17 senses"),
        (4, 21, {"smell": 2}, "needs 23, for 19 senses"),
    ],
)
def test_a_network_must_fit_the_robots_senses_and_motors(rows, columns, own_senses, fault):
    weights, thresholds = [[0] * columns] * rows, [0.0] * rows
    with pytest.raises(ValueError, match=fault):
        Network(kind="threshold", weights=weights, thresholds=thresholds, own_senses=own_senses)
