"""Scores of any size and width rank, average and share out as ordinary ones do."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mtevo_jax as mt
from mtevo_jax.core.arithmetic import ordered_mean
from mtevo_jax.core.formatting import mean_score
from mtevo_jax.runner.plan import front_of
from tests.support.checks import assert_same

LIMITS, KEY = np.finfo(np.float32), jax.random.key(0)


@mt.pytree
class Scaled:
    """The same problem at any scale. A genome whose first gene is negative gets `penalty`."""

    scale: jax.Array
    offset: float = 0.0
    penalty: float | None = None
    deterministic = True

    def init(self, key):
        return None

    def evaluate(self, key, genomes, state):
        genes = genomes if isinstance(genomes, jax.Array) else genomes.links.weight
        fitness = self.offset + self.scale * (jnp.round(64 * jnp.tanh(genes[:, 0])) / 64)
        if self.penalty is not None:
            fitness = jnp.where(genes[:, 0] < 0, self.penalty, fitness)
        return mt.Scores(fitness), state


def test_the_mean_is_finite_under_the_lowest_penalty():
    problem = Scaled(jnp.float32(1), penalty=LIMITS.min)
    (stage,) = mt.evolve(mt.key(0), mt.vector_ga(3, population=20), [mt.Stage(problem, 0)])
    right = np.asarray(stage.population.scores.fitness, float).mean()
    assert stage.history.mean[0] == pytest.approx(right, rel=1e-6)


@pytest.mark.parametrize("count", [1, 7, 30, 1000])
@pytest.mark.parametrize("value", [LIMITS.min, LIMITS.max, LIMITS.tiny, np.float16(6e4)])
def test_the_mean_of_equal_values_is_that_value(value, count):
    values = np.full(count, value)
    assert ordered_mean(jnp.asarray(values), count) == pytest.approx(value, rel=1e-6, abs=0)
    assert mean_score(values) == pytest.approx(value, rel=1e-3, abs=0)


@pytest.mark.parametrize(
    "evolver",
    [
        mt.vector_ga(2, population=12, select=mt.roulette),
        mt.neat_evolver(1, 1, population=12, spare_nodes=2, compatibility_threshold=0.3),
    ],
    ids=["roulette", "neat"],
)
@pytest.mark.slow
def test_evolution_is_the_same_at_either_end_of_the_floats(evolver):
    @jax.jit
    def genomes(scale):
        return mt.evolve(mt.key(0), evolver, [mt.Stage(Scaled(scale), 6)])[0].population.genomes

    usual = genomes(jnp.float32(1))
    assert_same(genomes(jnp.float32(2.0**127)), usual)
    assert_same(genomes(jnp.float32(2.0**-120)), usual)


@pytest.mark.slow
def test_64_bit_scores_keep_their_digits_in_a_roulette_a_tell_and_an_until():
    with jax.enable_x64(True):
        for fitness in (1e300 * jnp.array([0, 1.0]), 1e-300 * jnp.arange(2), -1e9 + jnp.arange(2)):
            assert (mt.roulette(KEY, mt.Scores(fitness), 20) == 1).all()

        ga = mt.vector_ga(1, population=4)
        genomes, state = mt.ask(KEY, ga, mt.init(KEY, ga))
        state = mt.tell(KEY, ga, state, genomes, 1e9 + jnp.arange(4))
        assert ga.population(state).scores.fitness.tolist() == [1e9 + n for n in (3, 2, 1, 0)]

        stage = mt.Stage(Scaled(jnp.float64(1), 1e9), 3, until=1e9 + 2)
        assert mt.evolve(KEY, ga, [stage])[0].generations == 3


def test_an_own_grid_task_survives_the_lowest_penalty_and_a_weight_of_nothing():
    small = {"rows": 5, "columns": 7, "layouts": 3, "starts_per_layout": 10}
    networks = mt.ThresholdDecoder(0)(jnp.ones((2, 4 * 22)))

    def fitness(task, **settings):
        problem = mt.grid_problem(task, **small, **settings)
        return jax.jit(type(problem).score)(problem, networks)

    lowest = fitness("t", tasks={"t": lambda path: np.finfo("f").min}).fitness
    np.testing.assert_allclose(lowest, LIMITS.min, rtol=1e-6)
    mixed = fitness("m", tasks={"t": lambda path: jnp.nan}, mixes={"m": {"climb": 1, "t": 0}})
    np.testing.assert_array_equal(mixed.fitness, mixed.parts["climb"])


@pytest.mark.slow
def test_a_flat_objective_changes_no_survivor():
    x = jnp.array([0.11, 0, 0.1, 1, 0.5, 0.12])
    two = mt.keep_fronts(KEY, mt.Scores(x, {"a": x, "b": 1 - x}), 3)
    three = mt.keep_fronts(KEY, mt.Scores(x, {"a": x, "b": 1 - x, "c": jnp.ones(6)}), 3)
    huge = mt.keep_fronts(KEY, mt.Scores(x, {"a": (2 * x - 1) * LIMITS.max, "b": 1 - x}), 3)
    assert two.tolist() == three.tolist() == huge.tolist() == [1, 3, 4]


@pytest.mark.parametrize("invalid", [np.nan, -np.inf, np.inf])
def test_an_invalid_fitness_ranks_last_and_is_on_no_front_and_in_no_volume(invalid):
    parts = {"a": jnp.array([9.0, 1, 2, 0.5]), "b": jnp.array([9.0, 2, 1, 0.5])}
    scores = mt.Scores(jnp.array([invalid, 0, 0, 0]), parts)
    assert mt.keep_fronts(KEY, scores, 4).tolist()[-1] == 0
    assert np.mean(mt.crowded_tournament(KEY, scores, 1000) == 0) < 0.1

    population = jax.device_get(mt.Population(jnp.arange(4), scores))
    volume, text = front_of(population, {"a": 0, "b": 0}, int)
    assert volume == 3 and '"genome":0' not in text
    assert front_of(mt.take(population, slice(1)), {"a": 0, "b": 0}, int)[0] == 0
    assert mt.hypervolume([[invalid], [2]]) == 2


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_a_hypervolume_may_lie_outside_the_range_of_its_points(scale):
    part = jnp.full(1, scale)
    population = jax.device_get(
        mt.Population(jnp.zeros(1), mt.Scores(part, {"a": part, "b": part}))
    )
    assert front_of(population, {"a": 0, "b": 0}, int)[0] == pytest.approx(scale**2, abs=0)


def test_weights_are_rounded_to_the_nearest_link():
    weights = jnp.array([[0.1, -0.4, 0.6, -0.9, 3.0, 0.0]])
    assert mt.from_weights(weights, jnp.zeros(1)).weights().tolist() == [[0, 0, 1, -1, 1, 0]]
