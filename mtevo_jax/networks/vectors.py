"""Operators for genomes that are vectors of real numbers."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float32, Key, ScalarLike

from mtevo_jax.core import draws
from mtevo_jax.core.pytree import pytree, static
from mtevo_jax.core.sums import exactly, multiply, multiply_add
from mtevo_jax.networks.encoding import Encoding
from mtevo_jax.networks.ports import Ports
from mtevo_jax.networks.sites import fold_over_sites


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


@pytree
class ExactRandomVectors:
    """`RandomVectors` whose every bit is the same on any device."""

    length: int = static()

    def __call__(self, key: Key[Array, ""], count: int) -> Float32[Array, "count length"]:
        return _normal(draws.words(key, count, self.length))


@pytree
class UniformVectors:
    """Each gene is uniform within its own limit of 0. It is exact on any device."""

    limits: Float32[np.ndarray | Array, " length"]

    def __call__(self, key: Key[Array, ""], count: int) -> Float32[Array, "count length"]:
        return multiply(draws.signed_unit(draws.words(key, count, len(self.limits))), self.limits)


def random_vectors(network: Encoding, ports: Ports) -> ExactRandomVectors | UniformVectors:
    """What samples the vectors that stand for random networks of that kind."""
    limits = network.initial_limits(ports)
    return ExactRandomVectors(network.length(ports)) if limits is None else UniformVectors(limits)


def perturb_each_gene(
    key: Key[Array, ""],
    genomes: Float32[Array, "count length"],
    *,
    rate: ScalarLike,
    sd: ScalarLike,
) -> Float32[Array, "count length"]:
    """With probability `rate`, each gene takes a normal step. It is exact on any device."""

    def perturb(genomes: Array, genes: Array, random_words: Array) -> Array:
        return _perturbed(genomes, genes, random_words, jnp.float32(sd))

    return fold_over_sites(key, rate, genomes.size, perturb, genomes, usual_rate=0.01)


def perturb_one_gene(
    key: Key[Array, ""],
    genomes: Float32[Array, "count length"],
    *,
    rate: ScalarLike,
    sd: ScalarLike,
) -> Float32[Array, "count length"]:
    """In each genome, with probability `rate`, one gene takes a normal step."""
    count, length = genomes.shape
    whether, which, how = draws.words(key, 3, count)
    genes = jnp.arange(count, dtype=jnp.int32) * length + draws.below(which, length)
    genes = jnp.where(draws.unit(whether) < jnp.float32(rate), genes, genomes.size)
    return _perturbed(genomes, genes, how, jnp.float32(sd))


def _perturbed(genomes: Array, genes: Array, random_words: Array, sd: ScalarLike) -> Array:
    """`genes` count through the whole population. Those past its end are padding."""
    steps = multiply(_normal(random_words), sd)
    moved = genomes.ravel().at[genes].add(steps, mode="drop", wrap_negative_indices=False)
    return moved.reshape(genomes.shape)


def perturb_along_lines(
    key: Key[Array, ""],
    genomes: Float32[Array, "count length"],
    mates: Float32[Array, "count length"] | None = None,
    *,
    rate: ScalarLike | None = None,
    sd: ScalarLike,
    line_sd: ScalarLike = 0.0,
) -> Float32[Array, "count length"]:
    """Every gene takes a normal step, or each with `rate`. It is exact on any device.

    With mates, a genome also takes a normal step along the line to its own, as in Vassiliades and
    Mouret (2018).
    """
    step_key, whether_key, line_key = draws.split(key, 3)
    children = stepped(genomes, draws.words(step_key, *genomes.shape), jnp.float32(sd))
    if rate is not None:
        mutates = draws.unit(draws.words(whether_key, *genomes.shape)) < jnp.float32(rate)
        children = jnp.where(mutates, children, genomes)
    if mates is None:
        return children
    along = multiply(_normal(draws.words(line_key, len(genomes), 1)), jnp.float32(line_sd))
    return multiply_add(along, mates - genomes, children)


def _box_muller(random_word: Array) -> Array:
    size, angle = draws.halves(random_word)
    return jnp.sqrt(-2 * jnp.log(size)) * jnp.cos(2 * math.pi * (angle - 0.5))


_normal = exactly(_box_muller)
stepped = exactly(lambda gene, random_word, sd: gene + sd * _box_muller(random_word))
