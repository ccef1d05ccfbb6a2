"""The public functions, as a user composes them."""

import json
import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mtevo_jax as mt
from tests.support.checks import assert_same
from tests.support.toys import Near, real_ga


def sphere(genomes):
    return -(genomes**2).sum(axis=1)


@pytest.mark.newest
@pytest.mark.parametrize(
    ("make_key", "x64"), [(mt.key, True), (jax.random.key, False), (jax.random.PRNGKey, True)]
)
def test_ask_and_tell_compose_with_jit_vmap_and_scan(make_key, x64):
    def run(key, sd):
        ga = mt.on_islands(mt.vector_ga(3, population=9, mutation_sd=sd), 2, mt.ring)

        def generation(state, key):
            ask_key, tell_key = jax.random.split(key)
            genomes, state = mt.ask(ask_key, ga, state)
            return mt.tell(tell_key, ga, state, genomes, sphere(genomes).astype(float)), None

        state, _ = jax.lax.scan(generation, mt.init(key, ga), jax.random.split(key, 80))
        return ga.population(state).best().scores.fitness

    with jax.enable_x64(x64):
        still, moving = jax.jit(jax.vmap(run, (None, 0)))(make_key(0), jnp.array([0, 0.2]))
    assert still < moving > -1e-3


def test_importing_and_building_parts_changes_no_jax_setting():
    script = """
import os, jax
before = dict(jax.config.values), dict(os.environ)
import mtevo_jax as mt
assert all(getattr(mt, name) is not None for name in mt.__all__)
assert mt.evolve.__module__ == "mtevo_jax.engine.evolving"
assert (dict(jax.config.values), dict(os.environ)) == before
"""
    subprocess.run([sys.executable, "-c", script], check=True, env=os.environ)


@pytest.mark.slow
def test_a_stage_ends_at_its_quality_plainly_and_for_each_mapped_run():
    def run(key, until):
        return mt.evolve(key, real_ga(), [mt.Stage(Near(4.0), 60, until), mt.Stage(Near(0.0), 3)])

    whole = run(mt.key(1), None)[0].history.best.fitness
    levels = jnp.array([-9, -2, -1, 1.0])
    mapped = jax.jit(jax.vmap(run, (None, 0)))(mt.key(1), levels)
    ends = [0, int(np.argmax(whole >= -2)), int(np.argmax(whole >= -1)), 60]
    assert mapped[0].generations.tolist() == ends == sorted(set(ends))
    for number, end in enumerate(ends):
        np.testing.assert_array_equal(
            mapped[0].history.best.fitness[number], whole[np.minimum(np.arange(61), end)]
        )
    assert_same(run(mt.key(1), -1.0), mt.take(mapped, 2))


@pytest.mark.slow
def test_a_plain_call_lets_neat_grow_and_its_champion_is_saved(tmp_path):
    @mt.pytree
    class Large:
        deterministic = True

        def init(self, key):
            return None

        def evaluate(self, key, genomes, state):
            return mt.Scores(genomes.node_count.astype(jnp.float32)), None

    neat = mt.neat_evolver(population=4, add_node_rate=1, copy_best=False, spare_nodes=3)
    (stage,) = mt.evolve(mt.key(0), neat, [mt.Stage(Large(), 5)])
    assert not stage.history.evolver["dropped"].any()
    mt.save_network(stage.champion.genomes, tmp_path / "n.json")
    assert len(json.loads((tmp_path / "n.json").read_text())["nodes"]) == 2 + 5
    with pytest.raises(mt.InputError, match="one network"):
        mt.save_network(stage.population.genomes, tmp_path / "n.json")


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: mt.grid_ga(populaton=5), "Did you mean 'population'"),
        (lambda: mt.grid_ga(rows=5), "grid_ga: there is no setting 'rows'"),
        (lambda: mt.grid_ga(mutation_rate=2), "mutation_rate is 2"),
        (lambda: mt.grid_problem("clmb"), "Did you mean 'climb'"),
        (lambda: mt.on_islands(mt.neat_evolver(), 2), "NEAT has islands of its own"),
        (lambda: mt.run_study("curriculum", device="tpu"), "should be 'auto'"),
        (lambda: mt.load_results("absent"), "not a results folder"),
    ],
)
def test_bad_arguments_are_named(call, cause):
    with pytest.raises(mt.InputError, match=cause):
        call()


def test_weights_survive_unpacking_and_packing_without_self_loops():
    networks = mt.ThresholdDecoder(hidden=13)(jax.random.normal(mt.key(0), (3, 17 * 35)))
    weights = np.array(networks.weights())
    assert_same(mt.from_weights(networks.weights(), networks.thresholds), networks)
    assert not weights[:, np.arange(17), 17 + np.arange(17)].any()
    assert 0.25 < np.abs(weights).mean() < 0.37


def test_a_forager_may_be_updated_several_times_a_step():
    assert mt.foraging_problem(updates_per_step=3).updates == 3
    assert mt.foraging_problem().updates == 1


def test_a_world_or_networks_in_the_wrong_place_are_refused_with_what_to_use():
    with pytest.raises(mt.InputError, match=r"Swarm is no Problem.*mt\.world_problem"):
        mt.evolve(mt.key(0), mt.vector_ga(3), [mt.Stage(mt.Swarm(), 1)])
    problem = mt.Decoded(mt.maze_problem("kheperax"), mt.network_decoder("dense", 5, 2))
    with pytest.raises(mt.InputError, match=r"breeds ThresholdNetworks.*mt\.vector_ga"):
        mt.evolve(mt.key(0), mt.grid_ga(population=4), [mt.Stage(problem, 1)])
