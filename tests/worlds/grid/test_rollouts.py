"""The rollout as a kernel and under plain `vmap`, against the plain-Python oracle."""

import dataclasses
from unittest import mock

import jax
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import mtevo_jax as mt
from mtevo_jax.worlds.grid.network import Network, TaskWeights
from mtevo_jax.worlds.grid.problem import GridProblem, score_saved, to_genomes
from mtevo_jax.worlds.grid.robot import build_arena
from mtevo_jax.worlds.grid.scenario import Scenario
from mtevo_jax.worlds.grid.tasks import make_task
from tests.support import oracle
from tests.support.checks import assert_same
from tests.support.kernels import simulated_gpu
from tests.support.samples import CASES, random_network, random_scenario, read


def walk_and_score(problem, genomes):
    summaries, cells = problem.observe(
        genomes, lambda task, arena, walk: (task.summarise(arena, walk), walk.cells)
    )
    return cells, summaries, problem.task.score(summaries)


def on_a_gpu(problem, genomes):
    with simulated_gpu(), mock.patch("jax.lax.platform_dependent", lambda cpu, default: default()):
        return jax.jit(lambda: walk_and_score(problem, genomes))()


def plainly(problem, genomes):
    return fused(dataclasses.replace(problem, fused=False), genomes)


fused = jax.jit(walk_and_score)
ROLLOUTS = (fused, plainly)


def roll_out(networks, scenario, task, rollouts=ROLLOUTS, updates=1):
    """Paths by network, and scores; all the rollouts must give the very same."""
    arena = build_arena(Scenario.model_validate(scenario))
    genomes = to_genomes(*map(Network.model_validate, networks))
    problem = GridProblem(arena, make_task(task, TaskWeights()), updates)
    first, *others = (rollout(problem, genomes) for rollout in rollouts)
    for other in others:
        assert_same(first, other)
    cells, _, scores = jax.device_get(first)
    return np.stack(np.divmod(cells, arena.shape[1]), axis=-1), scores


def assert_matches(expected, paths, scores):
    for index, wanted in enumerate(expected):
        assert paths[index].tolist() == wanted["paths"]
        got = {"quality": scores.fitness, **scores.parts}
        assert got.keys() == wanted.keys() - {"paths"}
        for name, values in got.items():
            assert values[index] == pytest.approx(wanted[name], abs=1e-6)


def assert_matches_oracle(networks, scenario, task, rollouts=ROLLOUTS):
    expected = [oracle.evaluate(network, scenario, task) for network in networks]
    assert_matches(expected, *roll_out(networks, scenario, task, rollouts))
    return expected


@pytest.mark.parametrize("case", sorted(path.name for path in CASES.glob("*/")))
def test_worked_cases(case):
    network, scenario, expected = (
        read(CASES / case / f"{name}.json") for name in ("network", "scenario", "expected")
    )
    task = case.split("-")[0]
    assert_matches([expected], *roll_out([network], scenario, task, (*ROLLOUTS, on_a_gpu)))


@pytest.mark.slow
@settings(max_examples=8)
@given(
    hidden=st.integers(0, 100),
    rows=st.integers(3, 64),
    columns=st.integers(3, 64),
    task=st.sampled_from(["climb", "avoid", "both"]),
    density=st.floats(0, 1),
    seed=st.integers(0, 2**32),
)
@example(hidden=0, rows=3, columns=3, task="avoid", density=0.5, seed=0)
@example(hidden=100, rows=64, columns=64, task="both", density=0.5, seed=1)
@example(hidden=11, rows=3, columns=64, task="both", density=0.5, seed=2)  # sources fill a word
@example(hidden=12, rows=64, columns=3, task="climb", density=0.5, seed=3)  # and spill by one
def test_random_networks_and_arenas(hidden, rows, columns, task, density, seed):
    rng = np.random.default_rng(seed)
    densities = [density] * 4 + [0, 0.05, 0.1, 0.3, 2 / 3, 1]
    networks = [random_network(rng, hidden, share) for share in densities]
    assert_matches_oracle(networks, random_scenario(rng, rows, columns), task)


@pytest.mark.parametrize("task", ["avoid", "both"])
def test_more_networks_than_a_tile_holds(task):
    rng = np.random.default_rng(4)
    networks = [random_network(rng, 3, 0.4) for _ in range(300)]
    scenario = random_scenario(rng, 13, 17, starts=(1, 1), danger_share=0.05)
    expected = assert_matches_oracle(networks, scenario, task, (*ROLLOUTS, on_a_gpu))
    assert len({result["avoid"] for result in expected}) > 20  # energy is not simply floored


@pytest.mark.parametrize(("networks", "episodes"), [(1, 8), (2, 4), (8, 1)])
def test_shapes_that_are_narrower_than_a_vector(networks, episodes):
    rng = np.random.default_rng(episodes)
    few = [random_network(rng, 22, 0.2) for _ in range(networks)]
    assert_matches_oracle(few, random_scenario(rng, 5, 5, (episodes,)), "both", [fused])


@pytest.mark.parametrize("sources", [255, 256])
def test_sums_at_the_limit_of_a_byte(sources):
    rng = np.random.default_rng(5)
    neurons = sources - 17
    full = (1 - np.eye(neurons, sources, k=17, dtype=int)).tolist()
    inhibited = (-np.array(full)).tolist()
    networks = [random_network(rng, neurons - 4, 1)] + [
        {"kind": "threshold", "weights": weights, "thresholds": [threshold] * neurons}
        for weights in (full, inhibited)
        for threshold in (-1, 0, 1)
    ]
    assert_matches_oracle(networks, random_scenario(rng, 5, 7, starts=(1,)), "climb")


def test_leaving_out_the_height_senses_on_flat_ground_changes_no_walk():
    problem, networks = mt.grid_problem("avoid"), mt.grid_ga(link_density=0.5).sample(mt.key(0), 40)
    assert problem.silent_inputs == 9
    assert_same(
        fused(problem, networks), fused(dataclasses.replace(problem, silent_inputs=0), networks)
    )


def test_more_cells_than_sixteen_bits_can_number():
    rng = np.random.default_rng(6)
    scenario = random_scenario(rng, 200, 170)
    scenario["layouts"][1]["starts"] = [[199, 169]]
    assert_matches_oracle([random_network(rng, 2, 0.4) for _ in range(8)], scenario, "both")


def test_thresholds_too_small_for_a_normal_float():
    rng = np.random.default_rng(7)
    network = random_network(rng, 2, 0.3)
    tiny = [network | {"thresholds": [value] * 6} for value in (1e-40, -1e-40, 1e-60, 0.0)]
    expected = assert_matches_oracle(tiny, random_scenario(rng, 9, 9), "climb")
    assert expected[0]["paths"] != expected[3]["paths"]


def test_a_second_update_lets_the_senses_reach_the_motors_through_a_hidden_neuron():
    weights = np.zeros((5, 22), int)
    weights[1:3, 17] = 1  # the hidden neuron has no links, so it fires; both east motors copy it
    relay = {"kind": "threshold", "weights": weights.tolist(), "thresholds": [0, 1, 1, 0, 0]}
    scenario = random_scenario(np.random.default_rng(8), 9, 9, starts=(1,))
    scenario["layouts"][0]["starts"] = [[4, 4]]
    first_steps = [roll_out([relay], scenario, "climb", updates=n)[0][0, 0, 1] for n in (1, 2)]
    assert np.array(first_steps).tolist() == [[5, 3], [5, 5]]


def test_rollouts_agree_with_three_updates_a_step():
    rng = np.random.default_rng(9)
    networks = [random_network(rng, 9, 0.3) for _ in range(20)]
    paths, _ = roll_out(networks, random_scenario(rng, 8, 11), "both", updates=3)
    assert len(np.unique(paths, axis=0)) > 10


def test_weights_of_both_are_a_ratio():
    network = read(CASES / "both" / "network.json") | {"task_weights": {"climb": 3, "avoid": 1}}
    expected = read(CASES / "both" / "expected.json")
    result = score_saved(
        Network(**network), Scenario.load(CASES / "both" / "scenario.json"), "both"
    )
    assert result["quality"] == pytest.approx(
        (3 * expected["climb"] + expected["avoid"]) / 4, abs=1e-6
    )


def test_a_robot_that_stays_on_the_peak_scores_exactly_one_in_many_episodes():
    weights = np.zeros((4, 21), int)
    weights[[1, 3], 9] = 1  # with no danger these never fire, and the other two always do
    still = Network(kind="threshold", weights=weights.tolist(), thresholds=[1] * 4)
    layout = {"danger": [[0] * 3] * 3, "starts": [[1, 1]] * 10_000}
    scenario = Scenario(heights=[[0, 0, 0], [0, 1, 0], [0, 0, 0]], layouts=[layout])
    assert score_saved(still, scenario, "climb")["quality"] == 1
