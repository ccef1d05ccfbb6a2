"""Sines and cosines as polynomials. XLA's own call the C library once for each lane."""

import math

import jax.numpy as jnp
from jaxtyping import Array, Float32

# Taylor coefficients of sin(x) / x and of cos(x), in powers of x^2, highest first.
SINE = [(-1) ** n / math.factorial(2 * n + 1) for n in reversed(range(7))]
COSINE = [(-1) ** n / math.factorial(2 * n) for n in reversed(range(7))]


def wrapped(angle: Float32[Array, "*shape"]) -> Float32[Array, "*shape"]:
    """The same angle, from -pi to pi."""
    return angle - 2 * math.pi * jnp.floor(angle * (0.5 / math.pi) + 0.5)


def direction(angle: Float32[Array, "*shape"]) -> tuple[Float32[Array, "*shape"], ...]:
    """The cosine and sine of an angle from -pi to pi, within 1e-6."""
    half = angle / 2
    square = half * half
    sine, cosine = jnp.zeros_like(half), jnp.zeros_like(half)
    for of_sine, of_cosine in zip(SINE, COSINE, strict=True):
        sine, cosine = sine * square + of_sine, cosine * square + of_cosine
    sine *= half
    return cosine * cosine - sine * sine, 2 * sine * cosine
