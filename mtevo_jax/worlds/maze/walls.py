"""What one robot can know of the walls: how far its rays go, and whether it touches any."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float32

from mtevo_jax.core.pytree import pytree

T = TypeVar("T")
Vector = tuple[Array, Array]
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
    width: Column  # the slack across it

    @classmethod
    def of(cls, ends: Sequence[Sequence[float]]) -> "Walls":
        x1, y1, x2, y2 = np.array(ends, float).T
        length = np.hypot(x2 - x1, y2 - y1)
        x, y, cos, sin = (x1 + x2) / 2, (y1 + y2) / 2, (x2 - x1) / length, (y2 - y1) / length
        reach = length / 2 + SLACK * (abs(x) + abs(y) + length)
        width = SLACK * (abs(x * sin) + abs(y * cos))
        return cls(*np.array([x, y, cos, sin, length / 2, reach, width], np.float32))

    def fold(self, visit: Callable[[T, "Walls"], T], first: T) -> T:
        """A loop, so that the time to compile does not grow with the maze."""
        return lax.scan(lambda so_far, wall: (visit(so_far, wall), None), first, self)[0]


def ranges(walls: Walls, place: Vector, facing: Vector, angles: Sequence[int]) -> list[Array]:
    """The distance to the nearest wall along the ray at each angle, or else infinity."""
    slack = SLACK * (jnp.abs(place[0]) + jnp.abs(place[1]))

    def visit(closest: list[Array], wall: Walls) -> list[Array]:
        # In the wall's own frame, where it runs along the first axis.
        along, across = _offset(wall, place)
        forth, side = _into(wall, facing)
        lines = {
            0: (forth, side),
            90: (-side, forth),
            45: (forth - side, forth + side),
            -45: (forth + side, side - forth),
        }
        # All the rays share one division, since each keeps the inverse of its distance.
        is_in_line, reach = jnp.abs(across) <= wall.width + slack, wall.reach + slack
        inverse, found = jnp.where(is_in_line, jnp.nan, -1 / across), []
        for angle, so_far in zip(angles, closest, strict=False):
            line, sign = RAYS[angle]
            forth_part, side_part = lines[line]
            closeness = side_part * inverse
            meets = jnp.abs(along * closeness + forth_part) <= reach * jnp.abs(closeness)
            closeness = closeness if sign > 0 else -closeness
            found.append(jnp.where(meets & (closeness > so_far), closeness, so_far))
        return [*found, closest[-1] | (is_in_line & (jnp.abs(along) <= reach))]

    *closest, is_on_one = walls.fold(visit, [*[jnp.float32(0)] * len(angles), jnp.array(False)])
    # The slanted lines are longer than a unit.
    lengths = [np.float32(np.sqrt(2) if angle % 90 else 1) for angle in angles]
    return [jnp.where(is_on_one, 0, a / b) for a, b in zip(lengths, closest, strict=True)]


def touches(walls: Walls, place: Vector, radius: float) -> Bool[Array, ""]:
    def visit(least: Array, wall: Walls) -> Array:
        beyond, across = _from_nearest(wall, place)
        squared = beyond * beyond + across * across
        return jnp.where(squared < least, squared, least)

    return walls.fold(visit, jnp.float32(jnp.inf)) < radius**2


def bumpers(walls: Walls, place: Vector, facing: Vector, radius: float) -> Vector:
    """Whether a wall within the radius has its nearest point ahead and to the right; and left."""

    def visit(pressed: Vector, wall: Walls) -> Vector:
        beyond, across = _from_nearest(wall, place)
        forth, side = _into(wall, facing)
        ahead, left = -(beyond * forth + across * side), beyond * side - across * forth
        slack = SLACK * radius  # since a heading of 90 degrees is rounded
        is_on = (beyond * beyond + across * across < radius**2) & (ahead > slack)
        return pressed[0] | (is_on & (left <= slack)), pressed[1] | (is_on & (left >= -slack))

    return walls.fold(visit, (jnp.array(False), jnp.array(False)))


def _into(wall: Walls, vector: Vector) -> Vector:
    return vector[0] * wall.cos + vector[1] * wall.sin, vector[1] * wall.cos - vector[0] * wall.sin


def _offset(wall: Walls, place: Vector) -> Vector:
    return _into(wall, (place[0] - wall.x, place[1] - wall.y))


def _from_nearest(wall: Walls, place: Vector) -> Vector:
    """The place, from the wall's nearest point and in the wall's frame."""
    along, across = _offset(wall, place)
    nearest = jnp.where(along < wall.half, along, wall.half)
    return along - jnp.where(nearest > -wall.half, nearest, -wall.half), across
