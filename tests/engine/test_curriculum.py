import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from mtevo_jax.core.draws import named_key
from mtevo_jax.core.pytree import concatenate, take
from mtevo_jax.engine.evolving import Stage, evolve
from mtevo_jax.engine.stage import advance, begin_stage, step
from tests.support.checks import assert_same
from tests.support.toys import Near, Scripted, real_ga

KEY = named_key(0, "engine")
run = jax.jit(evolve)


@pytest.mark.parametrize("generation", [0, 1, 3])
def test_the_champion_is_the_best_ever_seen(generation):
    script = jnp.full((4, 3), 9.0).at[generation, 1].set(1.25)
    (result,) = run(KEY, Scripted(script), [Stage(Near(1.0), 3)])
    assert (result.champion.genomes, result.champion.scores.fitness) == (1.25, -0.25)
    assert result.champion.scores.parts["distance"] == 0.25


def test_under_noise_the_champion_is_the_last_generations_best():
    script = jnp.array([[1.0, 9], [9, 9], [9, 5]])
    (result,) = run(KEY, Scripted(script), [Stage(Near(1.0, 0.01, deterministic=False), 2)])
    assert result.champion.genomes == 5


def test_invalid_scores_are_counted_and_never_champion():
    script = jnp.array([[3, np.nan, 1, np.inf], [np.nan] * 4, [2, 4, 2, 4]])
    (result,) = run(KEY, Scripted(script), [Stage(Near(0.0), 2)])
    assert result.champion.genomes == 1
    assert result.history.invalid.tolist() == [2, 4, 0]
    np.testing.assert_array_equal(result.history.mean, [-2, np.nan, -3])
    np.testing.assert_array_equal(result.history.best.fitness, [-1, np.nan, -2])


def test_a_new_stage_scores_the_population_it_is_handed_afresh():
    first, second = run(KEY, real_ga(), [Stage(Near(0.5), 20), Stage(Near(50.0), 0)])
    np.testing.assert_array_equal(second.population.genomes, first.population.genomes)
    afresh = -np.abs(first.population.genomes - 50)
    np.testing.assert_array_equal(second.population.scores.fitness, afresh)
    assert second.champion.scores.fitness == second.history.best.fitness[0] == afresh.max()
    assert second.history.mean[0] == pytest.approx(afresh.mean())


@pytest.mark.slow
def test_a_run_of_nan_leaves_the_others_in_its_batch_untouched():
    def towards(target):
        return evolve(KEY, real_ga(), [Stage(Near(target), 10)])[0]

    batch = jax.jit(jax.vmap(towards))(jnp.array([2.0, np.nan]))
    assert_same(take(batch, 0), jax.jit(towards)(jnp.float32(2)))
    assert batch.history.invalid[1].tolist() == [20] + [22] * 10


def test_chunks_and_single_steps_give_the_same_as_one_go_from_one_trace():
    parts = KEY, real_ga(), Near(2.0, noise=0.1)
    start, _ = jax.jit(begin_stage)(*parts, real_ga().init(KEY))
    chex.clear_trace_counter()
    go = jax.jit(chex.assert_max_traces(lambda state, n: advance(*parts, state, n, 12), n=1))
    whole = go(start, jnp.int32(12))
    assert whole[0].problem == 13  # the problem's state went through every evaluation

    state, rows = start, []
    for count in (5, 4, 3):
        state, history = go(state, jnp.int32(count))
        rows.append(take(history, slice(count)))
    assert_same((state, concatenate(*rows)), whole)

    state, one = start, jax.jit(step)
    for _ in range(12):
        state, _ = one(*parts, state)
    assert_same(state, whole[0])


def test_stages_and_generations_draw_different_numbers():
    noise = Stage(Near(0.0, noise=1.0), 5)
    results = run(KEY, Scripted(jnp.zeros((11, 1))), [noise, noise])
    assert len({float(value) for result in results for value in result.history.mean}) == 12
