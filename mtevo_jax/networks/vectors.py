"""The GA's operators for genomes that are vectors of real numbers."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float32, Key, ScalarLike

from mtevo_jax.core import draws
from mtevo_jax.core.pytree import pytree, static


@pytree
class RandomVectors:
    length: int = static()

    def __call__(self, key: Key[Array, ""], count: int) -> Float32[Array, "count length"]:
        return jax.random.normal(key, (count, self.length), jnp.float32)


def uniform_crossover(
    key: Key[Array, ""],
    mothers: Float32[Array, "pairs length"],
    fathers: Float32[Array, "pairs length"],
    *,
    rate: ScalarLike,
) -> tuple[Float32[Array, "pairs length"], Float32[Array, "pairs length"]]:
    """With probability `rate`, a pair swaps each gene on the toss of a coin."""
    pairs, length = mothers.shape
    chance = draws.unit(draws.words(key, pairs, 1 + length))
    swap = (chance[:, :1] < jnp.float32(rate)) & (chance[:, 1:] < 0.5)
    return jnp.where(swap, fathers, mothers), jnp.where(swap, mothers, fathers)


def gaussian_mutation(
    key: Key[Array, ""],
    genomes: Float32[Array, "count length"],
    *,
    rate: ScalarLike,
    sd: ScalarLike,
) -> Float32[Array, "count length"]:
    whether_key, step_key = draws.split(key, 2)
    mutates = draws.unit(draws.words(whether_key, *genomes.shape)) < jnp.float32(rate)
    steps = jnp.float32(sd) * jax.random.normal(step_key, genomes.shape, jnp.float32)
    return jnp.where(mutates, genomes + steps, genomes)
