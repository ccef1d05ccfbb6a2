"""Headings, in radians."""

import math

import jax.numpy as jnp
from jaxtyping import Array, Float32

Direction = tuple[Array, Array]


def wrapped(angle: Float32[Array, "*shape"]) -> Float32[Array, "*shape"]:
    """The same angle, from -pi to pi."""
    return angle - 2 * math.pi * jnp.floor(angle * (0.5 / math.pi) + 0.5)


def direction(angle: Float32[Array, "*shape"]) -> Direction:
    return jnp.cos(angle), jnp.sin(angle)
