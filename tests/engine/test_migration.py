import jax
import jax.numpy as jnp
import numpy as np
import pytest

from mtevo_jax.core.draws import named_key
from mtevo_jax.core.population import Islands, Population, Scores
from mtevo_jax.engine.islands import Archipelago, all_to_all, isolated, migrate, random_peer, ring
from tests.support.checks import assert_follows
from tests.support.toys import real_ga

KEY = named_key(0, "migration")


def migrated(fitness, islands, key=KEY, topology=random_peer):
    population = Population(jnp.arange(len(fitness)), Scores(jnp.array(fitness, jnp.float32), {}))
    return migrate(key, population, Islands(len(fitness), islands), topology)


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


@pytest.mark.parametrize(
    ("topology", "after"),
    [
        (ring, [0, 6, 2, 3, 4, 0, 6, 7, 3]),
        (all_to_all, [0, 3, 6, 3, 0, 6, 6, 3, 0]),
        (isolated, [*range(9)]),
    ],
)
def test_a_topology_says_who_sends_to_whom(topology, after):
    assert migrated([7, 0, 1, 8, 3, 2, 9, 5, 4], 3, topology=topology).genomes.tolist() == after


def test_a_hundred_over_three_robots_stay_a_hundred_and_apart():
    apart = Archipelago([real_ga(34, 0), real_ga(33, 0)], (1, 2))
    homes = jnp.repeat(jnp.array([0.0, 100, 200]), np.array([34, 33, 33]))

    @jax.jit
    def generation(homes):
        state = apart.adopt(apart.init(KEY), Population(homes, Scores(-homes)))
        genomes, state = apart.ask(KEY, state)
        return apart.population(apart.tell(KEY, state, Population(genomes, Scores(-genomes))))

    assert (generation(homes).genomes.round() == homes).all()


def test_each_island_picks_any_other_alike():
    taken = jax.vmap(lambda key: migrated([1, 0] * 4, 4, key).genomes[1::2] // 2)(
        jax.random.split(KEY, 3000)
    )
    assert_follows([np.bincount(column, minlength=4) for column in taken.T], 1 - np.eye(4))


def test_a_remainder_goes_to_the_first_islands_and_padding_never_comes_back():
    islands = Islands(100, 3)
    assert islands.sizes.tolist() == [34, 33, 33]
    assert islands.gather(islands.spread(np.arange(100))).tolist() == list(range(100))
