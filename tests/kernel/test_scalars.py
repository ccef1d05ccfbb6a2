"""Single operations at their edges: integers equal XLA's, and floats are near the true values."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from scipy import special

from tests.support.kernels import assert_like_vmap, run_fused

pytestmark = pytest.mark.newest

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
EDGES = np.float32(
    [0.0, 1, 0.5, 2, 3, 1.5, 2.5, 0.49999997, 1e-30, 127.9, 255.5, 256, 2**15, 2**16]
)
EDGES = np.r_[EDGES, np.float32([2**31, 2**32, 2**63, 2**64, 3e38, np.inf])]
EDGES = np.r_[EDGES, -EDGES, np.float32([np.nan])]


def pairs(values):
    return tuple(np.array(list(itertools.product(values, values)), values.dtype).T)


def spread(rng, lowest, highest, count=20_000):
    """Of both signs, and evenly in the logarithm."""
    sizes = np.exp(rng.uniform(np.log(lowest), np.log(highest), count))
    return (sizes * rng.choice([-1, 1], count)).astype(np.float32)


@pytest.mark.parametrize("dtype", INTEGERS)
@pytest.mark.parametrize("lanes", [1, 8])
def test_integers_equal_xlas_bit_for_bit(dtype, lanes):
    limits = np.iinfo(dtype)
    numbers = [0, 1, 2, 7, limits.bits - 1, limits.bits, 100, limits.max - 1, limits.max]
    numbers += [-1, -2, -7, limits.min + 1, limits.min] * (limits.min < 0)
    binary = [lax.add, lax.sub, lax.mul, lax.div, lax.rem, lax.max, lax.min, lax.lt, lax.ge, lax.ne]
    binary += [lax.shift_left, lax.shift_right_logical, lax.shift_right_arithmetic, lax.bitwise_xor]
    binary += [jnp.floor_divide, jnp.mod, lambda a, b: lax.clamp(b, a, b + 5)]
    unary = [lax.neg, jnp.abs, jnp.sign, lax.population_count, lax.clz, lax.bitwise_not, jnp.square]

    def everything(a, b):
        converted = [a.astype(other) for other in (*INTEGERS, bool, "float32")]
        return [f(a, b) for f in binary], [f(a) for f in unary], converted

    with jax.enable_x64():
        assert_like_vmap(everything, *pairs(np.array(numbers, dtype)), lanes=lanes)


def test_booleans():
    def everything(a, b):
        logic = a & b, a | b, a ^ b, ~a, a == b, a < b, a >= b, jnp.maximum(a, b), a + b, a * b
        both = jnp.stack([a, b])
        return logic, a.astype("int8"), a.astype("float32"), both.all(), both.any(), both @ both

    assert_like_vmap(everything, *pairs(np.array([False, True])))


@pytest.mark.parametrize("lanes", [1, 8])
def test_exact_float_operations_equal_xlas(lanes):
    binary = [lax.add, lax.sub, lax.mul, lax.div, lax.rem, lax.max, lax.min, jnp.mod, jnp.copysign]
    binary += [lax.lt, lax.le, lax.eq, lax.ne, lax.gt, lax.ge]
    unary = [lax.neg, lax.abs, lax.sign, lax.floor, lax.ceil, lax.round, jnp.round, jnp.trunc]
    unary += [jnp.isfinite, jnp.isnan, jnp.sqrt, jnp.nan_to_num, jax.nn.relu]

    def everything(a, b):
        results = [f(a, b) for f in binary] + [f(a) for f in unary]
        floats = [one for one in results if one.dtype == jnp.float32]
        signs = [jnp.signbit(one) & ~jnp.isnan(one) for one in floats]
        return results, signs, [a.astype(other) for other in (*INTEGERS, bool, "float64")]

    with jax.enable_x64():
        assert_like_vmap(everything, *pairs(EDGES), lanes=lanes)


def test_a_remainder_is_exact_for_any_quotient():
    rng = np.random.default_rng(0)
    a, b = spread(rng, 1e-20, 3e38), spread(rng, 1e-20, 1e20)
    np.testing.assert_array_equal(run_fused(lax.rem, (a, b)), np.fmod(a, b))


# The function, its true value, the largest size that is tried, and the manual's bound in ulps.
FUNCTIONS = {
    "exp": (jnp.exp, np.exp, 87, 2),
    "expm1": (jnp.expm1, np.expm1, 87, 2),
    "log": (jnp.log, np.log, 3e38, 2),
    "log1p": (jnp.log1p, np.log1p, 3e38, 2),
    "tanh": (jnp.tanh, np.tanh, 100, 3),
    "sigmoid": (jax.nn.sigmoid, special.expit, 80, 3),
    "sin": (jnp.sin, np.sin, 3e38, 2),
    "cos": (jnp.cos, np.cos, 3e38, 2),
    "tan": (jnp.tan, np.tan, 3e38, 4),
    "atan": (jnp.arctan, np.arctan, 3e38, 2),
    "asin": (jnp.arcsin, np.arcsin, 1, 4),
    "acos": (jnp.arccos, np.arccos, 1, 4),
    "rsqrt": (lax.rsqrt, lambda x: x**-0.5, 3e38, 2),
    "atan2": (jnp.arctan2, np.arctan2, 1e10, 3),
    "pow": (jnp.power, np.power, 30, 3),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_elementary_functions_are_within_their_ulps(name):
    function, true, largest, bound = FUNCTIONS[name]
    rng, count = np.random.default_rng(1), 2 if name in ("atan2", "pow") else 1
    near_quarter_turns = np.float32(np.arange(1, 60_000, 7) * np.pi / 2).clip(max=largest)
    arguments = [
        np.r_[
            edges,
            spread(rng, 1e-20, largest),
            spread(rng, 0.01, min(largest, 12)),
            near_quarter_turns,
        ]
        for edges in (pairs(EDGES) if count == 2 else [EDGES])
    ]
    found = np.asarray(run_fused(function, arguments))
    with np.errstate(all="ignore"):
        exact = true(*(one.astype(float) for one in arguments))
        rounded = exact.astype(np.float32)
        if name == "rsqrt":  # which IEEE defines apart from the power
            rounded[arguments[0] <= 0] = 1 / np.sqrt(arguments[0][arguments[0] <= 0])
    usual = np.isfinite(rounded) & (np.abs(rounded) > 1e-37)
    errors = np.abs(found[usual] - exact[usual]) / np.spacing(np.abs(rounded[usual]))
    assert errors.max() <= bound
    np.testing.assert_allclose(found[~usual], rounded[~usual], atol=1e-37)
    zeros = rounded == 0
    np.testing.assert_array_equal(np.signbit(found[zeros]), np.signbit(rounded[zeros]))


@pytest.mark.parametrize("kind", ["philox4x32", "threefry2x32"])
@pytest.mark.parametrize("count", [3, 200])
def test_random_numbers_are_jaxs(kind, count):
    def draws(key, number):
        first, second = jax.random.split(jax.random.fold_in(key, number))
        whole = jax.random.bits(first, (count,)), jax.random.randint(second, (count,), -5, 1000)
        exact = jax.random.uniform(second, (count,)), jax.random.bernoulli(first, 0.3, (count,))
        return (jax.random.key_data(second), whole, exact), jax.random.normal(first, (count,))

    keys = jax.random.split(jax.random.key(0, impl=kind), 50)
    found = run_fused(draws, (keys, jnp.arange(50)))
    expected = jax.jit(jax.vmap(draws))(keys, jnp.arange(50))
    jax.tree.map(np.testing.assert_array_equal, found[0], expected[0])
    np.testing.assert_array_max_ulp(found[1], expected[1], 4)
