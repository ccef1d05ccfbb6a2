"""Draw hills, danger layouts and start cells."""

import math

import numpy as np
from jaxtyping import Float64, Int

from mtevo_jax.grid.rules import HIGHEST, LOWEST
from mtevo_jax.grid.scenario import Layout


def hill(
    shape: tuple[int, int], peak: tuple[int, int], width: float
) -> Float64[np.ndarray, "rows columns"]:
    """`exp(-d^2 / width)` of the torus distance to the peak, on the paper's scale."""
    offsets = [np.abs(np.arange(side) - at) for side, at in zip(shape, peak, strict=True)]
    down, across = (np.minimum(offset, len(offset) - offset) for offset in offsets)
    # NumPy's exp rounds differently from one processor to the next.
    bump = np.vectorize(math.exp)(-(down[:, None] ** 2 + across**2) / width)
    return LOWEST + (HIGHEST - LOWEST) * (bump - bump.min()) / np.ptp(bump)


def draw_peak(
    rng: np.random.Generator, shape: tuple[int, int], other_than: tuple[int, int] | None = None
) -> tuple[int, int]:
    allowed = np.ones(shape, bool)
    if other_than is not None:
        allowed[other_than] = False
    row, column = _pick(rng, np.argwhere(allowed), 1)[0]
    return int(row), int(column)


def draw_layout(
    rng: np.random.Generator, shape: tuple[int, int], danger_share: float, starts: int
) -> Layout:
    """That share of the cells is danger, to the nearest cell. The starts are safe."""
    danger = np.zeros(shape, int)
    count = min(round(danger_share * danger.size), danger.size - 1)
    danger[tuple(_pick(rng, np.argwhere(danger == 0), count).T)] = 1
    return draw_starts(rng, danger, starts)


def draw_starts(
    rng: np.random.Generator, danger: Int[np.ndarray, "rows columns"], starts: int
) -> Layout:
    cells = _pick(rng, np.argwhere(danger == 0), starts)
    return Layout(danger=danger.tolist(), starts=cells.tolist())


def _pick(
    rng: np.random.Generator, cells: Int[np.ndarray, "cells 2"], count: int
) -> Int[np.ndarray, "count 2"]:
    """Uniformly, and no cell twice until all have been picked."""
    # NumPy keeps a generator's raw stream the same across versions, but not its shuffles.
    order = np.argsort(rng.bit_generator.random_raw(len(cells)), kind="stable")
    return cells[np.resize(order, count)]
