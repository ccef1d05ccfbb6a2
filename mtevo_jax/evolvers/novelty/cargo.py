"""True scores as the columns of one array, which an evolver carries along with each genome."""

from dataclasses import dataclass
from typing import Any, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from mtevo_jax.core.population import Scores


@dataclass(frozen=True)
class Cargo:
    """The names and types that make `Scores` of those columns again."""

    parts: tuple[str, ...]
    types: tuple[Any, ...]  # of the fitness, each part, and the descriptor

    @classmethod
    def of(cls, scores: Scores) -> Self:
        return cls(tuple(sorted(scores.parts)), tuple(one.dtype for one in jax.tree.leaves(scores)))

    def packed(self, scores: Scores) -> Float[Array, "individuals columns"]:
        return jnp.column_stack(jax.tree.leaves(scores))

    def unpacked(self, columns: Float[Array, "individuals columns"]) -> Scores:
        count = 1 + len(self.parts)
        arrays = zip([*columns.T[:count], columns[:, count:]], self.types, strict=True)
        fitness, *parts, descriptor = (array.astype(dtype) for array, dtype in arrays)
        return Scores(fitness, dict(zip(self.parts, parts, strict=True)), descriptor)
