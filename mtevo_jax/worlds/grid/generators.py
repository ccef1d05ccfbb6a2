"""Draw hills, danger layouts and start cells."""

import math
from functools import lru_cache

import numpy as np
from jaxtyping import Bool, Float64, Int

from mtevo_jax.worlds.grid.rules import HIGHEST, LOWEST
from mtevo_jax.worlds.grid.scenario import Layout


def hill(
    shape: tuple[int, int], peak: tuple[int, int], width: float
) -> Float64[np.ndarray, "rows columns"]:
    """`exp(-d^2 / width)` of the torus distance to the peak, on the paper's scale."""
    return np.roll(_hill_at_origin(shape, width), peak, (0, 1))


@lru_cache(maxsize=8)
def _hill_at_origin(shape: tuple[int, int], width: float) -> Float64[np.ndarray, "rows columns"]:
    down, across = (np.minimum(np.arange(side), side - np.arange(side)) for side in shape)
    # NumPy's exp rounds differently from one processor to the next.
    bump = np.vectorize(math.exp)(-(down[:, None] ** 2 + across**2) / width)
    return LOWEST + (HIGHEST - LOWEST) * (bump - bump.min()) / np.ptp(bump)


def draw_peak(
    rng: np.random.Generator, shape: tuple[int, int], other_than: tuple[int, int] | None = None
) -> tuple[int, int]:
    allowed = np.ones(shape, bool)
    if other_than is not None:
        allowed[other_than] = False
    return divmod(int(_pick(rng, allowed, 1)[0]), shape[1])


def draw_layout(
    rng: np.random.Generator, shape: tuple[int, int], danger_share: float, starts: int
) -> Layout:
    """That share of the cells is danger, to the nearest cell. The starts are safe."""
    danger = np.zeros(shape, int)
    count = min(round(danger_share * danger.size), danger.size - 1)
    danger.flat[_pick(rng, danger == 0, count)] = 1
    return draw_starts(rng, danger, starts)


def draw_starts(
    rng: np.random.Generator, danger: Int[np.ndarray, "rows columns"], starts: int
) -> Layout:
    cells = [
        list(divmod(cell, danger.shape[1])) for cell in _pick(rng, danger == 0, starts).tolist()
    ]
    return Layout.model_construct(danger=danger.tolist(), starts=cells)


def _pick(
    rng: np.random.Generator, allowed: Bool[np.ndarray, "rows columns"], count: int
) -> Int[np.ndarray, " count"]:
    """Cells by their number: uniformly, and none twice until all have been picked."""
    cells = np.flatnonzero(allowed)
    # NumPy keeps a generator's raw stream the same across versions, but not its shuffles.
    order = np.argsort(rng.bit_generator.random_raw(len(cells)))
    return cells[order.take(np.arange(count), mode="wrap")]
