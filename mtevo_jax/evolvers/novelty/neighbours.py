"""An exact search for each point's nearest neighbours.

The crowd is sorted along a curve that keeps near points together, and cut into blocks. A point
passes over each block whose box is too far away to matter. The order decides only the speed.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int32, UInt32

from mtevo_jax.kernel.fusing import fuse

MIN_BLOCK = 16

Points = Float[Array, "points dimensions"]
Crowd = Float[Array, "crowd dimensions"]


def mean_distances(
    points: Points, crowd: Crowd, neighbours: int, includes_them: bool
) -> Float[Array, " points"]:
    """If the crowd `includes_them`, a point's nearest is itself, and is left out."""
    kept = neighbours + includes_them
    size = max(math.isqrt(len(crowd)) // 2, MIN_BLOCK)
    spare = -len(crowd) % size if len(crowd) else size
    crowd = jnp.pad(crowd, [(0, spare), (0, 0)], constant_values=jnp.nan)
    crowd = jnp.where(jnp.isfinite(crowd).all(axis=1, keepdims=True), crowd, jnp.nan)

    box, bits = _box(crowd), max(len(points), len(crowd)).bit_length()
    (places, order), (crowds_places, crowds_order) = (
        _along_a_curve(one, box, bits) for one in (points, crowd)
    )
    blocks = crowd[crowds_order].reshape(-1, size, crowd.shape[1])
    valid = (~jnp.isnan(crowd[:, 0])).sum(dtype=jnp.int32)
    each = jax.vmap(fuse(_mean_distance), (0, None, None, None, 0, None, None))
    boxed = blocks, jax.vmap(_box)(blocks)
    found = each(points[order], valid, kept, includes_them, places, crowds_places, boxed)
    return jnp.zeros_like(found).at[order].set(found)


def _box(points: Points) -> tuple[Array, Array]:
    """The lowest and the highest corner of those that are valid."""
    is_valid = ~jnp.isnan(points)
    low = jnp.where(is_valid, points, jnp.inf).min(axis=0)
    return low, jnp.where(is_valid, points, -jnp.inf).max(axis=0)


def _along_a_curve(
    points: Points, box: tuple[Array, Array], index_bits: int
) -> tuple[UInt32[Array, " points"], Int32[Array, " points"]]:
    """Their places on Morton's curve in ascending order, and their indices. NaN comes last.

    Each index is the low bits of its place, since one array sorts much faster than a pair.
    """
    bits, (low, high) = max(31 - index_bits, 0), box
    dimensions = max(min(points.shape[1], bits), 1)
    levels = bits // dimensions
    shares = jnp.nan_to_num((points - low) / (high - low))[:, :dimensions]
    steps = jnp.clip(shares * 2**levels, 0, 2**levels - 1).astype(jnp.uint32)
    places = (
        jnp.arange(len(points), dtype=jnp.uint32) | jnp.isnan(points[:, 0]).astype(jnp.uint32) << 31
    )
    for bit in range(levels * dimensions):
        places |= (steps[:, bit % dimensions] >> bit // dimensions & 1) << index_bits + bit
    places = jnp.sort(places)
    return places, (places & 2**index_bits - 1).astype(jnp.int32)


def _mean_distance(point: Array, valid: Array, kept: int, includes_it: bool, *crowd: Any) -> Array:
    """Where its squares overflow or vanish, a point searches again in a unit that suits them."""
    count, bits = jnp.minimum(valid, kept), jnp.finfo(point.dtype).maxexp

    def search(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        scale = state[1]
        nearest = _nearest(point, scale, valid, kept, *crowd)
        nearest = jnp.where(jnp.arange(kept) < count, nearest, 0)
        mean = jnp.sqrt(nearest).sum() / jnp.maximum(count - includes_it, 1).astype(point.dtype)
        other = jnp.where(mean < jnp.inf, 2.0 ** (bits * 5 // 8), 2.0 ** -(bits // 2 + 6))
        is_sound = (scale != 1) | ((mean > 2.0 ** -(bits // 4)) & (mean < jnp.inf))
        return is_sound, other.astype(point.dtype), mean / scale

    one = jnp.ones((), point.dtype)
    return lax.while_loop(lambda state: ~state[0], search, (jnp.array(False), one, one))[2]


def _nearest(
    point: Array, scale: Array, valid: Array, kept: int, place: Array, places: Array, blocks: Any
) -> Float[Array, " kept"]:
    """The squares of the distances times `scale`, in ascending order."""

    def squared_distance(other: Array) -> Array:
        return jnp.square((point - other) * scale).sum()

    # Any so many of the crowd show how far away the last neighbour can be at most.
    crowd = blocks[0].reshape(-1, len(point))
    middle = jnp.searchsorted(places, place, method="scan").astype(jnp.int32)
    first = jnp.maximum(jnp.minimum(middle - kept // 2, valid - kept), 0)
    bound = lax.fori_loop(
        0,
        kept,
        lambda n, most: jnp.maximum(
            most, squared_distance(crowd[jnp.minimum(first + n, len(crowd) - 1)])
        ),
        jnp.zeros((), point.dtype),
    )
    bound = jnp.where(valid < kept, jnp.inf, bound)

    def enter(nearest: Array, other: Array) -> tuple[Array, None]:
        """The list stays sorted. Unlike `minimum`, a comparison passes no NaN on."""
        squared = squared_distance(other)
        before = jnp.concatenate([jnp.zeros(1, nearest.dtype), nearest[:-1]])
        pushed = jnp.where(before > squared, before, squared)
        return jnp.where(pushed < nearest, pushed, nearest), None

    def visit(nearest: Array, block: tuple[Array, tuple[Array, Array]]) -> tuple[Array, None]:
        members, (low, high) = block
        least = squared_distance(jnp.clip(point, low, high))
        matters = (least <= bound) & (least < nearest[-1])
        return lax.cond(
            matters, lambda: lax.scan(enter, nearest, members)[0], lambda: nearest
        ), None

    return lax.scan(visit, jnp.full(kept, jnp.inf, point.dtype), blocks)[0]
