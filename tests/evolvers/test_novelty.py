import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mtevo_jax as mt
from mtevo_jax.engine.stage import count_evaluations
from tests.support.toys import Arm

novelty = jax.jit(mt.novelty, static_argnames="neighbours")


def plain_novelty(points, others=None, neighbours=15):
    found = []
    for number, point in enumerate(np.float64(points)):
        crowd = np.delete(points, number, axis=0) if others is None else others
        distances = np.linalg.norm(
            np.float64(crowd[np.isfinite(crowd).all(axis=1)]) - point, axis=1
        )
        nearest = np.sort(distances)[:neighbours]
        mean = nearest.mean() if len(nearest) else 0
        found.append(mean if np.isfinite(point).all() else np.nan)
    return found


VALUE = st.sampled_from([0, 1, -2.5, 7, np.nan, np.inf])


@settings(max_examples=30)
@given(st.lists(VALUE, min_size=24, max_size=24), st.sampled_from([1e-30, 1, 1e30]))
@pytest.mark.filterwarnings("ignore:invalid value")
def test_novelty_is_the_mean_distance_to_the_nearest_valid_others(values, scale):
    points = np.float32(np.reshape(values, (12, 2)) * scale)
    for given_points in [(points,), (points[:4], points[4:])]:
        found = novelty(*given_points, neighbours=3)
        np.testing.assert_allclose(found, plain_novelty(*given_points, neighbours=3), 1e-5)


def test_64_bit_descriptors_keep_their_range():
    with jax.enable_x64():
        assert mt.novelty(np.array([[0, 0], [3e200, 4e200]])).tolist() == pytest.approx([5e200] * 2)


def test_many_neighbours_in_many_dimensions():
    points = np.random.default_rng(0).normal(size=(70, 40)).astype("float32")
    np.testing.assert_allclose(
        novelty(points, neighbours=50), plain_novelty(points, None, 50), 1e-5
    )


@pytest.mark.parametrize("dimensions", [1, 2])
def test_passing_over_far_blocks_loses_no_neighbour(dimensions):
    rng = np.random.default_rng(0)
    crowd = (rng.standard_cauchy((900, dimensions)) * rng.choice([1e-3, 1], (900, 1))).round(4)
    crowd[::7], crowd[::50] = crowd[1], np.nan
    crowd = np.float32(crowd)
    np.testing.assert_allclose(novelty(crowd), plain_novelty(crowd), 1e-5)


def at(*places):
    places = jnp.array(places, jnp.float32)[:, None]
    return mt.Population(places, mt.Scores(-places[:, 0], {}, places))


def test_survivors_compete_on_their_novelty_of_today_and_the_oldest_leave_the_archive():
    ga = mt.vector_ga(1, population=3)
    search, first = mt.NoveltySearch(ga, neighbours=1, archive=2, additions=1), at(0, 1, 50)
    state = search.rescore(search.start_from(search.init(mt.key(0)), first.genomes), first.scores)
    assert search.archived(state).scores.descriptor[0].tolist() == [50]
    # 50 was by far the most novel, but it is now in the archive, and a child lies next to it.
    state = search.tell(mt.key(0), state, at(50.5, 10, 30))
    held = search.population(state)
    assert held.genomes[:, 0].tolist() == [30, 10, 0]
    assert held.scores.fitness.tolist() == [-30, -10, 0]
    state = search.tell(mt.key(0), state, at(np.nan, 90, 11))
    archive = search.archived(state)
    assert archive.genomes[:, 0].tolist() == [90, 30]
    assert archive.scores.parts["novelty"].tolist() == [40, 20]


@pytest.mark.slow
def test_novelty_spreads_a_population_that_fitness_gathers_and_an_objective_does_both():
    ga = mt.vector_ga(4, population=32)
    nsga = mt.vector_ga(4, population=32, select=mt.crowded_tournament, survive=mt.keep_fronts)
    searches = [ga, mt.NoveltySearch(ga, 4), mt.NoveltySearch(nsga, 4, objective=True)]
    mt.check_evolver(searches[1], Arm())
    results = [mt.evolve(mt.key(0), one, [mt.Stage(Arm(), 60)])[0] for one in searches]
    fitness, alone, both = (mt.novelty(one.population.scores.descriptor).mean() for one in results)
    assert min(alone, both) > 5 * fitness
    assert results[2].history.best.fitness[-1] > results[1].history.best.fitness[-1]
    for result in results[1:]:
        true, _ = Arm().evaluate(mt.key(0), result.population.genomes, None)
        jax.tree.map(
            lambda *pair: np.testing.assert_allclose(*pair, 1e-4, 1e-5),
            true,
            result.population.scores,
        )
        assert result.champion.scores.fitness == result.history.champion.fitness[-1]
        assert result.champion.scores.fitness >= result.history.best.fitness.max()
        assert np.isfinite(result.archive.scores.fitness).sum() == 61 * 5


def test_under_noise_only_survivors_are_scored_again():
    noisy = Arm(noise=1.0, deterministic=False)
    elitist, plain = mt.vector_ga(4, population=8), mt.vector_ga(4, population=8, elites=2)
    assert count_evaluations(mt.NoveltySearch(elitist), noisy) == (8, 16, 8)
    assert count_evaluations(mt.NoveltySearch(plain), noisy) == (8, 10, 8)


@pytest.mark.slow
def test_a_loop_of_ones_own_needs_no_problem():
    search = mt.NoveltySearch(mt.vector_ga(4, population=8), neighbours=2)

    def generation(state, key):
        genomes, state = mt.ask(key, search, state)
        return mt.tell(key, search, state, genomes, Arm().evaluate(key, genomes, None)[0]), None

    state, _ = jax.lax.scan(generation, mt.init(mt.key(0), search), jax.random.split(mt.key(0), 3))
    assert search.describe(state)["archived"] == 15


@pytest.mark.slow
def test_a_strategy_works_unless_it_keeps_survivors_without_their_descriptors():
    algorithms = pytest.importorskip("evosax.algorithms")
    snes, de = (
        mt.NoveltySearch(mt.Evosax(kind(8, solution=jnp.zeros(4))))
        for kind in (algorithms.SNES, algorithms.DifferentialEvolution)
    )
    (result,) = mt.evolve(mt.key(0), snes, [mt.Stage(Arm(), 3)])
    assert result.history.evolver["archived"].tolist() == [5, 10, 15, 20]
    with pytest.raises(ValueError, match="needs the descriptor of each member"):
        mt.evolve(mt.key(0), de, [mt.Stage(Arm(), 3)])


@pytest.mark.parametrize("outlier", [1e18, 1e20, 3e38, -3e38])
@pytest.mark.parametrize("scale", [1, 1e-25])
def test_one_huge_descriptor_changes_no_other_novelty(outlier, scale):
    points = np.float32([*scale * np.random.default_rng(0).random((99, 2)), [outlier, 0]])
    np.testing.assert_allclose(novelty(points), plain_novelty(points), 1e-5)
