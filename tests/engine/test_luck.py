"""Under noise, what is reported comes from evaluations that selected nothing."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mtevo_jax as mt
from mtevo_jax.api.loading import load_study
from tests.support.studies import Here, needs_evosax
from tests.support.toys import Arm, Luck

pytestmark = pytest.mark.slow

SQUARE = [(-1, 1)] * 2
SEARCHES = {
    "MAP-Elites": lambda: mt.map_elites(SQUARE, 3),
    "novelty and fitness": lambda: mt.NoveltySearch(
        mt.vector_ga(3, population=40), archive=200, additions=10
    ),
}


def test_an_archive_of_pure_noise_has_a_qd_score_near_zero_all_along():
    (result,) = mt.evolve(mt.key(0), mt.map_elites(SQUARE, 3), [mt.Stage(Luck(), 300)])
    history = jax.device_get(result.history.evolver)
    deviations = history["qd_score"] / np.sqrt(1024 * history["coverage"])
    assert history["coverage"][-1] > 0.9
    assert abs(deviations.mean()) < 4 / np.sqrt(301)
    assert 0.8 < deviations.std() < 1.2
    assert jnp.nansum(result.archive.scores.fitness) == pytest.approx(history["qd_score"][-1], 1e-3)


@pytest.mark.parametrize("name", SEARCHES)
def test_the_champions_and_archives_of_pure_noise_score_zero_on_average(name):
    def run(key):
        (result,) = mt.evolve(key, SEARCHES[name](), [mt.Stage(Luck(), 20)])
        return result.champion.scores.fitness, jnp.nanmean(result.archive.scores.fitness)

    champions, archives = jax.jit(jax.vmap(run))(jax.random.split(mt.key(0), 64))
    assert abs(champions.mean()) < 4 / np.sqrt(64)  # the luckiest would score 2 or 3
    assert abs(archives.mean()) < 0.05


def test_a_noisy_archives_champion_is_truly_among_its_best():
    search, problem = mt.map_elites(SQUARE, 4, grid=[8, 8]), Arm(noise=0.5, deterministic=False)
    (result,) = mt.evolve(mt.key(0), search, [mt.Stage(problem, 200)])
    elites = result.archive.genomes[np.isfinite(result.archive.scores.fitness)]
    assert result.champion.genomes.std() <= np.quantile(elites.std(axis=1), 0.25)


@needs_evosax
@pytest.mark.parametrize("islands", [1, 2])
def test_an_evolution_strategys_champion_is_its_mean(islands):
    from evosax.algorithms import Sep_CMA_ES

    strategy = mt.Evosax(Sep_CMA_ES(population_size=16, solution=jnp.zeros(4)))
    evolver = mt.on_islands(strategy, islands) if islands > 1 else strategy
    (result,) = mt.evolve(mt.key(0), evolver, [mt.Stage(Luck(), 0)])
    assert result.champion.genomes.tolist() == [0] * 4  # where it starts, and no sample lies
    assert abs(result.champion.scores.fitness) < 1 < result.history.best.fitness[0]
    (exact,) = mt.evolve(mt.key(0), evolver, [mt.Stage(Arm(), 3)])
    assert exact.champion.scores.fitness == exact.history.best.fitness.max()


def test_a_studys_archive_holds_no_luck(tmp_path):
    keys = {"world": "own", "tasks": {"task": Luck}, "stages": ["task"], "network": {"genes": 3}}
    keys |= {"evolver": "map-elites", "map_elites": {"qd_offset": 10}, "name": "luck"}
    Here().run_study(load_study(keys | {"replicates": 1, "generations": 100}), tmp_path)
    results = mt.load_results(tmp_path)
    fitness = results.archive("luck").fitness
    assert abs(fitness.mean()) < 4 / np.sqrt(len(fitness))
    assert results.runs.qd_score[0] == pytest.approx((fitness + 10).sum(), 1e-5)
