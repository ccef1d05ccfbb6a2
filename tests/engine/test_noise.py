"""Under noise no evolver lives on lucky old scores, and one that keeps none does no more work."""

import jax
import numpy as np
import pytest

import mtevo_jax as mt
from examples.own_problem import HillClimbers


@mt.pytree
class Lottery:
    deterministic = False

    def init(self, key):
        return None

    def evaluate(self, key, genomes, state):
        luck = jax.random.fold_in(key, genomes.sum().view("int32"))
        return mt.Scores(jax.random.normal(luck, (len(genomes),))), state


@pytest.mark.newest
@pytest.mark.parametrize(
    "evolver",
    [
        mt.vector_ga(3, population=20),
        HillClimbers(),
        mt.on_islands(mt.vector_ga(3, population=8), 3),
    ],
    ids=["ga", "a user's own", "islands"],
)
@pytest.mark.slow
def test_on_pure_noise_the_scores_do_not_climb(evolver):
    mt.check_evolver(evolver, Lottery())
    (stage,) = mt.evolve(mt.key(0), evolver, [mt.Stage(Lottery(), 200)])
    mean = np.asarray(stage.history.mean)
    assert mean[150:].mean() == pytest.approx(mean[1:50].mean(), abs=0.15)
    assert mean[150:].mean() < 1  # the better half of fresh draws averages 0.8
    assert 70 < (np.diff(stage.history.best.fitness) < 0).sum() < 130


@pytest.mark.newest
@pytest.mark.parametrize(
    "evolver", [mt.vector_ga(3, elites=5), mt.neat_evolver(1, 1, population=4, robots=2)]
)
def test_an_evolver_that_keeps_no_old_score_is_not_scored_twice(evolver):
    found, key = [], mt.key(0)
    jax.eval_shape(lambda: found.append(evolver.has_survivors(evolver.init(key))))
    assert found == [False]
