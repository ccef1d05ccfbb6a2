import jax
import jax.numpy as jnp
import numpy as np
import pytest
from pymoo.indicators.hv import HV
from pymoo.operators.survival.rank_and_crowding.metrics import calc_crowding_distance
from pymoo.util.nds.non_dominated_sorting import NonDominatedSorting

import mtevo_jax as mt
from mtevo_jax.evolvers.ga.algorithm import crowding_distances

ranks_of = jax.jit(mt.non_dominated_ranks)


@pytest.mark.parametrize("objectives", [2, 3, 5])
@pytest.mark.parametrize("levels", [2, 6, 2**20])
def test_ranks_and_hypervolume_are_pymoos(objectives, levels):
    """Few levels make many ties. pymoo minimises."""
    rng = np.random.default_rng(levels)
    for _ in range(20):
        points = (rng.integers(0, levels + 1, (40, objectives)) / levels).astype(np.float32)
        points = points[rng.integers(0, rng.integers(1, 41), 40)]
        _, expected = NonDominatedSorting().do(-points.astype(float), return_rank=True)
        assert ranks_of(points).tolist() == expected.tolist()
        reference = rng.uniform(-0.2, 0.4, objectives)
        assert mt.hypervolume(points, reference) == pytest.approx(
            HV(ref_point=-reference)(-points.astype(float)), abs=1e-12
        )


def test_crowding_is_pymoos_on_each_front():
    points = np.random.default_rng(0).random((60, 3), np.float32)
    ranks = ranks_of(points)
    found = crowding_distances(jnp.asarray(points), ranks)
    for rank in range(3):
        expected = 3 * calc_crowding_distance(points[ranks == rank])  # it takes the mean
        np.testing.assert_allclose(found[ranks == rank], expected, rtol=1e-5)


def test_invalid_points_come_last_and_add_no_volume():
    points = np.array([[1, np.nan], [0, 0], [np.inf, 5], [1, 1]], np.float32)
    assert ranks_of(points).tolist() == [2, 1, 2, 0]
    assert (mt.hypervolume(points), mt.hypervolume([])) == (1, 0)


@pytest.mark.slow
def test_it_spreads_along_a_known_front():
    @mt.pytree
    class Schaffer:
        deterministic = True

        def init(self, key):
            return None

        def evaluate(self, key, genomes, state):
            parts = {"a": -(genomes[:, 0] ** 2), "b": -((genomes[:, 0] - 2) ** 2)}
            return mt.Scores(parts["a"] + parts["b"], parts), None

    ga = mt.vector_ga(1, population=60, select=mt.crowded_tournament, survive=mt.keep_fronts)
    (stage,) = mt.evolve(mt.key(0), ga, [mt.Stage(Schaffer(), 60)])
    points = np.column_stack(list(stage.population.scores.parts.values()))
    assert 0.985 < mt.hypervolume(points, -4.0) / (40 / 3) < 1
