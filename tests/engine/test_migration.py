import jax
import jax.numpy as jnp
import numpy as np
import pytest

from mtevo_jax.core.draws import named_key
from mtevo_jax.core.islands import Islands
from mtevo_jax.core.population import Population, Scores
from mtevo_jax.engine.migration import from_random_peer
from tests.support.checks import assert_follows

KEY = named_key(0, "migration")


def migrated(fitness, islands, key=KEY):
    population = Population(jnp.arange(len(fitness)), Scores(jnp.array(fitness, jnp.float32), {}))
    return from_random_peer(key, population, Islands(len(fitness), islands))


@pytest.mark.parametrize(
    ("fitness", "islands", "after"),
    [
        ([5, 1, 3, 2, 9], 2, [0, 4, 2, 0, 4]),  # all at once: the 9 does not come back
        ([5, 4, 4, 4, 0], 2, [0, 1, 2, 3, 0]),  # a migrant that only ties is refused
        ([1, 0, 0, 2, np.nan], 2, [0, 1, 3, 3, 0]),
        ([5, 1, 3], 1, [0, 1, 2]),
    ],
)
def test_a_peers_best_replaces_the_worst_if_it_is_better(fitness, islands, after):
    result = migrated(fitness, islands)
    assert result.genomes.tolist() == after
    np.testing.assert_array_equal(result.scores.fitness, np.array(fitness)[after])


def test_each_island_picks_any_other_alike():
    taken = jax.vmap(lambda key: migrated([1, 0] * 4, 4, key).genomes[1::2] // 2)(
        jax.random.split(KEY, 3000)
    )
    assert_follows([np.bincount(column, minlength=4) for column in taken.T], 1 - np.eye(4))


def test_a_remainder_goes_to_the_first_islands_and_padding_never_comes_back():
    islands = Islands(100, 3)
    assert islands.sizes.tolist() == [34, 33, 33]
    assert islands.gather(islands.spread(np.arange(100))).tolist() == list(range(100))
