"""Two ways to cut the space of descriptors into cells. Both are exact on any device."""

from collections.abc import Sequence
from fractions import Fraction
from functools import lru_cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Float32, Int32

from mtevo_jax.core.pytree import pytree
from mtevo_jax.core.seeds import named_generator
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.kernel.fusing import fuse

SAMPLES_IN_A_CELL, MIN_SAMPLES, LLOYD_STEPS = 25, 20_000, 20

Ranges = Float32[np.ndarray | Array, "dimensions 2"]


@pytree
class Grid:
    """Equal boxes, numbered with the last dimension changing fastest.

    A descriptor on a border belongs to the cell above it, and one outside its range to the nearest.
    """

    ranges: Ranges
    borders: list[Float[np.ndarray | Array, " borders"]]  # between the cells of each dimension

    @property
    def shape(self) -> list[int]:
        return [len(borders) + 1 for borders in self.borders]

    @property
    def count(self) -> int:
        return int(np.prod(self.shape))

    def index(self, descriptors: Float[Array, "points dimensions"]) -> Int32[Array, " points"]:
        return jax.vmap(fuse(Grid._index), (None, 0))(self, descriptors)

    def _index(self, descriptor: Float[Array, " dimensions"]) -> Int32[Array, ""]:
        index = jnp.int32(0)
        for value, borders in zip(descriptor, self.borders, strict=True):
            # Rounded as the descriptor was, so that 0.7 lies on the border at 0.7.
            place = jnp.searchsorted(borders.astype(value.dtype), value, side="right")
            index = index * (len(borders) + 1) + place.astype(jnp.int32)
        return index

    def layout(self) -> dict[str, Any]:
        """What a stored archive says of its cells."""
        return {"shape": self.shape}


@pytree
class Voronoi:
    """A cell is all that is nearest to its centre, with each range scaled to run from 0 to 1.

    A descriptor outside its range is first moved to the range's end. A tie goes to the first cell.
    """

    ranges: Ranges
    centres: Float32[np.ndarray | Array, "cells dimensions"]  # in those scaled ranges

    @property
    def count(self) -> int:
        return len(self.centres)

    def index(self, descriptors: Float[Array, "points dimensions"]) -> Int32[Array, " points"]:
        return jax.vmap(fuse(Voronoi._index), (None, 0))(self, descriptors)

    def _index(self, descriptor: Float[Array, " dimensions"]) -> Int32[Array, ""]:
        point = _shares(descriptor, self.ranges).astype(jnp.float32)

        def visit(nearest: tuple[Array, Array], cell: Any) -> tuple[tuple[Array, Array], None]:
            (least, index), (number, centre) = nearest, cell
            squared = jnp.square(point - centre).sum()
            is_nearer = squared < least
            return (jnp.where(is_nearer, squared, least), jnp.where(is_nearer, number, index)), None

        cells = jnp.arange(self.count, dtype=jnp.int32), self.centres
        return lax.scan(visit, (jnp.float32(jnp.inf), jnp.int32(0)), cells)[0][1]

    def layout(self) -> dict[str, Any]:
        """What a stored archive says of its cells."""
        low, high = np.transpose(self.ranges)
        return {"centres": (low + self.centres * (high - low)).astype(str).astype(float).tolist()}


def make_cells(
    ranges: Sequence[Sequence[float]], sizes: Sequence[int], is_cvt: bool
) -> Grid | Voronoi:
    """`sizes` has the grid's cells along each dimension, or else the number of CVT cells."""
    ends = np.array(ranges, np.float32)
    edges = list(map(_edges, ranges, [1] * len(ends) if is_cvt else sizes))
    if not all((np.diff(one.astype(np.float32)) > 0).all() for one in edges):
        raise InputError(
            "a descriptor's cells are too narrow for 32 bits. Measure it from its low end."
        )
    if is_cvt:
        return Voronoi(ends, even_centres(sizes[0], len(ends)))
    return Grid(ends, [one[1:-1] for one in edges])


def _edges(span: Sequence[float], cells: int) -> Float[np.ndarray, " edges"]:
    """From the ends as they were written, in whole numbers, so that each is rounded only once."""
    (a, b), (c, d) = (Fraction(str(end)).as_integer_ratio() for end in span)
    return np.array([(a * d * (cells - n) + c * b * n) / (b * d * cells) for n in range(cells + 1)])


@lru_cache(maxsize=8)
def even_centres(count: int, dimensions: int) -> Float32[np.ndarray, "count dimensions"]:
    """A centroidal Voronoi tessellation of the unit cube, by Lloyd's method from a fixed seed."""
    from scipy.spatial import KDTree

    rng = named_generator(0, "centres", count, dimensions)
    samples = rng.random((max(SAMPLES_IN_A_CELL * count, MIN_SAMPLES), dimensions))
    centres = samples[:count].copy()
    for _ in range(LLOYD_STEPS):
        # In many dimensions an exact search is slow, and a near miss does no harm.
        nearest = KDTree(centres).query(samples, eps=max(dimensions - 3, 0) / 4)[1]
        members = np.bincount(nearest, minlength=count)
        sums = np.column_stack([np.bincount(nearest, column, count) for column in samples.T])
        centres[members > 0] = sums[members > 0] / members[members > 0, None]
    return centres.astype(np.float32)


def _shares(descriptor: Float[Array, " dimensions"], ranges: Ranges) -> Float[Array, " dimensions"]:
    low, high = jnp.asarray(ranges).T
    return jnp.clip((descriptor - low) / (high - low), 0, 1)
