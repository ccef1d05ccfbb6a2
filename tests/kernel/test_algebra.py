"""Small linear algebra and `top_k` under `fuse`, in registers and in memory."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import mtevo_jax as mt
from tests.support.kernels import assert_like_vmap, run_fused, simulated_gpu

pytestmark = pytest.mark.newest


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


def solved(a, b):
    definite = a @ a.T + jnp.eye(len(a))
    pivoted = jnp.roll(a + 8 * jnp.eye(len(a)), 1, axis=0)
    return {
        "cholesky": jnp.linalg.cholesky(definite),
        "cho_solve": jax.scipy.linalg.cho_solve(jax.scipy.linalg.cho_factor(definite), b),
        "solve": jnp.linalg.solve(pivoted, b),
        "inv": jnp.linalg.inv(pivoted),
        "slogdet": jnp.linalg.slogdet(pivoted),
    }


@pytest.mark.parametrize("size", [1, 4, 11])
def test_factors_and_solutions_are_lapacks(size):
    assert_like_vmap(solved, normal(19, size, size), normal(19, size), tolerance=1e-4)


def test_they_have_the_same_bits_in_any_batch_and_on_a_gpu():
    given = normal(19, 7, 7), normal(19, 7)
    expected = run_fused(solved, given)
    found = [run_fused(solved, given, lanes=1)]
    with simulated_gpu():
        found.append(run_fused(solved, given))
    for results in found:
        jax.tree.map(np.testing.assert_array_equal, results, expected)


@pytest.mark.parametrize(("batch", "size"), [((), 3), ((2,), 6)])
def test_every_variant_of_a_triangular_solve(batch, size):
    def variants(a, b):
        names = "left_side", "lower", "transpose_a", "unit_diagonal"
        return [
            lax.linalg.triangular_solve(a, b if flags[0] else b.mT, **dict(zip(names, flags)))  # noqa: B905
            for flags in itertools.product([False, True], repeat=4)
        ]

    a = normal(5, *batch, size, size) / 2 + 3 * np.eye(size, dtype=np.float32)
    assert_like_vmap(variants, a, normal(5, *batch, size, 2), tolerance=1e-4)


@pytest.mark.parametrize("shape", [(3, 3), (2, 5), (5, 2), (2, 7, 7)])
def test_lu_has_lapacks_pivots(shape):
    a = normal(20, *shape)
    a[0], a[1, ..., 0] = 0, 0  # singular
    assert_like_vmap(lax.linalg.lu, a, tolerance=1e-4)


@pytest.mark.parametrize("size", [3, 8])
def test_a_matrix_that_is_not_positive_definite_has_a_factor_of_nan(size):
    diagonals = np.ones((4, size), np.float32)
    diagonals[0, 0], diagonals[1, -1], diagonals[2, 1] = -1, -1, 0
    found = assert_like_vmap(lambda d: jnp.linalg.cholesky(jnp.diag(d)), diagonals)
    assert np.isnan(found[:, 0, 0]).tolist() == [True, True, True, False]


@pytest.mark.parametrize(("shape", "kept"), [((5,), 5), ((3, 40), 4), ((100,), 1), ((70,), 64)])
def test_top_k_breaks_ties_as_xla_does(shape, kept):
    values = normal(21, *shape).round()
    values[0, ..., 1:4], values[1] = [np.nan, np.inf, -np.inf], -np.inf
    whole = np.nan_to_num(values).clip(-9, 9).astype(np.int32)
    assert_like_vmap(lambda x, n: [lax.top_k(x, kept), lax.top_k(n, kept)], values, whole)


def test_they_work_where_lanes_diverge_and_in_a_specialised_step():
    def episode(step, a, x, count):
        return lax.fori_loop(0, count, lambda _, x: step(x, a), x)

    def step(x, a):
        return lax.top_k(jnp.linalg.solve(a + 8 * jnp.eye(6), x) + solved(a, x)["cho_solve"], 6)[0]

    given = normal(20, 6, 6), normal(20, 6), np.arange(20, dtype=np.int32) % 4
    for each in (step, mt.specialise(step)):
        assert_like_vmap(lambda *own, each=each: episode(each, *own), *given, tolerance=1e-4)
