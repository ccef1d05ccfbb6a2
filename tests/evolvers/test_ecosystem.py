"""Against the real evosax and gymnax, which do not install beside every JAX."""

import re
import runpy

import jax
import jax.numpy as jnp
import pytest

import mtevo_jax as mt
from examples.own_problem import Rastrigin
from mtevo_jax.engine.conformance import check_shapes
from tests.support.samples import ROOT

pytestmark = pytest.mark.slow

algorithms = pytest.importorskip("evosax.algorithms")
gymnax = pytest.importorskip("gymnax")

NEEDS_MORE = {"RandomSearch"}  # than a size and a solution


def built(name):
    several = {"num_populations": 2} if name.startswith("SV_") else {}
    strategy = algorithms.algorithms[name](population_size=16, solution=jnp.ones(6), **several)
    return mt.Evosax(strategy)


@pytest.mark.parametrize("name", sorted(algorithms.algorithms.keys() - NEEDS_MORE))
def test_every_strategy_fits_the_protocol(name):
    assert check_shapes(built(name), Rastrigin()) == ["bowl"]


@pytest.mark.parametrize("name", ["SNES", "DifferentialEvolution"])
def test_the_sign_flips_exactly_once(name):
    (stage,) = mt.evolve(mt.key(0), built(name), [mt.Stage(Rastrigin(0.0), 150)])
    assert stage.history.mean[0] < -5 < -0.1 < stage.history.mean[-1] < 0
    assert stage.champion.scores.fitness == pytest.approx(-(stage.champion.genomes**2).sum())


def test_a_strategy_drives_the_grid():
    decoder = mt.ThresholdDecoder(hidden=0)
    strategy = algorithms.SNES(population_size=16, solution=jnp.zeros(decoder.size))
    assert check_shapes(mt.Evosax(strategy), mt.Decoded(mt.grid_problem(), decoder)) == [
        "avoid",
        "climb",
    ]


def example(name, capsys):
    runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")
    return [float(number) for number in re.findall(r"\d+\.\d+", capsys.readouterr().out)]


def test_cma_es_improves_a_forager(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first, last = example("cma_forager.py", capsys)
    assert last > max(5 * first, 1.5)
    assert (tmp_path / "forager.json").exists()


def test_neat_solves_cartpole(capsys, caplog):
    assert example("cartpole.py", capsys)[0] >= 475
    assert "plain vmap" not in caplog.text


def test_a_return_is_that_of_stepping_the_environment_by_hand():
    environment, params = gymnax.make("CartPole-v1")
    problem = mt.Gymnax(environment, params, policy=lambda w, seen: (w @ seen > 0).astype(int))
    genomes, key = jnp.array([[0.0, 0, 1, 0], [0, 0, -1, 0]]), jax.random.key(0)
    for genome, fitness in zip(
        genomes, problem.evaluate(key, genomes, None)[0].fitness, strict=True
    ):
        keys = (jax.random.split(jax.random.fold_in(key, time), 1)[0] for time in range(501))
        (seen, state), total, ends = environment.reset(next(keys), params), 0, []
        while not any(ends):
            action = problem.policy(genome, seen)
            seen, state, reward, *ends, _ = environment.step(next(keys), state, action, params)
            total += reward
        assert fitness == total > 5


def test_neat_fits_continuous_actions():
    problem = mt.Gymnax(*gymnax.make("Pendulum-v1"))
    assert (problem.inputs, problem.outputs) == (3, 1)
    assert check_shapes(mt.neat_evolver(3, 1, population=4), problem) == []
    with pytest.raises(mt.InputError, match="needs 3 inputs and 1 outputs"):
        check_shapes(mt.neat_evolver(population=4), problem)
