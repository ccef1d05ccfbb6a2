"""`specialise`: a step that is compiled once, for its constants."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import mtevo_jax as mt
from mtevo_jax.kernel import cpu, routines, tuning
from tests.support.kernels import assert_like_vmap, kernel_calls, run_fused

pytestmark = pytest.mark.newest

RANDOM = np.random.default_rng(0)
LINKS = np.float32(RANDOM.normal(size=(12, 12)) * (RANDOM.random((12, 12)) < 0.3) / 3)
LINKS[0, 1], LINKS[1, 2] = 1, -1
ORDER = RANDOM.permutation(12)
PLACES = np.float32(RANDOM.normal(size=(70, 12)))
COUNTS = np.int32(RANDOM.integers(0, 6, 70))


def relax(state, push):
    """A step with constant and computed indices, a loop of its own, a branch and three dtypes."""
    places = jnp.sin(LINKS @ state["places"][ORDER]).at[np.array([3, 3, 20])].add(push)
    places += jnp.pad(jnp.arange(3.0) ** 2 / np.float32([1, 2, 4]), (4, 5)) * places[0] ** 2.0
    places = places.at[state["count"] % 12].mul(0.5) - 0 * places + jnp.cumsum(places) / 9
    places = lax.while_loop(lambda x: abs(x).max() > 0.5, lambda x: x / 2, places)
    places = lax.cond(
        state["is_odd"], jnp.sort, lambda x: lax.dynamic_update_slice(x, x[:2], (11,)), places
    )
    return {"places": places, "count": state["count"] + 1, "is_odd": ~state["is_odd"]}


SPECIALISED = mt.specialise(relax)


def episode(places, count, push=0.25, step=SPECIALISED):
    start = {"places": places, "count": count, "is_odd": count > 2}
    return lax.fori_loop(0, count, lambda _, state: step(state, push), start)


def test_it_means_what_the_plain_step_means():
    found = assert_like_vmap(episode, PLACES, COUNTS, tolerance=1e-5)
    plain = jax.vmap(lambda *own: episode(*own, step=relax))(PLACES, COUNTS)
    np.testing.assert_allclose(found["places"], plain["places"], atol=1e-5)
    np.testing.assert_array_equal(found["count"], 2 * COUNTS)


@pytest.mark.parametrize("lanes", [1, 4, 16, 64])
def test_a_robots_bits_do_not_depend_on_its_neighbours(lanes):
    expected = run_fused(episode, (PLACES, COUNTS))["places"][:50][::-1]
    found = run_fused(episode, (PLACES[:50][::-1], COUNTS[:50][::-1]), lanes=lanes)
    np.testing.assert_array_equal(found["places"], expected)


def test_its_bits_do_not_depend_on_the_width_of_a_vector(monkeypatch):
    expected = run_fused(episode, (PLACES, COUNTS))["places"]
    monkeypatch.setattr(cpu.Processor, "vector_bytes", 16)
    monkeypatch.setattr(cpu, "processor", lambda host=cpu.processor(): host._replace(name=""))  # noqa: B008
    narrow = mt.specialise(lambda state, push: relax(state, push + 0.0))
    found = run_fused(lambda *own: episode(*own, step=narrow), (PLACES, COUNTS))
    np.testing.assert_array_equal(found["places"], expected)


def test_a_step_that_all_robots_share_or_that_is_inside_another():
    twice = mt.specialise(lambda state, push: SPECIALISED(SPECIALISED(state, push), -push))

    def shared(gain, places):
        return gain * episode(places, jnp.int32(2), step=twice)["places"]

    assert_like_vmap(shared, PLACES[:, 0], PLACES[0], axes=(0, None), tolerance=1e-5)


def test_a_step_that_is_too_large_to_unroll_is_looped_over(monkeypatch):
    monkeypatch.setattr(tuning, "MAX_FOLDED_ARRAY", 100)
    step = mt.specialise(lambda x: jnp.tanh(jnp.outer(x, x) @ jnp.outer(x, x)).sum(axis=0) / 50)
    assert_like_vmap(lambda x: step(step(x)), np.tile(PLACES, 4)[:20] / 8, tolerance=1e-5)


def test_only_a_specialised_step_drops_products_with_zero():
    def step(x):
        return x * np.float32([0, 1])

    nan = np.full((3, 2), np.nan, np.float32)
    assert np.isnan(run_fused(step, [nan])).all()
    np.testing.assert_array_equal(run_fused(mt.specialise(step), [nan])[0], [0, np.nan])


def test_zeros_are_found_through_constant_indices_and_masks():
    """Only a zero that is known when the code is written stops a NaN."""

    def step(x):
        places = (jnp.arange(6) - 9) // 2 % 3
        mask = jnp.zeros(3).at[1].set(1)[places] * (jnp.floor(jnp.sqrt(jnp.arange(6.0))) > 0)
        return jnp.repeat(x[:3], 2) * jnp.maximum(mask, 0)

    found = run_fused(mt.specialise(step), [np.full((3, 6), np.nan, np.float32)])
    np.testing.assert_array_equal(np.isnan(found[0]), step(jnp.ones(6)) != 0)


def test_a_state_may_hold_keys():
    def step(state):
        key, own = jax.random.split(state[0])
        return key, state[1] + jax.random.uniform(own)

    special = mt.specialise(step)
    keys = jax.random.split(jax.random.key(0), 5)
    assert_like_vmap(lambda key: special(special((key, 0.0)))[1], keys, tolerance=1e-6)


def test_it_is_the_plain_step_outside_a_kernel_and_has_its_derivatives():
    def total(step, x):
        return mt.fuse(lambda x: step(x, 2.0).sum())(x)

    def plain(x, gain):
        return jnp.sin(gain * LINKS @ x)

    step = mt.specialise(plain)
    np.testing.assert_allclose(step(PLACES[0], 2.0), plain(PLACES[0], 2.0), atol=1e-6)
    gradients = [jax.grad(total, 1)(each, PLACES[0]) for each in (step, plain)]
    np.testing.assert_allclose(*gradients, atol=1e-5)


def test_a_gpu_runs_it_under_vmap_with_no_warning(caplog):
    traced = jax.jit(jax.vmap(mt.fuse(episode))).trace(PLACES, COUNTS)
    assert kernel_calls(traced.lower(lowering_platforms=("cuda",))) == 0
    assert not caplog.text


def test_a_step_with_an_identity_is_not_traced_again():
    traces = []

    def step(x):
        traces.append(x)
        return 3 * x

    for robots, episode in [(5, lambda step, x: step(x)), (40, lambda step, x: step(step(x)) / 3)]:
        again = routines.as_routine(step, "triple")
        found = run_fused(lambda x, f=episode, step=again: f(step, x), [COUNTS[:robots]])
        np.testing.assert_array_equal(found, 3 * COUNTS[:robots])
    assert len(traces) == 1


def test_what_cannot_be_compiled_falls_back_and_is_named(caplog):
    step = mt.specialise(lambda x: jnp.linalg.eigvalsh(jnp.diag(x)))
    np.testing.assert_allclose(jax.jit(jax.vmap(mt.fuse(step)))(PLACES), np.sort(PLACES), 1e-5)
    assert "eigh" in caplog.text


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda x: lambda state: state[:1], "takes .*12.*, but gives .*1,"),
        (lambda x: lambda state: state + x, "closes over a traced array"),
    ],
)
def test_a_step_that_breaks_the_rules_is_refused(make, cause):
    with pytest.raises(TypeError, match=cause):
        jax.jit(jax.vmap(mt.fuse(lambda x: mt.specialise(make(x))(x))))(PLACES)
