"""Every evosax strategy, against evosax's own loop: over stages, invalid scores and noise."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mtevo_jax as mt
from mtevo_jax.engine.stage import with_fresh_scores

algorithms = pytest.importorskip("evosax.algorithms")

NAMES = sorted(algorithms.algorithms)
LONE = {"HillClimbing", "SimulatedAnnealing", "GradientlessDescent"}
ELITIST = {"DifferentialEvolution", "MR15_GA", "PSO"}
KEY = jax.random.key(0)


@mt.pytree
class Bowl:
    """Its top, at `offset`, is where every gene is `centre`. Past `fence` a genome is invalid."""

    centre: float = 1.0
    offset: float = 0.0
    fence: float = np.inf
    noise: float = 0.0
    deterministic: bool = mt.static(default=True)

    def init(self, key):
        return None

    def evaluate(self, key, genomes, state):
        fitness = self.offset - ((genomes - self.centre) ** 2).sum(axis=1)
        if not self.deterministic:
            fitness += self.noise * jax.random.normal(key, fitness.shape)
        return mt.Scores(jnp.where(genomes[:, 0] > self.fence, jnp.nan, fitness)), state


def strategy(name, size=8):
    more = {"num_populations": 2} if name.startswith("SV_") else {}
    if name == "RandomSearch":
        more["sampling_fn"] = lambda key: jax.random.normal(key, (4,))
    return algorithms.algorithms[name](population_size=size, solution=jnp.zeros(4), **more)


def scores_of(problem, genomes):
    return problem.evaluate(KEY, genomes, None)[0]


def begin(evolver, state, problem):
    state = evolver.recall(state)
    return evolver.rescore(state, scores_of(problem, evolver.population(state).genomes))


def our_loop(evolver, state, problem, keys):
    def generation(state, key):
        genomes, state = evolver.ask(key, state)
        return evolver.tell(
            key, state, mt.Population(genomes, scores_of(problem, genomes))
        ), genomes

    return jax.lax.scan(generation, state, keys)


def their_loop(evolver, state, problem, keys):
    def generation(state, key):
        genomes, state = evolver.strategy.ask(key, state, evolver.params)
        costs = -scores_of(problem, genomes).fitness
        costs = jnp.where(jnp.isnan(costs), jnp.inf, costs)
        return evolver.strategy.tell(key, genomes, costs, state, evolver.params)[0], genomes

    return jax.lax.scan(generation, state, keys)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.slow
def test_a_new_stage_keeps_the_survivors_and_forgets_the_old_scores(name):
    evolver, keys = mt.Evosax(strategy(name)), jax.random.split(KEY, (2, 4))
    own, problem = evolver.strategy, Bowl()

    @jax.jit
    def both():
        def stage(states, keys):
            ours, theirs = states
            if hasattr(own, "get_population"):
                genomes = getattr(theirs, "population_best", theirs.population)
                costs = -scores_of(problem, genomes).fitness
                theirs = own.init(ours.key, genomes, costs, evolver.params)
                theirs = jax.tree.map(lambda a, b: jnp.asarray(a, b.dtype), theirs, ours.strategy)
            ours, asked = our_loop(evolver, begin(evolver, ours, problem), problem, keys)
            theirs, expected = their_loop(evolver, theirs, problem, keys)
            return (ours, theirs), (asked, expected)

        first = begin(evolver, evolver.init(KEY), problem)
        (last, _), genomes = jax.lax.scan(stage, (first, first.strategy), keys)
        return genomes, begin(evolver, last, Bowl(offset=-1e6)).strategy

    (asked, expected), on_a_harder_task = both()
    # These two start a count of stalls, or of what beats their record, again.
    stages = 1 if name in ("EvoTF_ES", "CMAAnchoredLES") else 2
    np.testing.assert_allclose(asked[:stages], expected[:stages], rtol=1e-3, atol=1e-3)
    for path, leaf in jax.tree.leaves_with_path(on_a_harder_task):
        if jax.tree_util.keystr(path).endswith(("fitness", "fitness_best", "fitness_shaped")):
            assert np.all(leaf >= 1e6), path


@pytest.mark.parametrize("name", sorted(LONE | ELITIST))
@pytest.mark.slow
def test_a_later_stage_starts_from_the_best_and_improves_though_its_scores_are_lower(name):
    stages = [mt.Stage(Bowl(offset=100.0), 30), mt.Stage(Bowl(), 1), mt.Stage(Bowl(-1.0), 150)]
    first, second, third = mt.evolve(mt.key(0), mt.Evosax(strategy(name)), stages)
    if name != "SimulatedAnnealing":  # which leaves its best on purpose
        assert second.history.best.fitness[0] >= first.champion.scores.fitness - 100 - 1e-4
    assert third.champion.scores.fitness > third.history.best.fitness[0] + 1


@pytest.mark.parametrize("name", sorted(LONE | ELITIST))
@pytest.mark.slow
def test_an_invalid_score_never_beats_a_valid_one_of_another_generation(name):
    evolver, problem = mt.Evosax(strategy(name, 4)), Bowl(3.0, -50.0, fence=0.5)

    def run(key):
        keys, first = jax.random.split(key, 40), begin(evolver, evolver.init(key), problem)
        ours, theirs = (
            our_loop(evolver, first, problem, keys),
            their_loop(evolver, first.strategy, problem, keys),
        )
        return ours[1], theirs[1]

    asked, expected = jax.jit(jax.vmap(run))(jax.random.split(KEY, 12))
    is_invalid = asked[..., 0] > 0.5
    assert is_invalid.all(axis=2).any() or name == "GradientlessDescent"
    # A hill climber that has seen nothing valid makes NaN genomes in evosax's own loop.
    began_well = ~is_invalid[:, 0].all(axis=1)
    np.testing.assert_allclose(asked[began_well], expected[began_well], rtol=1e-3, atol=1e-3)
    assert np.isfinite(asked).all()


@pytest.mark.parametrize("name", ["HillClimbing", "LGA", "ARS"])
def test_a_start_where_all_are_invalid_does_not_hold_a_strategy_back(name):
    stages = [mt.Stage(Bowl(-3.0, -50.0, fence=-2.0), 100)]
    (stage,) = mt.evolve(mt.key(0), mt.Evosax(strategy(name)), stages)
    assert stage.history.invalid[0] == 8
    assert np.isfinite(stage.population.genomes).all()
    assert stage.champion.scores.fitness > (-np.inf if name == "ARS" else -53)


def test_just_the_strategies_with_survivors_have_them_scored_again_under_noise():
    def keeps(name):
        evolver = mt.Evosax(strategy(name))
        found = []
        jax.eval_shape(lambda: found.append(evolver.has_survivors(evolver.init(KEY))))
        return found[0]

    assert all(map(keeps, LONE | ELITIST | {"LGA"}))
    assert not any(map(keeps, ["CMA_ES", "SNES", "Open_ES", "SimpleGA", "GESMR_GA"]))


def test_a_hill_climber_is_not_held_by_one_lucky_score():
    problem = Bowl(6.0, noise=20.0, deterministic=False)
    evolver = mt.Evosax(strategy("GradientlessDescent"))
    state = begin(evolver, evolver.init(KEY), problem)
    lucky = mt.Scores(jnp.full(8, 1e6))
    state = evolver.tell(KEY, state, mt.Population(state.population.genomes, lucky))
    fresh = with_fresh_scores(KEY, evolver, problem, state, None).strategy
    assert 0 < fresh.best_fitness_shaped < 300
    np.testing.assert_array_equal(fresh.best_solution_shaped, state.strategy.best_solution_shaped)


def test_a_step_size_written_as_a_whole_number_searches_alike():
    cma = strategy("CMA_ES")
    best = [
        mt.evolve(
            mt.key(0),
            mt.Evosax(cma, cma.default_params.replace(std_init=step)),
            [mt.Stage(Bowl(3.0), 90)],
        )[0].champion.scores.fitness
        for step in (1.0, 1)
    ]
    assert best[0] == best[1] > -1e-5


def test_a_solution_of_whole_numbers_is_refused():
    with pytest.raises(mt.InputError, match="solution holds int32"):
        mt.Evosax(algorithms.SNES(population_size=4, solution={"w": jnp.zeros(2), "b": 0}))


def test_default_parameters_follow_a_replaced_strategy_and_chosen_ones_stay():
    small, large = strategy("CMA_ES"), strategy("CMA_ES", 12)
    evolver = mt.Evosax(small)
    assert len(dataclasses.replace(evolver, strategy=large).params.weights) == 12
    chosen = large.default_params.replace(std_init=0.5)
    assert dataclasses.replace(evolver, strategy=large, params=chosen).params is chosen
