"""One population, shared out among islands."""

from dataclasses import dataclass
from typing import TypeVar

import jax
import numpy as np
from jaxtyping import Bool, Int

from mtevo_jax.core.pytree import take

T = TypeVar("T")


@dataclass(frozen=True)
class Islands:
    """Each island has a stretch of the population; a remainder goes to the first ones."""

    population: int
    count: int = 1

    def __post_init__(self) -> None:
        if not 1 <= self.count <= self.population:
            raise ValueError(f"{self.population} individuals cannot fill {self.count} islands")

    @property
    def sizes(self) -> Int[np.ndarray, " islands"]:
        each, remainder = divmod(self.population, self.count)
        return (each + (np.arange(self.count) < remainder)).astype(np.int32)

    @property
    def present(self) -> Bool[np.ndarray, "islands places"]:
        """False at the last place of an island that is one short."""
        return np.arange(self.sizes.max()) < self.sizes[:, None]

    @property
    def members(self) -> Int[np.ndarray, "islands places"]:
        """Indices into the population. An empty place repeats the one before it."""
        return np.cumsum(self.present, dtype=np.int32).reshape(self.present.shape) - 1

    def spread(self, tree: T) -> T:
        """From an axis of individuals to axes of islands and places."""
        if self.present.all():
            return jax.tree.map(lambda x: x.reshape(self.count, -1, *x.shape[1:]), tree)
        return take(tree, self.members)

    def gather(self, tree: T) -> T:
        """And back, without the empty places."""
        flat = jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), tree)
        return flat if self.present.all() else take(flat, np.flatnonzero(self.present))
