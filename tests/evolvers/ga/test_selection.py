import jax
import jax.numpy as jnp
import numpy as np
import pytest

from mtevo_jax.core.draws import named_key
from mtevo_jax.core.population import Population, Scores
from mtevo_jax.evolvers.ga.algorithm import keep_best, roulette
from tests.support.checks import assert_follows

KEY = named_key(0, "selection")
NAN, INF = np.nan, np.inf
spin = jax.jit(roulette, static_argnums=2)


def scores(fitness):
    return Scores(jnp.array(fitness, jnp.float32), {})


@pytest.mark.parametrize(
    ("fitness", "shares"),
    [
        ([0.1, 0.2, 0, 0.7], [1, 2, 0, 7]),
        ([0, 0, 0, 0], [1, 1, 1, 1]),
        ([1, 1, 1.01], [1, 1, 1.01]),
        ([-3, -1, 0, 1], [0, 2, 3, 4]),
        ([-2, -2, -2, -2], [1, 1, 1, 1]),
        ([1, NAN, 3, -INF], [1, 0, 3, 0]),
        ([-1, NAN, -3, -2], [2, 0, 0, 1]),
        ([0, NAN, 0, INF], [1, 0, 1, 0]),
        ([NAN] * 4, [1, 1, 1, 1]),
        ([1e-30, 2e-30, 3e-30, 0], [1, 2, 3, 0]),
        ([1e37, 2e37, 3e37, 0], [1, 2, 3, 0]),
        (range(1000), range(1000)),
    ],
)
def test_roulette_draws_in_proportion(fitness, shares):
    drawn = spin(KEY, scores(fitness), 100_000)
    assert_follows(np.bincount(drawn, minlength=len(fitness)), np.array(shares, float))


def test_roulette_always_draws_the_only_fit_individual():
    assert set(spin(KEY, scores([0, 0, 0, 1]), 100_000).tolist()) == {3}


def test_the_two_parents_of_a_pair_are_independent():
    drawn = np.asarray(spin(KEY, scores([1, 2, 3, 4]), 100_000))
    assert_follows(np.bincount(4 * drawn[0::2] + drawn[1::2]), np.outer([1, 2, 3, 4], [1, 2, 3, 4]))


def test_survival_is_a_stable_sort():
    fitness = np.random.default_rng(0).integers(-3, 4, 200).astype(np.float32)
    fitness[::7] = -0.0
    kept = jax.jit(keep_best, static_argnums=2)(KEY, scores(fitness), 150)
    assert kept.tolist() == np.argsort(-fitness, kind="stable")[:150].tolist()


def test_invalid_scores_rank_last():
    mixed = scores([1, NAN, 3, -INF, INF, -5])
    assert keep_best(KEY, mixed, 6).tolist() == [2, 0, 5, 1, 3, 4]
    assert Population(jnp.arange(6), mixed).best().genomes == 2
