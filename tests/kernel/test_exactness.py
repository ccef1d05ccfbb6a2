"""Results that a float32 can hold come out exactly, from powers and their relatives."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tests.support.kernels import run_fused, simulated_gpu

pytestmark = pytest.mark.newest

WHOLE = np.arange(1, 4097, dtype=np.float32)


def test_whole_powers_and_their_roots():
    cases = [(b, e, b**e) for b in range(-99, 100) for e in range(25) if abs(b**e) <= 2**24]
    cases += [(n**2, 0.5, n) for n in range(4097)] + [(n**4, 0.75, n**3) for n in range(65)]
    cases += [(2, e, 2.0**e) for e in range(-126, 128)] + [(0.25, -1.5, 8), (-0.5, -3, -8)]
    base, exponent, right = np.float32(cases).T
    np.testing.assert_array_equal(run_fused(jnp.power, (base, exponent)), right)


@pytest.mark.parametrize(
    ("function", "given", "right"),
    [
        (lambda x: (x * x) ** 0.5, WHOLE, WHOLE),
        (lambda x: x**2.0, WHOLE, WHOLE**2),
        (lambda x: 10.0**x, np.arange(11), 10.0 ** np.arange(11)),
        (jnp.exp2, np.arange(-126, 128), 2.0 ** np.arange(-126, 128)),
        (jnp.log2, 2.0 ** np.arange(-126, 128), np.arange(-126, 128)),
        (jnp.log10, 10.0 ** np.arange(11), np.arange(11)),
        (lambda x: jnp.hypot(3 * x, 4 * x), WHOLE, 5 * WHOLE),
        (lambda x: jnp.ldexp(x, 7), WHOLE, 128 * WHOLE),
    ],
)
def test_relatives_of_the_power(function, given, right):
    np.testing.assert_array_equal(run_fused(function, (np.float32(given),)), right)


def test_a_distance_of_five_is_not_below_five_on_a_gpu_either():
    def episode(dx, dy):
        distance = (dx * dx + dy * dy) ** 0.5
        return distance.astype(int), distance < 5

    with simulated_gpu():
        found = run_fused(episode, (jnp.array([3.0, 0, 12]), jnp.array([4.0, 5, 5])))
    assert jax.tree.map(np.ndarray.tolist, jax.device_get(found)) == ([5, 5, 13], [False] * 3)
