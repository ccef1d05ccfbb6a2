"""Fronts and their hypervolume, on the host. Higher is better in every objective."""

import numpy as np
from jaxtyping import Float, Int
from numpy.typing import ArrayLike


def non_dominated(points: Float[np.ndarray, "points objectives"]) -> Int[np.ndarray, " front"]:
    """Find the indices of the distinct valid points that no other dominates."""
    valid = np.flatnonzero(np.isfinite(points).all(axis=1))
    distinct, first = np.unique(points[valid], axis=0, return_index=True)
    matched = (distinct[:, None] >= distinct).all(axis=2).sum(axis=0)
    return valid[first[matched == 1]]


def hypervolume(points: ArrayLike, reference: ArrayLike | float = 0.0) -> float:
    """Measure the volume that a set of points dominates, above a reference point.

    Higher is better in every objective. The volume is exact, by the algorithm of While et al.
    (2012). It runs on the host with NumPy, so it cannot be traced by JAX.

    Args:
        points: A row for each point, and a column for each objective. A point adds nothing if it
            has a NaN or an infinity, or is not above the reference in every objective.
        reference: The lowest corner of the volume: one value for each objective, or one for all.

    Returns:
        The volume, which is 0 if no point counts.

    Examples:
        >>> import mtevo_jax as mt
        >>> mt.hypervolume([[1, 3], [2, 2], [3, 1]])
        6.0
    """
    if np.size(points) == 0:
        return 0.0
    gains = np.atleast_2d(np.asarray(points, float)) - np.asarray(reference, float)
    return _volume(gains[(np.isfinite(gains) & (gains > 0)).all(axis=1)])


def _volume(points: np.ndarray) -> float:
    """Each point adds its box, minus what later ones cover of it (While et al., 2012)."""
    if len(points) == 0 or points.shape[1] == 1:
        return float(points.max(initial=0))
    front = points[non_dominated(points)]
    if points.shape[1] == 2:
        return float(np.diff(front[:, 0], prepend=0) @ front[:, 1])
    return sum(
        first * (np.prod(rest) - _volume(np.minimum(front[n + 1 :, 1:], rest)))
        for n, (first, *rest) in enumerate(front.tolist())
    )
