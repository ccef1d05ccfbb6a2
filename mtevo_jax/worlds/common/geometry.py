"""Building blocks of flat worlds: a differential drive, rays, walls and round robots.

Angles are in radians, counterclockwise from the x axis. Loops over walls and robots are compiled
as loops, so compile time does not grow with their number.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Float32, Key

from mtevo_jax.core import draws
from mtevo_jax.core.pytree import pytree

Direction = tuple[Array, Array]
Pose = tuple[Array, Array, Array]  # x, y and an angle


def wrapped(angle: Float32[Array, "*shape"]) -> Float32[Array, "*shape"]:
    """Wrap an angle in radians to the range from -pi to pi."""
    return angle - 2 * math.pi * jnp.floor(angle * (0.5 / math.pi) + 0.5)


def direction(angle: Float32[Array, "*shape"]) -> Direction:
    return jnp.cos(angle), jnp.sin(angle)


def turned(facing: Direction, by: Sequence[Any]) -> Direction:
    """Rotate a vector by a direction's angle."""
    return facing[0] * by[0] - facing[1] * by[1], facing[1] * by[0] + facing[0] * by[1]


def differential_drive(
    pose: Pose, wheels: Any, *, axle: ArrayLike, seconds: ArrayLike, lead: ArrayLike | None = None
) -> Pose:
    """Move two-wheeled robots along their headings, and then turn them.

    Args:
        pose: `(x, y, heading)`, of one robot or as arrays for several. A heading is in radians,
            counterclockwise from the x axis.
        wheels: `(left, right)`, their speeds.
        axle: The distance between the wheels.
        seconds: The time for which they turn.
        lead: An angle to add to the heading for the move alone. Half the turn follows an arc
            more closely.

    Returns:
        The new pose. Its heading is from -pi to pi.
    """
    (x, y, heading), (left, right) = pose, wheels
    east, north = direction(heading if lead is None else heading + lead)
    travel, turn = seconds * (left + right) / 2, seconds * (right - left) / axle
    return x + travel * east, y + travel * north, wrapped(heading + turn)


# Walls


T = TypeVar("T")
Column = Float32[np.ndarray | Array, "*walls"]

# Places that differ by this share of their coordinates, a few roundings, count as the same. So
# no ray slips through a corner, and a wall that is seen exactly end-on is never hit.
SLACK = 2.0**-21
# Each ray, by its angle from the heading: a line through the robot, and which way along that.
RAYS = {0: (0, 1), 180: (0, -1), 45: (45, 1), -45: (-45, 1), 90: (90, 1), -90: (90, -1)}


@pytree
class Walls:
    """Line segments, for `rays_to_walls`. Make them with `Walls.of`.

    Attributes:
        x: The x of each wall's middle.
        y: Its y.
        cos: The cosine of the angle at which it runs.
        sin: The sine of that angle.
        half: Half its length.
        reach: The same with the slack, so that no ray slips through a corner.
        slack: The distance within which a point counts as on the wall.
    """

    x: Column
    y: Column
    cos: Column
    sin: Column
    half: Column
    reach: Column
    slack: Column

    @classmethod
    def of(cls, ends: Sequence[Sequence[float]], sight: float = 0.0) -> "Walls":
        """Make walls from their ends, which cannot be traced.

        Args:
            ends: `(x1, y1, x2, y2)` for each wall.
            sight: How far beyond the walls a robot may be, which sets the slack for rounding.

        Returns:
            The walls.
        """
        x1, y1, x2, y2 = np.array(ends, float).T
        length = np.hypot(x2 - x1, y2 - y1)
        x, y, cos, sin = (x1 + x2) / 2, (y1 + y2) / 2, (x2 - x1) / length, (y2 - y1) / length
        slack = 2 * SLACK * (abs(x) + abs(y) + length + sight)
        return cls(*np.array([x, y, cos, sin, length / 2, length / 2 + slack, slack], np.float32))


def _fold(rows: Any, visit: Callable[[T, Any], T], first: T) -> T:
    return lax.scan(lambda so_far, row: (visit(so_far, row), None), first, rows)[0]


def rays_to_walls(walls: Walls, rays: Pose) -> Array:
    """Cast rays against line segments.

    Args:
        walls: The segments, from `Walls.of`.
        rays: `(x, y, angle)`: where each starts, and its angle in radians. They broadcast together.

    Returns:
        Each ray's distance to the nearest wall, or infinity if it meets none.
    """
    cast = jnp.vectorize(lambda x, y, angle: survey(walls, (x, y), direction(angle), [0])[0][0])
    return cast(*rays)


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

    *closest, least = _fold(walls, visit, [*[jnp.float32(0)] * len(angles), jnp.float32(jnp.inf)])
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

    return _fold(walls, visit, (jnp.array(False), jnp.array(False)))


def _into(wall: Walls, vector: Direction) -> Direction:
    return vector[0] * wall.cos + vector[1] * wall.sin, vector[1] * wall.cos - vector[0] * wall.sin


def _from_nearest(wall: Walls, place: Direction) -> Direction:
    """The place, from the wall's nearest point and in the wall's frame."""
    along, across = _into(wall, (place[0] - wall.x, place[1] - wall.y))
    nearest = jnp.where(along < wall.half, along, wall.half)
    return along - jnp.where(nearest > -wall.half, nearest, -wall.half), across


# Discs

Places = Float[Array, " discs"]
MAX_ATTEMPTS = 1000  # to find room for one disc


def line_of_sight(pose: Pose, radius: ArrayLike) -> Bool[Array, " robots"]:
    """Say which round robots face another, at any distance.

    Args:
        pose: `(x, y, heading)`, each with an entry for each robot.
        radius: The radius of every robot.

    Returns:
        Whether another robot's centre lies ahead, and within `radius` of the line of the heading.
    """

    def sees(robot: Any) -> Array:
        def visit(seen: Array, other: Direction) -> Array:
            ahead, aside = _relative(other, robot[:2], facing)
            return seen | ((ahead > 0) & (jnp.abs(aside) <= radius))

        facing = direction(robot[2])
        return _fold(pose[:2], visit, jnp.array(False))

    return lax.map(sees, pose)


def rays_to_discs(centres: Any, radius: ArrayLike, rays: Pose, reach: ArrayLike = np.inf) -> Array:
    """Cast rays against discs.

    A ray meets only discs whose centres lie ahead of it. So one that points outwards from a robot
    does not meet that robot.

    Args:
        centres: `(x, y)`, each with an entry for each disc.
        radius: The radius of every disc.
        rays: `(x, y, angle)`: where each starts, and its angle in radians. They broadcast together.
        reach: The length of every ray. Discs that none could reach cost little.

    Returns:
        Each ray's distance to the nearest disc, or infinity if it meets none. It is 0 for a ray
        that starts inside one.
    """
    x, y, angle = jnp.broadcast_arrays(*rays)
    facing, margin = direction(angle), jnp.asarray(reach) + radius
    (left, bottom), (right, top) = (x.min(), y.min()), (x.max(), y.max())

    def meet(nearest: Array, disc: Direction) -> Array:
        ahead, aside = _relative(disc, (x, y), facing)
        inside = jnp.square(radius) - aside * aside
        distance = ahead - jnp.sqrt(jnp.abs(inside))
        return jnp.where((ahead > 0) & (inside >= 0) & (distance < nearest), distance, nearest)

    def visit(nearest: Array, disc: Direction) -> Array:
        is_near = (disc[0] >= left - margin) & (disc[0] <= right + margin)
        is_near &= (disc[1] >= bottom - margin) & (disc[1] <= top + margin)
        return lax.cond(is_near, meet, lambda nearest, _: nearest, nearest, disc)

    nearest = _fold(centres, visit, jnp.full(x.shape, jnp.inf, jnp.result_type(*centres, x, angle)))
    return jnp.where(nearest <= reach, jnp.maximum(nearest, 0), jnp.inf)


def push_apart(x: Places, y: Places, radius: ArrayLike) -> tuple[Places, Places]:
    """Resolve collisions between discs, in one pass over the pairs `i < j` in order.

    Two that overlap are pushed apart along the line of their centres, each by half the overlap.
    Each pair sees the results of the earlier ones.

    Args:
        x: Each disc's x.
        y: Its y.
        radius: The radius of every disc.

    Returns:
        The new x and y.
    """

    def pair(i: Array, j: Array, places: Direction) -> Direction:
        gaps = [_at(values, i) - _at(values, j) for values in places]
        squared = gaps[0] * gaps[0] + gaps[1] * gaps[1]

        def push(values: Array, gap: Array) -> Array:
            shift = gap * jnp.where(squared > 0, radius / jnp.sqrt(squared) - 0.5, 0)
            return _add_at(_add_at(values, i, shift), j, -shift)

        overlaps = squared < 4 * jnp.square(radius)
        return lax.cond(overlaps, lambda: tuple(map(push, places, gaps)), lambda: places)

    def row(i: Array, places: Direction) -> Direction:
        return lax.fori_loop(i + 1, len(x), partial(pair, i), places)

    return lax.fori_loop(0, len(x), row, (x, y))


def scatter(key: Key[Array, ""], count: int, side: ArrayLike, radius: ArrayLike) -> Pose:
    """Place round robots one by one, uniformly and with no overlap, and with uniform headings.

    Args:
        key: A JAX random key.
        count: The number of robots.
        side: The side of the square that holds their centres. Its middle is the origin.
        radius: The radius of every robot.

    Returns:
        `(x, y, heading)`. A robot that finds no room in 1,000 tries gets NaN for x.
    """

    def place(i: Array, poses: Array) -> Array:
        def draw(attempt: Any) -> tuple[Array, Array, Array]:
            own = jax.random.fold_in(jax.random.fold_in(key, i), attempt[0])
            pose = draws.signed_unit(jax.random.bits(own, (3,), jnp.uint32)) * spans
            squared = jnp.square(poses[0] - pose[0]) + jnp.square(poses[1] - pose[1])
            return attempt[0] + 1, pose, (squared < 4 * jnp.square(radius)).any()

        first = jnp.int32(0), spans, jnp.array(True)
        _, pose, overlaps = lax.while_loop(lambda a: a[2] & (a[0] < MAX_ATTEMPTS), draw, first)
        return poses.at[:, i].set(pose.at[0].set(jnp.where(overlaps, jnp.nan, pose[0])))

    spans = jnp.array([side / 2, side / 2, math.pi], jnp.float32)
    x, y, heading = lax.fori_loop(0, count, place, jnp.full((3, count), jnp.inf, jnp.float32))
    return x, y, heading


def _relative(point: Direction, origin: Any, facing: Direction) -> Direction:
    """How far a point lies ahead of the origin, and to its left."""
    return turned((point[0] - origin[0], point[1] - origin[1]), (facing[0], -facing[1]))


# Plain indexing would check for a negative index, in the innermost loop.
_at = partial(lax.dynamic_index_in_dim, keepdims=False, allow_negative_indices=False)


def _add_at(values: Array, index: Array, term: Array) -> Array:
    value = _at(values, index) + term
    return lax.dynamic_update_index_in_dim(values, value, index, 0, allow_negative_indices=False)
