import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mtevo_jax as mt
from examples.light import LightSeeker
from examples.own_problem import HillClimbers, Rastrigin

GENOMES = jnp.arange(12.0).reshape(4, 3)


def scoring(function, **members):
    members = {"evaluate": lambda self, *given: function(*given)} | members
    return mt.pytree(type("Mine", (Rastrigin,), members))()


class Bare:
    deterministic, init, evaluate = True, None, None


@pytest.mark.parametrize(
    ("problem", "fault"),
    [
        (Rastrigin, "is a class"),
        (object(), "lacks deterministic, init, evaluate"),
        (Bare(), "Decorate its class with @pytree"),
        (Rastrigin("much"), r"Rastrigin.ripple is a str.*static\(\)"),
        (scoring(lambda k, g, s: g.sum(axis=1)), r"should give \(Scores"),
        (scoring(lambda k, g, s: (mt.Scores(g.sum(axis=0)), s)), "each of the 4 genomes"),
        (scoring(lambda k, g, s: (mt.Scores(g[:, 0]), g[0])), "changes state from absent"),
        (scoring(lambda k, g, s: 1 if g[0, 0] else 0), r"at line \d+.*jnp.where"),
        (scoring(lambda k, g, s: (mt.Scores(g[:, 0] + np.random.rand(4)), s)), "same key"),
        (scoring(lambda k, g, s: (mt.Scores(jax.random.normal(k, (4,))), s)), "deterministic"),
        (scoring(lambda k, g, s: (mt.Scores(g[:, 0].cumsum()), s)), "its place"),
        (scoring(lambda k, g, s: (mt.Scores(g[:, 0] * jnp.nan), s)), "only NaN"),
        (scoring(lambda k, g, s: None), r"at line \d+, returned nothing"),
        (scoring(lambda k, g, s: (mt.Scores(1e-9 * jax.random.normal(k, (4,))), s)), "determin"),
        (
            scoring(lambda k, g, s: (mt.Scores(1.0 * jnp.zeros(4, int).at[:].add(g[:, 0])), s)),
            "cannot safely cast",
        ),
    ],
)
def test_a_faulty_problem_is_told_its_fault(problem, fault):
    with pytest.raises(mt.ConformanceError, match=fault):
        mt.check_problem(problem, GENOMES)


def averaging(self, key, state, candidates):
    return dataclasses.replace(state, genomes=candidates.genomes * candidates.scores.fitness.mean())


@pytest.mark.parametrize(
    ("members", "fault"),
    [
        ({"population": lambda self, state: state.genomes}, "should give a Population"),
        ({"ask": lambda self, key, state: state.genomes}, r"should give \(genomes, state\)"),
        ({"tell": lambda self, key, state, new: mt.take(new, slice(5))}, "changes state.genomes"),
        (
            {"rescore": lambda s, p, new: mt.Population(p.genomes, jax.tree.map(abs, new))},
            "rescore",
        ),
        ({"tell": averaging}, "NaN genomes"),
        ({"describe": lambda self, state: {"mean": state.genomes.mean()}}, "overwrite"),
        (
            {"rescore": lambda s, p, new: mt.Population(p.genomes, jax.tree.map(jnp.float16, new))},
            "as float16, which loses digits",
        ),
    ],
)
def test_a_faulty_evolver_is_told_its_fault(members, fault):
    with pytest.raises(mt.ConformanceError, match=fault):
        mt.check_evolver(mt.pytree(type("Mine", (HillClimbers,), members))(), Rastrigin())


@pytest.mark.parametrize(
    "evolver", [HillClimbers(), mt.on_islands(mt.vector_ga(2, population=5), 3)]
)
def test_sound_parts_pass(evolver):
    assert mt.check_evolver(evolver, Rastrigin()) is None


@pytest.mark.parametrize("is_decoded", [False, True])
def test_an_error_in_a_world_names_its_method_and_none_of_our_classes(is_decoded):
    members = {"step": lambda self, key, state, actions: state["missing"]}
    problem = mt.world_problem(mt.pytree(type("Mine", (LightSeeker,), members))())
    decoder = mt.network_decoder("dense", len(LightSeeker.senses), len(LightSeeker.actions))
    vectors = jnp.zeros((2, decoder.size))
    given = (mt.Decoded(problem, decoder), vectors) if is_decoded else (problem, decoder(vectors))
    with pytest.raises(mt.ConformanceError, match=r"^the evaluation failed in <lambda>, at line"):
        mt.check_problem(*given)


def test_an_error_in_a_problem_names_its_class():
    with pytest.raises(mt.ConformanceError, match=r"^Mine\.evaluate failed in <lambda>, at line"):
        mt.check_problem(scoring(lambda key, genomes, state: 1 / 0), GENOMES)
