"""Operators for genomes that are vectors of real numbers, and sparse mutation of any genome."""

import math
from collections.abc import Callable
from functools import partial
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float32, Int32, Key, ScalarLike, UInt32

from mtevo_jax.core import draws
from mtevo_jax.core.arithmetic import exactly, multiply, multiply_add
from mtevo_jax.core.pytree import pytree, static
from mtevo_jax.networks.files import NetworkSettings
from mtevo_jax.networks.ports import Ports

T = TypeVar("T")
Vectors = Float32[Array, "count length"]
Visit = Callable[[T, Int32[Array, " round"], UInt32[Array, " round"]], T]

GAP_BITS = 10
LONGEST_GAP = 2**GAP_BITS - 1


def fold_over_sites(
    key: Key[Array, ""], rate: ScalarLike, sites: int, visit: Visit[T], carry: T, usual_rate: float
) -> T:
    """Pick each of many sites with probability `rate`, at a cost that follows the picks.

    A draw for each gene would take longer than evaluating the population. The gaps between picks
    are geometric, so drawing those gives the same distribution from far fewer numbers.

    `visit(carry, picked, words)` is called in rounds, with a random word for each entry of
    `picked`. An entry equal to `sites` is padding. `usual_rate` only sizes the rounds, so that one
    is nearly always enough at that rate.
    """
    expected = sites * usual_rate
    per_round = min(int(expected + 4 * expected**0.5) + 1, 2**30 // LONGEST_GAP)

    def one_round(state: tuple[Array, Array, T]) -> tuple[Array, Array, T]:
        key, passed, carry = state
        next_key, round_key = draws.split(key, 2)
        gap_words, spare_words = draws.words(round_key, 2, per_round)
        gaps = _gaps(draws.unit(gap_words), rate)
        # A gap cut off at the longest picks nothing; the geometric law has no memory.
        ends_in_pick = gaps < LONGEST_GAP
        reached = passed + jnp.cumsum(gaps + ends_in_pick, dtype=jnp.int32)
        picked = jnp.where(ends_in_pick, jnp.minimum(reached - 1, sites), sites)
        return next_key, reached[-1], visit(carry, picked, spare_words)

    start = key, jnp.int32(0), carry
    return lax.while_loop(lambda state: state[1] < sites, one_round, start)[2]


def _gaps(uniform: Float32[Array, " round"], rate: ScalarLike) -> Int32[Array, " round"]:
    """The largest g with (1 - rate)^g > uniform, found bit by bit.

    A logarithm would be shorter, but devices round it differently.
    """
    any_picked = [jnp.asarray(rate, jnp.float32)]  # among 1, 2, 4, ... sites
    for _ in range(GAP_BITS - 1):
        # The minimum also keeps a compiler from fusing this product into the next subtraction.
        any_picked.append(jnp.minimum(any_picked[-1] * (2 - any_picked[-1]), 1))

    gaps = jnp.zeros(uniform.shape, jnp.int32)
    none_picked = jnp.ones_like(uniform)
    for bit in reversed(range(GAP_BITS)):
        further = none_picked * (1 - any_picked[bit])
        gaps += jnp.where(further > uniform, jnp.int32(1 << bit), 0)
        none_picked = jnp.where(further > uniform, further, none_picked)
    return gaps


@pytree
class RandomVectors:
    length: int = static()

    def __call__(self, key: Key[Array, ""], count: int) -> Vectors:
        return jax.random.normal(key, (count, self.length), jnp.float32)


def uniform_crossover(
    key: Key[Array, ""], mothers: Vectors, fathers: Vectors, *, rate: ScalarLike
) -> tuple[Vectors, Vectors]:
    """With probability `rate`, a pair swaps each gene on the toss of a coin."""
    pairs, length = mothers.shape
    chance = draws.unit(draws.words(key, pairs, 1 + length))
    swap = (chance[:, :1] < jnp.float32(rate)) & (chance[:, 1:] < 0.5)
    return jnp.where(swap, fathers, mothers), jnp.where(swap, mothers, fathers)


def gaussian_mutation(
    key: Key[Array, ""], genomes: Vectors, *, rate: ScalarLike, sd: ScalarLike
) -> Vectors:
    whether_key, step_key = draws.split(key, 2)
    mutates = draws.unit(draws.words(whether_key, *genomes.shape)) < jnp.float32(rate)
    steps = jnp.float32(sd) * jax.random.normal(step_key, genomes.shape, jnp.float32)
    return jnp.where(mutates, genomes + steps, genomes)


@pytree
class ExactRandomVectors:
    """`RandomVectors` whose every bit is the same on any device."""

    length: int = static()

    def __call__(self, key: Key[Array, ""], count: int) -> Vectors:
        return _normal(draws.words(key, count, self.length))


@pytree
class UniformVectors:
    """Samples vectors whose genes are uniform from -limit to limit. It is exact on any device."""

    limits: Float32[np.ndarray | Array, " length"]

    def __call__(self, key: Key[Array, ""], count: int) -> Vectors:
        return multiply(draws.signed_unit(draws.words(key, count, len(self.limits))), self.limits)


def random_vectors(network: NetworkSettings, ports: Ports) -> ExactRandomVectors | UniformVectors:
    """The sampler of vectors that stand for random networks of that kind."""
    limits = network.initial_limits(ports)
    return ExactRandomVectors(network.length(ports)) if limits is None else UniformVectors(limits)


def perturb_each_gene(
    key: Key[Array, ""], genomes: Vectors, *, rate: ScalarLike, sd: ScalarLike
) -> Vectors:
    """With probability `rate`, each gene takes a normal step. It is exact on any device."""
    perturb = partial(_perturbed, sd=sd)
    return fold_over_sites(key, rate, genomes.size, perturb, genomes, usual_rate=0.01)


def perturb_one_gene(
    key: Key[Array, ""], genomes: Vectors, *, rate: ScalarLike, sd: ScalarLike
) -> Vectors:
    """In each genome, with probability `rate`, one gene takes a normal step."""
    return _perturbed(genomes, *one_gene_each(key, rate, *genomes.shape), sd)


def one_gene_each(
    key: Key[Array, ""], rate: ScalarLike, count: int, length: int
) -> tuple[Array, Array]:
    """Pick one gene in each of `count` genomes, with probability `rate`.

    Gives what `fold_over_sites` gives to its `visit`: the genes, and a random word for each.
    """
    whether, which, how = draws.words(key, 3, count)
    genes = jnp.arange(count, dtype=jnp.int32) * length + draws.below(which, length)
    return jnp.where(draws.unit(whether) < jnp.float32(rate), genes, count * length), how


def _perturbed(genomes: Array, genes: Array, random_words: Array, sd: ScalarLike) -> Array:
    """Add a normal step to each of those genes.

    `genes` count through the whole population. Those past its end are padding.
    """
    steps = multiply(_normal(random_words), jnp.float32(sd))
    moved = genomes.ravel().at[genes].add(steps, mode="drop", wrap_negative_indices=False)
    return moved.reshape(genomes.shape)


def perturb_along_lines(
    key: Key[Array, ""],
    genomes: Vectors,
    mates: Vectors | None = None,
    *,
    rate: ScalarLike | None = None,
    sd: ScalarLike,
    line_sd: ScalarLike = 0.0,
) -> Vectors:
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
