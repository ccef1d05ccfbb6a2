"""On a simulated GPU, teams of threads give a generation the bits that it has on a CPU."""

from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import mtevo_jax as mt
from bench.lowering import programs
from mtevo_jax.api.loading import load_study
from mtevo_jax.engine.evolving import first_state
from mtevo_jax.engine.stage import advance, begin_stage
from mtevo_jax.kernel import cpu, cuda, fusing
from mtevo_jax.kernel.code import Code
from mtevo_jax.kernel.grouping import grouped
from mtevo_jax.runner.training import without_keys
from tests.support.checks import assert_same
from tests.support.kernels import kernel_calls, simulated_gpu

pytestmark = pytest.mark.newest

RNG = np.random.default_rng(0)
MAZE = {"world": "maze", "arena": {"steps": 20}}
STUDIES = {
    "the GA": {"stages": ["avoid"], "ga": {"population": 20}},
    "many rounds of mutation": {
        "stages": ["climb"],
        "ga": {"population": 12, "mutation_rate": 0.2},
    },
    "NSGA-II": {"stages": ["both"], "ga": {"population": 12, "select": "nsga-ii"}},
    "MAP-Elites": MAZE | {"evolver": "map-elites", "map_elites": {"batch": 70, "grid": [9, 9]}},
    "novelty search over NEAT": MAZE
    | {"evolver": "novelty", "breeder": "neat", "neat": {"population": 130}},
    "NEAT": {"world": "foraging", "neat": {"population": 6, "add_node_rate": 0.5}},
}


@pytest.mark.slow
@pytest.mark.parametrize("name", STUDIES)
def test_generations_have_the_same_bits(name):
    ((_, _, evolver, problem),) = programs(load_study({"name": "test"} | STUDIES[name]))
    keys = jax.random.split(mt.key(0), 2)
    begin = jax.vmap(lambda key: begin_stage(key, evolver, problem, first_state(key, evolver))[0])
    state = jax.jit(begin)(keys)

    def generations():
        function = jax.vmap(lambda key, state: advance(key, evolver, problem, state, 3, 3))
        return without_keys(jax.jit(function)(keys, state))

    expected = generations()
    with simulated_gpu():
        found = generations()
        assert sum(call.args[0].is_whole for call in cpu.launch.call_args_list) in (2, 3)
    assert_same(found, expected)


def shuffled(x):
    """Enough small operations for a group, with one of each kind that a team does its own way."""
    counts = jnp.zeros(7, jnp.uint8).at[x % 7].add(1)
    highest = jnp.zeros(9).at[x % 11].max(x * 0.5)
    rows = x.reshape(25, 8)
    ordered = [jnp.argsort(x % 13), jnp.sort(rows, axis=1), jnp.sort(rows.T, axis=1)]
    totals = [jnp.cumsum(x), lax.cummax(rows, 0, reverse=True), x.sum(), jnp.argmin(x % 50)]
    return counts, highest, ordered, totals, lax.top_k(jnp.where(x % 3, -0.0, x % 5 - 4.0), 150)


def test_a_team_sorts_sums_and_scatters_as_xla_does():
    x = RNG.integers(-1000, 1000, (2, 200), np.int32)
    for team in (2, 37):
        with simulated_gpu(team):
            found = jax.jit(jax.vmap(grouped(shuffled)))(x)
            assert cpu.launch.call_count == 1
        assert_same(found, jax.vmap(shuffled)(x))


def for_a_gpu(function, *arguments):
    with mock.patch("mtevo_jax.kernel.grouping.has_a_gpu", lambda: True):
        return jax.jit(grouped(function)).trace(*arguments).lower(lowering_platforms=("cuda",))


def chain(x):
    for _ in range(5):
        x = x * 3 + 1
    return x


@pytest.mark.parametrize(
    ("middle", "kernels"),
    [
        (jnp.flip, 1),
        (lambda x: jnp.ones((9, 9)) @ x, 2),
        (lambda x: (x[:, None] * jnp.arange(cuda.MAX_FOR_A_TEAM)).max(axis=1), 2),
        (jax.vmap(mt.fuse(lambda x: lax.fori_loop(0, 9, lambda _, x: x * x, x))), 3),
        (lambda x: x.astype(jnp.bfloat16), 0),
    ],
)
def test_what_does_not_suit_a_team_is_left_to_xla_without_a_warning(middle, kernels, caplog):
    assert kernel_calls(for_a_gpu(lambda x: chain(middle(chain(x))), jnp.ones(9))) == kernels
    assert not caplog.text


def test_side_effects_keep_their_order():
    seen = []

    def function(x):
        jax.debug.callback(lambda _: seen.append("first"), chain(x @ jnp.eye(9)), ordered=True)
        jax.debug.callback(lambda: seen.append("second"), ordered=True)
        return chain(x)

    with mock.patch("mtevo_jax.kernel.grouping.has_a_gpu", lambda: True):
        jax.jit(grouped(function))(jnp.ones(9))
    jax.effects_barrier()
    assert seen == ["first", "second"]


def test_the_check_of_a_launch_finds_a_team_whose_barriers_do_not_hold():
    device, function = jax.devices()[0], Code.function

    def without_barriers(code, *arguments):
        return function(code, *arguments).replace("call void @llvm.nvvm.barrier0()", "")

    def flushed(results):
        """The simulation runs in a callback, where later JAX keeps subnormal numbers."""
        return [np.where(abs(array) < 1e-38, 0, array) for array in map(np.asarray, results)]

    with simulated_gpu(), mock.patch.object(jax, "device_get", flushed):
        assert fusing.check_launch(device, is_whole=True) is None
        with mock.patch.object(Code, "function", without_barriers):
            assert fusing.check_launch(device, is_whole=True) == "a test gave wrong results"
