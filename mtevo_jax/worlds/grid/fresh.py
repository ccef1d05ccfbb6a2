"""The grid world with new danger layouts and starts at every evaluation, drawn on the device."""

import dataclasses

import jax.numpy as jnp
from jaxtyping import Array, Key, ScalarLike

from mtevo_jax.core import draws
from mtevo_jax.core.population import Genomes, Scores
from mtevo_jax.core.pytree import pytree, static
from mtevo_jax.kernel.fusing import fuse_on_cpu
from mtevo_jax.networks.ports import Ports
from mtevo_jax.worlds.grid.arena import DANGER_BIT, Arena
from mtevo_jax.worlds.grid.problem import GridProblem
from mtevo_jax.worlds.grid.rules import DANGER_SENSES
from mtevo_jax.worlds.grid.senses import BLOCK


@pytree
class FreshGrid:
    """Each episode has a layout of its own, in `problem`'s arena, which is bare ground.

    The hill need not move: the arena is a torus, and a robot does not know where it is.
    """

    problem: GridProblem
    danger_share: ScalarLike
    episodes: int = static()

    @property
    def deterministic(self) -> bool:
        return False

    @property
    def descriptors(self) -> dict[str, tuple[float, float]]:
        return self.problem.descriptors

    @property
    def ports(self) -> Ports:
        return self.problem.ports

    def init(self, key: Key[Array, ""]) -> None:
        return None

    def evaluate(self, key: Key[Array, ""], genomes: Genomes, state: None) -> tuple[Scores, None]:
        return dataclasses.replace(self.problem, arena=self.draw(key)).score(genomes), None

    @fuse_on_cpu
    def draw(self, key: Key[Array, ""]) -> Arena:
        """Each cell but the start is dangerous with probability `danger_share`."""
        ground, (rows, columns) = self.problem.arena, self.problem.arena.shape
        cells = rows * columns
        random_words = draws.words(key, self.episodes, 1 + -(-cells // 2))
        start = draws.below(random_words[:, 0], cells)
        chance = jnp.concatenate(draws.halves(random_words[:, 1:]), axis=1)[:, :cells]
        danger = (chance < jnp.float32(self.danger_share)) & (jnp.arange(cells) != start[:, None])

        wrapped = jnp.pad(danger.reshape(-1, rows, columns), [(0, 0), (1, 1), (1, 1)], "wrap")
        readings, bits = (
            jnp.asarray(ground.readings),
            [*DANGER_SENSES[:4], DANGER_BIT, *DANGER_SENSES[4:]],
        )
        for (down, across), bit in zip(BLOCK, bits, strict=True):
            near = wrapped[:, 1 + down :, 1 + across :][:, :rows, :columns]
            readings |= near.astype(jnp.uint32) << bit
        return dataclasses.replace(
            ground,
            readings=readings,
            start_layouts=jnp.arange(self.episodes, dtype=jnp.int32),
            start_cells=jnp.stack(jnp.divmod(start, columns), axis=1),
        )
