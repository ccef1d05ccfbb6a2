"""Where a kernel could differ from the plain function, the plain function runs, with a warning."""

import os
import subprocess
import sys
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import checkify

import mtevo_jax as mt
from mtevo_jax.kernel import cpu, cuda, fusing
from tests.support.kernels import kernel_calls

pytestmark = pytest.mark.newest

X = np.arange(6, dtype=np.float32)
SHARDED = """
import jax, jax.numpy as jnp, mtevo_jax as mt
from jax.sharding import NamedSharding, PartitionSpec as P
def episode(x): return jax.lax.fori_loop(0, 5, lambda _, total: total * x + 1, x)
mesh = jax.make_mesh((2,), ("d",))
x = jax.device_put(jnp.arange(34 * 3.0).reshape(34, 3) % 4, NamedSharding(mesh, P("d")))
def by_shard(f): return jax.shard_map(jax.vmap(f), mesh=mesh, in_specs=P("d"), out_specs=P("d"))
with jax.set_mesh(mesh):
    for over in (by_shard, jax.vmap):
        found, expected = (jax.jit(over(f))(x) for f in (mt.fuse(episode), episode))
        print(found.tolist() == expected.tolist() and found.sharding == expected.sharding)
"""


def traced():
    """Of a new function, so that no lowering is cached."""
    return jax.jit(jax.vmap(mt.fuse(lambda x: 3 * x + 1))).trace(X)


def test_the_platforms_own_branch_is_taken(caplog):
    def episode(x):
        return lax.platform_dependent(x, cpu=jnp.negative, tpu=jnp.square, default=jnp.zeros_like)

    assert jax.jit(jax.vmap(mt.fuse(episode)))(X).tolist() == (-X).tolist()
    assert "depends on the platform" in caplog.text


def test_a_system_that_needs_pivoting_is_solved(caplog):
    def episode(diagonal):
        below, above = jnp.array([0.0, 1, 1]), jnp.array([1.0, 1, 0])
        return lax.linalg.tridiagonal_solve(below, diagonal, above, jnp.array([[1.0], [2], [3]]))

    found = jax.jit(jax.vmap(mt.fuse(episode)))(jnp.array([[0.0, 2, 3]]))
    np.testing.assert_allclose(found.ravel(), [-2 / 3, 1, 2 / 3], 1e-6)
    assert "tridiagonal_solve" in caplog.text


def test_checkify_finds_an_index_out_of_bounds():
    checked = checkify.checkify(jax.vmap(mt.fuse(lambda x, i: x[i])), checkify.index_checks)
    error, found = checked(jnp.arange(8.0).reshape(2, 4), jnp.array([1, 3]))
    assert (error.get(), found.tolist()) == (None, [1, 7])
    assert "index 9 is out of bounds" in checked(jnp.ones((2, 4)), jnp.array([1, 9]))[0].get()


@pytest.mark.slow
def test_sharded_batches_give_the_plain_results():
    command, devices = [sys.executable, "-c", SHARDED], {"JAX_NUM_CPU_DEVICES": "2"}
    done = subprocess.run(command, env=os.environ | devices, capture_output=True, text=True)
    assert done.stdout.split() == ["True", "True"], done.stderr
    assert "shard_map or explicit sharding" in done.stderr


def test_long_chains_in_nested_branches_give_the_plain_result():
    def episode(start):
        def level(x, depth):
            for _ in range(45):
                x = x * 1.01 + 0.1
            if depth == 0:
                return x.sum()
            return lax.cond(start[depth] > 0, lambda: level(x, depth - 1), lambda: 0.0)

        return level(start, 3)

    found, expected = (jax.jit(jax.vmap(f))(jnp.ones((9, 40))) for f in (mt.fuse(episode), episode))
    np.testing.assert_allclose(found, expected, 1e-4)


@pytest.mark.parametrize("error", [RecursionError, KeyError, AssertionError])
def test_any_failure_to_translate_falls_back(error, caplog):
    assert fusing.launch_fault("cpu", False) is None
    with mock.patch.object(cpu, "launch", side_effect=error("oops")):
        assert traced().lower().compile()(X).tolist() == (3 * X + 1).tolist()
    assert f"a failure to translate it ({error.__name__}" in caplog.text


def test_windows_and_other_platforms_are_warned_of(caplog):
    assert fusing.launch_fault("cpu", False) is None
    with mock.patch.object(cpu, "sys", platform="win32"):
        assert kernel_calls(traced().lower()) == 0
    assert kernel_calls(traced().lower(lowering_platforms=("rocm",))) == 0
    assert "because of Windows" in caplog.text
    assert "a platform other than a CPU or an NVIDIA GPU" in caplog.text


def test_more_arrays_than_a_gpu_takes_fall_back(monkeypatch, caplog):
    monkeypatch.setattr(cuda, "MAX_BUFFERS", 2)
    assert kernel_calls(traced().lower(lowering_platforms=("cuda",))) == 0
    assert "past a GPU's limit" in caplog.text


def failing(launch, *arguments):
    raise RuntimeError("no such custom call")


def zeroed(launch, *arguments):
    return [jnp.zeros_like(result) for result in launch(*arguments)]


def a_last_bit_off(launch, *arguments):
    whole, quotient, *rest = launch(*arguments)
    return [whole, jnp.nextafter(quotient, 9), *rest]


def with_subnormals(launch, *arguments):
    *rest, tiny = launch(*arguments)
    return [*rest, lax.bitcast_convert_type(jnp.ones(tiny.shape, jnp.int32), tiny.dtype)]


@pytest.fixture
def launching(monkeypatch):
    """Replace the CPU's launch, in a process that has not checked it yet."""

    def replace(stand_in):
        monkeypatch.setattr(cpu, "launch", lambda *given: stand_in(launch, *given))

    launch = cpu.launch
    fusing.launch_fault.cache_clear()
    yield replace
    fusing.launch_fault.cache_clear()


@pytest.mark.parametrize("platform", ["cpu", "cuda"])
@pytest.mark.parametrize("fault", [failing, zeroed, a_last_bit_off, with_subnormals])
def test_a_device_whose_launch_fails_its_check_gets_plain_vmap(launching, fault, platform, caplog):
    launching(fault)
    with mock.patch.object(jax, "local_devices", return_value=jax.devices()):
        assert kernel_calls(traced().lower(lowering_platforms=(platform,))) == 0
    assert ("no such custom call" if fault is failing else "wrong results") in caplog.text


def test_a_passing_lack_of_memory_is_raised_and_not_remembered(launching):
    def short_of_memory(launch, *arguments):
        raise RuntimeError("RESOURCE_EXHAUSTED: Out of memory")

    launching(short_of_memory)
    with pytest.raises(RuntimeError, match="Out of memory"):
        traced().lower()
    launching(lambda launch, *arguments: launch(*arguments))
    assert kernel_calls(traced().lower()) == 1
