import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from mtevo_jax.core.draws import named_key
from mtevo_jax.core.population import Population, Scores
from mtevo_jax.engine.evolving import Stage, evolve
from tests.support.toys import Near, real_ga

KEY = named_key(0, "algorithm")


def population(genomes, fitness):
    return Population(jnp.array(genomes, jnp.float32), Scores(jnp.array(fitness, jnp.float32), {}))


def test_the_best_survive_a_parent_wins_a_tie_and_newcomers_always_enter():
    parents = population([0, 1, 2, 3], [5, 1, 3, 0])
    candidates = population([10, 11, 12, 13, 20], [3, 9, 2, np.nan, -1])
    survivors = real_ga(size=4, newcomers=1).tell(KEY, parents, candidates)
    assert survivors.genomes.tolist() == [11, 0, 2, 20]
    assert survivors.scores.fitness.tolist() == [9, 5, 3, -1]


def test_children_come_from_the_operators_that_were_handed_in():
    ga = real_ga(
        size=3,
        newcomers=2,
        select=lambda key, scores, count: jnp.array([2, 1, 0, 2]),
        crossover=lambda key, mothers, fathers: (mothers + fathers, mothers - fathers),
        mutate=lambda key, genomes: 10 * genomes,
        sample=lambda key, count: jnp.full(count, -7.0),
    )
    candidates, _ = jax.jit(lambda ga, state: ga.ask(KEY, state))(
        ga, population([1, 2, 4], [0] * 3)
    )
    assert candidates.tolist() == [60, 50, 20, -7, -7]


@pytest.mark.parametrize(("size", "newcomers"), [(2, 0), (3, 0), (25, 2), (101, 10)])
def test_any_population_keeps_its_size(size, newcomers):
    (result,) = jax.jit(evolve)(KEY, real_ga(size, newcomers), [Stage(Near(3.0), 30)])
    assert result.population.genomes.shape == (size,)
    assert (np.diff(result.history.best.fitness) >= 0).all()
    assert result.history.best.fitness[-1] > result.history.best.fitness[0] + 0.5


def test_an_operators_name_is_refused_at_once():
    # The tests' own checks of types would refuse it first, so it is put in behind them.
    object.__setattr__(ga := real_ga(5, 0), "select", "nsga-ii")
    with pytest.raises(TypeError, match="select cannot be the text 'nsga-ii'"):
        ga.__post_init__()


def test_newcomers_must_leave_a_place_for_a_survivor():
    with pytest.raises(ValueError, match="newcomers must be from 0 to size - 1 = 4"):
        real_ga(size=5, newcomers=5)


def test_under_noise_only_elites_outlive_a_generation_and_on_new_scores():
    ga = dataclasses.replace(real_ga(4, 0, mutate=lambda key, genomes: genomes + 10), elites=2)
    state = Population(jnp.arange(4.0), Scores(jnp.array([5.0, 9, 7, 8])))
    genomes, state = ga.ask(named_key(0), state)
    assert genomes[4:].tolist() == [1, 3]
    after = ga.tell(
        named_key(0), state, Population(genomes, Scores(jnp.array([1.0, 2, 3, 4, 0, 6])))
    )
    assert after.genomes.tolist() == [3, *genomes[3:0:-1].tolist()]
    assert after.scores.fitness.tolist() == [6, 4, 3, 2]
