"""Headings, and what a robot can know of line segments: how far its rays go, and any contact."""

import math
from collections.abc import Callable, Sequence
from typing import TypeVar

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float32

from mtevo_jax.core.pytree import pytree

Direction = tuple[Array, Array]


def wrapped(angle: Float32[Array, "*shape"]) -> Float32[Array, "*shape"]:
    """Wrap an angle in radians to the range from -pi to pi."""
    return angle - 2 * math.pi * jnp.floor(angle * (0.5 / math.pi) + 0.5)


def direction(angle: Float32[Array, "*shape"]) -> Direction:
    return jnp.cos(angle), jnp.sin(angle)


T = TypeVar("T")
Column = Float32[np.ndarray | Array, "*walls"]

# Places that differ by this share of their coordinates, a few roundings, count as the same. So
# no ray slips through a corner, and a wall that is seen exactly end-on is never hit.
SLACK = 2.0**-21
# Each ray, by its angle from the heading: a line through the robot, and which way along that.
RAYS = {0: (0, 1), 180: (0, -1), 45: (45, 1), -45: (-45, 1), 90: (90, 1), -90: (90, -1)}


@pytree
class Walls:
    """Each wall's middle, the direction in which it runs, and half its length."""

    x: Column
    y: Column
    cos: Column
    sin: Column
    half: Column
    reach: Column  # half its length for a ray, with the slack
    slack: Column

    @classmethod
    def of(cls, ends: Sequence[Sequence[float]], sight: float) -> "Walls":
        """The slack also covers the rounding of a robot's place, up to `sight` away."""
        x1, y1, x2, y2 = np.array(ends, float).T
        length = np.hypot(x2 - x1, y2 - y1)
        x, y, cos, sin = (x1 + x2) / 2, (y1 + y2) / 2, (x2 - x1) / length, (y2 - y1) / length
        slack = 2 * SLACK * (abs(x) + abs(y) + length + sight)
        return cls(*np.array([x, y, cos, sin, length / 2, length / 2 + slack, slack], np.float32))

    def fold(self, visit: Callable[[T, "Walls"], T], first: T) -> T:
        """Visit each wall in a loop, so that compile time does not grow with their number."""
        return lax.scan(lambda so_far, wall: (visit(so_far, wall), None), first, self)[0]


def survey(
    walls: Walls, place: Direction, facing: Direction, angles: Sequence[int] = ()
) -> tuple[list[Array], Float32[Array, ""]]:
    """The distance to the nearest wall along the ray at each angle, or else infinity.

    Also gives the square of the distance to the nearest wall in any direction.
    """

    def visit(before: list[Array], wall: Walls) -> list[Array]:
        *closest, least = before
        east, north = place[0] - wall.x, place[1] - wall.y
        (beyond, across), (forth, side) = _from_nearest(wall, place), _into(wall, facing)
        ahead, left = east * facing[0] + north * facing[1], north * facing[0] - east * facing[1]
        # For each line: how steeply it crosses the wall, and how far it passes from the middle.
        lines = {
            0: (side, left),
            90: (forth, -ahead),
            45: (side + forth, left - ahead),
            -45: (side - forth, left + ahead),
        }
        # All the rays share one division, since each keeps the inverse of its distance.
        inverse, found = jnp.where(jnp.abs(across) > wall.slack, -1 / across, 0), []
        for angle, so_far in zip(angles, closest, strict=True):
            line, sign = RAYS[angle]
            steepness, miss = lines[line]
            meets = jnp.abs(miss) <= wall.reach * jnp.abs(steepness)
            closeness = steepness * inverse if sign > 0 else -(steepness * inverse)
            found.append(jnp.where(meets & (closeness > so_far), closeness, so_far))
        squared = beyond * beyond + across * across
        return [*found, jnp.where(squared < least, squared, least)]

    *closest, least = walls.fold(visit, [*[jnp.float32(0)] * len(angles), jnp.float32(jnp.inf)])
    # The slanted lines are longer than a unit.
    lengths = [np.float32(np.sqrt(2) if angle % 90 else 1) for angle in angles]
    return [length / closeness for length, closeness in zip(lengths, closest, strict=True)], least


def bumpers(walls: Walls, place: Direction, facing: Direction, radius: float) -> Direction:
    """Whether a wall within the radius has its nearest point ahead and to the right; and left."""

    def visit(pressed: Direction, wall: Walls) -> Direction:
        beyond, across = _from_nearest(wall, place)
        forth, side = _into(wall, facing)
        ahead, left = -(beyond * forth + across * side), beyond * side - across * forth
        slack = SLACK * radius  # since a heading of 90 degrees is rounded
        is_on = (beyond * beyond + across * across < radius**2) & (ahead > slack)
        return pressed[0] | (is_on & (left <= slack)), pressed[1] | (is_on & (left >= -slack))

    return walls.fold(visit, (jnp.array(False), jnp.array(False)))


def _into(wall: Walls, vector: Direction) -> Direction:
    return vector[0] * wall.cos + vector[1] * wall.sin, vector[1] * wall.cos - vector[0] * wall.sin


def _from_nearest(wall: Walls, place: Direction) -> Direction:
    """The place, from the wall's nearest point and in the wall's frame."""
    along, across = _into(wall, (place[0] - wall.x, place[1] - wall.y))
    nearest = jnp.where(along < wall.half, along, wall.half)
    return along - jnp.where(nearest > -wall.half, nearest, -wall.half), across
