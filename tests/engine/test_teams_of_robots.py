"""Each robot of a team behaves as it would alone, with its own memory and perhaps network."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mtevo_jax as mt
from mtevo_jax.networks.control import Driver

ROBOTS, STEPS = 3, 6
SIGNALS = np.random.default_rng(0).uniform(-1, 1, (STEPS + 1, ROBOTS, 2)).astype(np.float32)


@mt.pytree
class Choir:
    """Each robot hears a signal of its own."""

    team: mt.Team = mt.static(default=mt.Team(ROBOTS))
    form: str = mt.static(default="rows")
    steps = STEPS
    senses = {"b": (-1, 1), "a": (-1, 1)}  # noqa: RUF012
    actions = {"sing": (0, 5)}  # noqa: RUF012

    def start(self, key):
        return {"time": 0, "total": 0.0}

    def sense(self, state):
        rows = jnp.asarray(SIGNALS)[state["time"]]
        forms = {"rows": rows, "dict": {"a": rows[:, 1], "b": rows[:, 0]}, "tuple": tuple(rows.T)}
        return (forms | {"flat": rows.ravel(), "narrow": rows[:, 0]})[self.form]

    def step(self, key, state, actions):
        return {"time": state["time"] + 1, "total": state["total"] + actions.sum()}

    def score(self, state):
        return state["total"]


def alone(network, robot):
    driver = Driver.of(network, mt.world_problem(Choir()).ports)

    def step(memory, senses):
        return driver.act(senses, memory)[::-1]

    return jax.lax.scan(step, driver.at_rest(), jnp.asarray(SIGNALS)[:STEPS, robot])[1]


@pytest.mark.parametrize("controllers", ["shared", "own"])
@pytest.mark.parametrize("kind", ["dense", "ctrnn", "graph", "threshold"])
def test_each_robot_acts_as_its_network_would_alone(kind, controllers):
    settings = {} if kind == "dense" else {"hidden": 4}
    one = mt.network_decoder(kind, 2, 1, **settings)
    team = mt.network_decoder(kind, 2, 1, team_size=ROBOTS, **settings)

    def both(vectors):
        genome = team(vectors.ravel())
        if controllers == "shared":
            genome, vectors = mt.take(one(vectors), 0), vectors[jnp.zeros(ROBOTS, int)]
        found = mt.world_problem(Choir()).record(mt.key(0), 0, genome).actions
        return found, jax.vmap(alone, out_axes=1)(one(vectors), jnp.arange(ROBOTS))

    found, expected = jax.jit(jax.vmap(both))(jax.random.normal(mt.key(0), (8, ROBOTS, one.size)))
    np.testing.assert_allclose(found, expected, atol=1e-5)
    assert np.ptp(found, axis=2).any()


def fitness(world, **options):
    decoder = mt.network_decoder("dense", 2, 1, **options)
    networks = decoder(jax.random.normal(mt.key(0), (4, decoder.size)))
    return jax.jit(mt.world_problem(world, 1).evaluate)(mt.key(0), networks, None)[0].fitness


@pytest.mark.parametrize("form", ["dict", "tuple"])
def test_senses_may_be_a_column_each(form):
    np.testing.assert_array_equal(fitness(Choir(form=form)), fitness(Choir()))


def test_a_policy_gets_each_robots_row():
    problem = mt.world_problem(Choir(), 1, policy=lambda gene, senses: gene * senses[:1])
    scores, _ = jax.jit(problem.evaluate)(mt.key(0), jnp.array([1.0, 2.0]), None)
    assert scores.fitness == pytest.approx(SIGNALS[:STEPS, :, 0].sum() * np.array([1, 2]), rel=1e-5)


def test_what_does_not_fit_a_team_is_refused():
    @mt.pytree
    class Traced(Choir):
        team: mt.Team = mt.Team(ROBOTS)

    with pytest.raises(mt.ConformanceError, match="a row for each robot"):
        fitness(Choir(form="flat"))
    with pytest.raises(mt.ConformanceError, match="should give 2 numbers"):
        fitness(Choir(form="narrow"))
    with pytest.raises(mt.InputError, match="4 robots' own controllers do not fit a team of 3"):
        fitness(Choir(), team_size=4)
    with pytest.raises(mt.ConformanceError, match="a static field"):
        fitness(Traced())


def test_a_field_that_is_only_named_team_makes_no_team():
    @mt.pytree
    class Disguised(Choir):
        team: int = mt.static(default=ROBOTS)

        def sense(self, state):
            return super().sense(state)[0]

    assert np.isfinite(fitness(Disguised())).all()
