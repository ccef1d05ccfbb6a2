"""Angles, and directions as their cosine and sine."""

import math
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Float32

Direction = tuple[Array, Array]


def wrapped(angle: Float32[Array, "*shape"]) -> Float32[Array, "*shape"]:
    """The same angle, from -pi to pi."""
    return angle - 2 * math.pi * jnp.floor(angle * (0.5 / math.pi) + 0.5)


def direction(angle: Float32[Array, "*shape"]) -> Direction:
    return jnp.cos(angle), jnp.sin(angle)


def turned(one: Direction, by: tuple[Any, Any]) -> Direction:
    return one[0] * by[0] - one[1] * by[1], one[1] * by[0] + one[0] * by[1]
