"""Generated programs, fused and under plain `vmap`.

A program is a random tree of statements over a pool of integer arrays, so its results must agree
exactly. The sizes lie on both sides of each limit between registers, the stack and scratch memory.
"""

import math
import os
import subprocess
import sys
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import mtevo_jax as mt
from mtevo_jax.kernel import graph, tuning
from mtevo_jax.kernel.fusing import as_one_kernel
from tests.support.checks import assert_same
from tests.support.kernels import assert_like_vmap, simulated_gpu
from tests.support.samples import ROOT

PROGRAMS = int(os.environ.get("MTEVO_PROGRAMS", 20))
SHAPES = [(), (3,), (7,), (2, 5), (20,), (45,), (6, 11), (3, 2, 4), (300,), (40, 33)]


def fit(array, shape):
    return jnp.resize(array, shape) if array.shape != shape else array


def number(array):
    return array.ravel()[array.size // 2]


def expression(rng, depth):
    """A function from three arrays to one. All of its choices are made now."""
    axis_seed, small = int(rng.integers(100)), int(rng.integers(1, 5))
    mode = str(rng.choice(["clip", "fill", "promise_in_bounds"]))

    def axis(a):
        return axis_seed % a.ndim

    def places(a, b):
        return fit(b, (small,)) % (len(a) + 4) - 2

    def window(a):
        return [max(size // 2, 1) for size in a.shape]

    def starts(a, b):
        return list(fit(b, (a.ndim,)) % 50 - 5)

    choices = [
        lambda a, b, c: a * 3 + fit(b, a.shape),
        lambda a, b, c: jnp.where(a % 3 == 0, fit(b, a.shape), number(c)),
        lambda a, b, c: (a.astype(jnp.uint8) >> 1 ^ number(b).astype(jnp.uint8)).astype(jnp.int32),
        lambda a, b, c: a // (number(b) % 4) + (a.astype(jnp.float32) * 0.5).astype(jnp.int32),
        lambda a, b, c: a.T,
        lambda a, b, c: jnp.flip(a, axis(a)) - a,
        lambda a, b, c: a.ravel()[::small],
        lambda a, b, c: jnp.roll(a, number(b), axis(a)),
        lambda a, b, c: jnp.concatenate([a, fit(b, a.shape)], axis(a)),
        lambda a, b, c: lax.pad(a, number(b), [(small - 2, 2, small % 2)] * a.ndim),
        lambda a, b, c: a.sum(axis(a)) + a.max() + (a > 0).any(),
        lambda a, b, c: jnp.argmax(a % 5, axis(a)),
        lambda a, b, c: jnp.tensordot(a, fit(b, (a.shape[-1], small)), 1),
        lambda a, b, c: jnp.einsum("i...,i...->i", a, fit(b, a.shape)),
        lambda a, b, c: lax.cumsum(a, axis(a), reverse=small > 2),
        lambda a, b, c: jnp.argsort(a % 7, axis(a)),
        lambda a, b, c: a.at[places(a, b) % len(a) if "p" in mode[0] else places(a, b)].get(
            mode=mode
        ),
        lambda a, b, c: jnp.take_along_axis(a, fit(b, a.shape) % 9, axis(a), mode="clip"),
        lambda a, b, c: a.at[places(a, b)].add(number(c)),
        lambda a, b, c: a.at[number(b) % 12].set(fit(c, a.shape[1:])),
        lambda a, b, c: a.at[..., number(b) % 5].max(a[..., 0] + 1),
        lambda a, b, c: a.at[0].set(a[-1]) + a,
        lambda a, b, c: lax.dynamic_slice(a, starts(a, b), window(a)),
        lambda a, b, c: lax.dynamic_update_slice(a, fit(c, tuple(window(a))), starts(a, b)),
    ]
    chosen = choices[rng.integers(len(choices))]
    return lambda a, b, c: chosen(jnp.atleast_1d(a), b, c)


def statement(rng, depth):
    """A function from the pool to a pool of the same shapes."""
    target, *sources = rng.integers(0, 4, 4)
    kinds = ["assign", "update", "swap", "write", "while", "fori", "scan", "switch", "cond", "call"]
    kind = rng.choice(kinds if depth else kinds[:4])
    if kind in ("assign", "update"):
        first, second = expression(rng, depth), expression(rng, depth)
        sources[0] = target if kind == "update" else sources[0]

        def assign(pool):
            a, b, c = (pool[n] for n in sources)
            value = first(a, b, c) if kind == "update" else second(first(a, b, c), c, a)
            return [fit(value, one.shape) if n == target else one for n, one in enumerate(pool)]

        return assign
    if kind == "swap":
        return lambda pool: [fit(pool[n - 1], one.shape) for n, one in enumerate(pool)]
    if kind == "write":

        def write(pool):
            """An update in place, in a branch that closes over a value computed before it."""
            old, other = jnp.atleast_1d(pool[target]), pool[sources[0]] * 3 + 1
            row = number(pool[sources[1]]) % len(old)
            new, seen = lax.cond(
                number(other) % 3 > 0,
                lambda: (old.at[row].set(fit(other, old.shape[1:])), old[0].sum()),
                lambda: (old, other.sum()),
            )
            pool = [new.reshape(one.shape) if n == target else one for n, one in enumerate(pool)]
            return [one + seen if n == sources[2] else one for n, one in enumerate(pool)]

        return write
    bodies = [block(rng, depth - 1, 2) for _ in range(3 if kind == "switch" else 1)]

    def counted(turn, pool):
        return bodies[0]([one + turn if n == target else one for n, one in enumerate(pool)])

    def run(pool):
        count = number(pool[sources[0]]) % 4
        if kind == "switch":
            return lax.switch(count, bodies, pool)
        if kind == "cond":
            return lax.cond(count > 1, lambda: bodies[0](pool), lambda: pool)
        if kind == "call":
            function = jax.jit(bodies[0])
            return function(function(function(pool)))
        if kind == "fori":
            return lax.fori_loop(0, 3, counted, pool)
        if kind == "while":
            turns, pool = lax.while_loop(
                lambda s: s[0] != count, lambda s: (s[0] + 1, counted(*s)), (0, pool)
            )
            return [pool[0] + turns, *pool[1:]]
        inputs = fit(pool[sources[1]], (5,))
        pool, seen = lax.scan(lambda pool, x: (counted(x, pool), pool[sources[2]]), pool, inputs)
        return [
            one + fit(seen[::-1], one.shape) if n == target else one for n, one in enumerate(pool)
        ]

    return run


def block(rng, depth, length):
    statements = [statement(rng, depth) for _ in range(length)]

    def run(pool):
        for one in statements:
            pool = one(pool)
        return pool

    return run


def check(seed, compare=assert_like_vmap):
    rng = np.random.default_rng(seed)
    program, robots = block(rng, 2, 3), int(rng.choice([1, 5, 19, 40]))
    shapes = [SHAPES[n] for n in rng.integers(len(SHAPES), size=4)]
    axes = [0, *(0 if mapped else None for mapped in rng.random(3) < 0.5)]
    pool = [
        rng.integers(-100, 100, math.prod(shape) * (robots if axis == 0 else 1), np.int32).reshape(
            (robots,) * (axis == 0) + shape
        )
        for shape, axis in zip(shapes, axes, strict=True)
    ]
    # The limits are lowered, so that these short programs meet what long ones do.
    with (
        mock.patch.multiple(graph, LONG_FUNCTION=1, MAX_INLINED=rng.choice([1, 1000])),
        mock.patch.multiple(tuning, REGISTER_LIMITS=[int(rng.choice([32, 32, 2]))], WAKING_COST=1),
    ):
        kept = sorted(rng.choice(4, rng.integers(2, 5), replace=False))
        compare(program, pool, axes=(axes,), kept=kept, lanes=[None, 1, 8][seed % 3])


@pytest.mark.parametrize("seed", range(PROGRAMS))
def test_a_generated_program(seed):
    check(seed)


@pytest.mark.slow
@pytest.mark.newest
def test_generated_programs_on_several_threads():
    """XLA sizes its pool of threads once, and the suite's has one."""
    script = """
from unittest import mock
import jax, numpy as np, mtevo_jax as mt
from tests.kernel.test_programs import check
with mock.patch.object(jax.ffi, "ffi_call", wraps=jax.ffi.ffi_call) as call:
    for seed in range(500, 506):
        check(seed)
print(max(given.args[1][-2].shape[0] for given in call.call_args_list))

# Kernels inside a loop, beside each other; and every thread takes subnormal numbers for 0.
shrink = jax.vmap(mt.fuse(lambda x: jax.lax.fori_loop(0, 9999, lambda _, x: x * 0.99 + 0.0, x)))
both = jax.jit(lambda x: jax.lax.map(lambda x: shrink(x) + shrink(x + 1), x))
print(np.asarray(both(np.ones((20, 999), np.float32))).view(np.int32).any())
"""
    settings = os.environ | {"PJRT_NPROC": "3"}
    said = subprocess.check_output(
        [sys.executable, "-c", script], cwd=ROOT, env=settings, text=True
    )
    assert said.split() == ["3", "False"]


@pytest.mark.newest
@pytest.mark.parametrize("seed", range(2000, 2000 + PROGRAMS // 4))
def test_a_generated_program_in_a_team_of_threads(seed):
    def compare(program, pool, axes, **_):
        with simulated_gpu(team=5):
            found = jax.jit(jax.vmap(as_one_kernel(program), axes))(pool)
        assert_same(found, jax.jit(jax.vmap(program, axes))(pool))

    check(seed, compare)


@pytest.mark.newest
@pytest.mark.parametrize("seed", range(1000, 1000 + PROGRAMS // 4))
def test_a_generated_program_on_a_simulated_gpu(seed):
    with simulated_gpu():
        check(seed)


@pytest.mark.parametrize("seed", range(3000, 3000 + PROGRAMS // 5))
def test_a_generated_program_as_a_specialised_step(seed):
    """The arrays that all robots share become its constants."""

    def compare(program, pool, axes, **options):
        mapped = [axis == 0 for axis in axes[0]]

        def of_own(own):
            return program(
                [x if is_own else y for x, y, is_own in zip(own, pool, mapped, strict=True)]
            )

        step = mt.specialise(lambda _, own: of_own(own))

        def episode(own):
            return step(jax.tree.map(jnp.zeros_like, jax.eval_shape(of_own, own)), own)

        assert_like_vmap(episode, pool, axes=axes, **options)

    check(seed, compare)
