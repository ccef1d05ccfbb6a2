import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from mtevo_jax import fuse
from mtevo_jax.core import draws
from mtevo_jax.core.pytree import take
from mtevo_jax.engine.rollout import Trials, WorldProblem, rollout
from mtevo_jax.networks.control import Driver
from mtevo_jax.networks.graph.network import build_circuit
from mtevo_jax.networks.graph.settings import GraphFile
from mtevo_jax.worlds.common.geometry import wrapped
from mtevo_jax.worlds.foraging.forager import PLACE, Forager
from mtevo_jax.worlds.foraging.problem import OnlineForaging, fresh_scores
from mtevo_jax.worlds.foraging.settings import PORTS, ForagingArena, ForagingRules
from tests.support import forage_oracle
from tests.support.checks import UNLIKELY, assert_same
from tests.support.kernels import simulated_gpu
from tests.support.samples import CASES, constant_forager, random_forager, read

KEY = draws.named_key(0, "trial")
SEEKER = read(CASES / "seeker.json")
RULES = Forager.of(ForagingArena(), "deliver")
ODD_WORLD = ForagingArena(
    wall=1.2, nest_radius=0.3, pucks=3, puck_nearest=0.4, puck_farthest=1.1, reach=0.15,
    start_within=1.1, robot_radius=0.08, axis=0.07, top_speed=0.3, wheel_noise=0, step_seconds=0.15,
    steps=300, rays=4, ray_spread=25, proximity_range=1.5, sight_range=1.9, sight_spread=30,
)  # fmt: skip


def genomes_of(networks):
    each = [GraphFile(**network).genome() for network in networks]
    slots = max(g.node_slots for g in each), max(g.link_slots for g in each)
    return jax.tree.map(lambda *leaves: jnp.stack(leaves), *(g.with_slots(*slots) for g in each))


def fresh_starts(key, rules, count):
    keys = jax.random.split(key, (2, count))
    return keys[0], jax.vmap(rules.fresh_place)(keys[1])


def trial(key, forager, place, genome, record=False):
    driver, start = Driver.of(genome, PORTS), forager.start_at(key, place)
    return rollout(forager, driver, start, lambda time: key, record=record)


def run_trials(*arguments):
    def to_the_end(*arguments):
        end, _ = trial(*arguments)
        return {name: end[name] for name in PLACE}, end["score"]

    return jax.vmap(fuse(to_the_end), (0, None, 0, 0))(*arguments)


def trace_trials(*arguments):
    def every_moment(*arguments):
        _, trace = trial(*arguments, record=True)
        states = {name: trace.states[name][:-1] for name in (*PLACE, "wheels", "score")}
        return states | {"memory": trace.memories}, take(trace.states, -1)

    return jax.vmap(fuse(every_moment), (0, None, 0, 0), -1)(*arguments)


def robot_at(moments, network, time, lane):
    now = jax.tree.map(
        np.ndarray.tolist, jax.tree.map(np.array, take(moments, np.s_[time, ..., lane]))
    )
    values = zip((node["id"] for node in network["nodes"]), now["memory"], strict=False)
    pucks = list(zip(now["puck_x"], now["puck_y"], strict=True))
    kept = {name: now[name] for name in ("x", "y", "heading", "carried", "wheels", "score")}
    return kept | {"pucks": pucks, "values": dict(values)}


@pytest.mark.parametrize(
    ("world", "task"),
    [(ForagingArena(wheel_noise=0), "deliver"), (ODD_WORLD, "deliver"), (ODD_WORLD, "pick-up")],
)
def test_every_step_is_the_plain_rollouts(world, task):
    rng = np.random.default_rng(0)
    networks = [
        SEEKER,
        SEEKER,
        constant_forager(1, 0.97),
        *(random_forager(rng, n) for n in (0, 3, 9, 41)),
    ]
    rules = Forager.of(world, task)
    keys, worlds = fresh_starts(KEY, rules, len(networks))
    moments, last = jax.device_get(jax.jit(trace_trials)(keys, rules, worlds, genomes_of(networks)))
    assert not moments["wheels"][0].any()
    assert not moments["memory"][0].any()

    # Each step starts from the fast state, since rounding alone makes whole trials diverge.
    for lane, network in enumerate(networks):
        for time in range(world.steps - 1 if len(network["nodes"]) < 20 else 50):
            before, after = (robot_at(moments, network, time + n, lane) for n in (0, 1))
            plain = forage_oracle.step(world, task, network, before)
            assert math.remainder(after["heading"] - plain["heading"], math.tau) == pytest.approx(
                0, abs=1e-5
            )
            for name in ("x", "y", "wheels", "carried", "score"):
                assert after[name] == pytest.approx(plain[name], abs=2e-4), (lane, time, name)
            if network is not SEEKER:  # whose weights of 200 magnify rounding
                assert after["values"] == pytest.approx(
                    {n: plain["values"][n] for n in after["values"]}, abs=1e-4
                )
            moved = [n for n in range(world.pucks) if after["pucks"][n] != before["pucks"][n]]
            assert moved == [plain["moved"]] * (plain["moved"] is not None)

    assert last["score"][:2].min() >= 3
    assert (np.diff(moments["x"][1:, 2]) == 0).any()  # a robot did meet a wall
    end, scores = jax.jit(run_trials)(keys, rules, worlds, genomes_of(networks))
    np.testing.assert_array_equal(scores, last["score"])
    np.testing.assert_array_equal(end["x"], last["x"])


@pytest.mark.parametrize(
    ("pose", "expected"),
    [
        ((1.85, 0.5, 30), [0.5784, 0.0123, 0, 0, 0, 0, 0.1738, 0.6427]),
        ((-1.75, -1.9, 200), [0.3606, 0.7943, 0.8082, 0.3166, 0, 0, 0, 0.2301]),
        ((0, 0, 90), [0] * 8),
    ],
)
def test_proximity_readings(pose, expected):
    x, y, heading = jnp.array(pose, jnp.float32)
    pose = {"x": x, "y": y, "heading": wrapped(jnp.radians(heading))}
    readings = RULES.sense(RULES.start(KEY) | pose)
    assert readings[:8] == pytest.approx(expected, abs=6e-5)


@pytest.mark.parametrize(
    ("network", "mean", "sd"), [(SEEKER, 5.83, 1.03), (constant_forager(1, 0.9), 0.57, 0.68)]
)
def test_scripted_controllers_score_as_published(network, mean, sd):
    scores = fresh_scores(GraphFile(**network), ForagingRules(), 4000, seed=0)
    assert scores.shape == (4000,)
    assert (scores.mean(), scores.std()) == pytest.approx((mean, sd), abs=0.07)


def test_a_self_link_remembers_the_step_before():
    network = constant_forager(0, 0)
    network["nodes"].insert(0, {"id": 13, "bias": 0})
    network["links"] = [{"from": 0, "to": 13, "weight": 1}, {"from": 13, "to": 13, "weight": 0.5}]
    circuit = build_circuit(take(genomes_of([network]), 0))
    values, seen = circuit.at_rest(), []
    for total in (1, 0, 0):
        _, values = jax.jit(circuit.respond.__func__)(circuit, jnp.full(11, float(total)), values)
        seen.append(values[0])
    assert seen == pytest.approx([0.7616, 0.3634, 0.1797], abs=5e-5)


def test_wheel_noise_starts_and_pucks_follow_their_laws():
    count = 20_000
    random_words = draws.nth_word(draws.words(KEY, 2), jnp.arange(count))
    speeds = jax.vmap(RULES.wheel_speeds, (None, 0), 1)
    noise = np.asarray(speeds(jnp.full(2, 0.5), random_words)) / 0.1 - 1
    assert np.abs(speeds(jnp.ones(2), random_words)).max() == np.float32(0.2)

    _, start = fresh_starts(KEY, RULES, count)
    on_a_puck = start | {"x": start["puck_x"][:, 0], "y": start["puck_y"][:, 0]}
    after = jax.vmap(RULES.handle_pucks)(on_a_puck | {"score": jnp.zeros(count, int)}, random_words)
    first, again = (np.asarray(w["puck_x"] + 1j * w["puck_y"]) for w in (start, after))
    again = again[:, 0]
    laws = [(row, stats.norm(0, 0.05)) for row in noise]
    laws += [(np.asarray(values), stats.uniform(-1.8, 3.6)) for values in (start["x"], start["y"])]
    laws += [(np.abs(pucks).ravel(), stats.uniform(0.55, 1.4)) for pucks in (first, again)]
    laws += [
        (np.ravel(a), stats.uniform(-np.pi, 2 * np.pi))
        for a in (start["heading"], np.angle(first), np.angle(again))
    ]
    for values, law in laws:
        assert stats.kstest(values, law.cdf).pvalue > UNLIKELY
    series = [*noise, np.abs(again), np.angle(again), *np.roll(noise, 1, axis=1)]
    assert np.abs(np.corrcoef(series) - np.eye(6)).max() < 0.03


def test_on_line_the_world_carries_over_unless_the_robot_ends_at_a_wall():
    # Five controllers over three robots: the third has one, and sits out the second turn.
    rules = Forager.of(ForagingArena(wheel_noise=0, steps=11), "deliver")
    problem = OnlineForaging(WorldProblem(rules, Trials()), 3)
    far = jnp.full((3, 5), -1.0)
    poses = jnp.array([0.2, 1.8, 0.6]), jnp.zeros(3), jnp.zeros(3)
    start = dict(zip(PLACE, (*poses, jnp.array([1, 2, 3]), far, far), strict=True))
    ahead, still, back = (constant_forager(wheel, wheel) for wheel in (1, 0, -1))
    genomes = genomes_of([ahead, ahead, ahead, still, back])
    scores, end = jax.jit(OnlineForaging.evaluate)(problem, KEY, genomes, start)

    assert scores.fitness.tolist() == [1, 0, 0, 0, 1]
    # Wheels start each trial at rest, so 11 steps move the robot 10 times.
    assert (end["x"][0], end["x"][2]) == pytest.approx((0.6, 0.4), abs=1e-5)
    assert (end["y"][1] != 0, abs(end["x"][1]) <= 1.8, end["carried"][1]) == (True, True, -1)
    np.testing.assert_array_equal(end["puck_x"], far)


@pytest.mark.newest
@pytest.mark.slow
def test_a_robots_trial_does_not_depend_on_its_batch_its_device_or_spare_slots():
    rng = np.random.default_rng(1)
    genomes = genomes_of([random_forager(rng, n, 0.2) for n in (2, 20, 5)])
    rules = Forager.of(ForagingArena(steps=200), "deliver")
    keys, worlds = fresh_starts(KEY, rules, 3)
    together = jax.jit(run_trials)(keys, rules, worlds, genomes)

    many = take((keys, worlds, genomes.with_slots(40, 300)), np.tile([0, 2], (150, 1)))
    mapped = jax.jit(jax.vmap(run_trials, (0, None, 0, 0)))(many[0], rules, *many[1:])
    assert_same(take(mapped, -1), take(together, np.array([0, 2])))
    with simulated_gpu():
        assert_same(jax.jit(lambda: run_trials(keys, rules, worlds, genomes))(), together)
