"""Mutation: a weight becomes one of its two other values, and a threshold is redrawn."""

from typing import TypeAlias

import jax.numpy as jnp
from jaxtyping import Array, Int32, Key, ScalarLike, UInt32

from mtevo_jax.core import draws
from mtevo_jax.kernel.fusing import fuse_on_cpu
from mtevo_jax.networks.sites import fold_over_sites
from mtevo_jax.networks.threshold.genes import locate, mark_weights
from mtevo_jax.networks.threshold.genomes import Networks

# The weights to change, marked by the way they turn, and the new thresholds.
Changes: TypeAlias = tuple[Array, Array]


@fuse_on_cpu
def mutate_each_gene(key: Key[Array, ""], networks: Networks, *, rate: ScalarLike) -> Networks:
    """Mutate each gene, independently, with probability `rate`."""

    def note(changes: Changes, genes: Array, random_words: Array) -> Changes:
        return _note(networks, changes, genes, random_words)

    genes = networks.thresholds.size * networks.sources
    changes = fold_over_sites(key, rate, genes, note, _unchanged(networks), usual_rate=0.01)
    return _apply(networks, changes)


@fuse_on_cpu
def mutate_one_gene(key: Key[Array, ""], networks: Networks, *, rate: ScalarLike) -> Networks:
    """In each network, with probability `rate`, mutate one gene chosen uniformly."""
    count, length = len(networks.thresholds), networks.neurons * networks.sources
    whether, which, how = draws.words(key, 3, count)
    genes = jnp.arange(count, dtype=jnp.int32) * length + draws.below(which, length)
    genes = jnp.where(draws.unit(whether) < jnp.float32(rate), genes, count * length)
    return _apply(networks, _note(networks, _unchanged(networks), genes, how))


def _unchanged(networks: Networks) -> Changes:
    return jnp.zeros((2, *networks.linked.shape), jnp.uint32), networks.thresholds


def _note(
    networks: Networks,
    changes: Changes,
    genes: Int32[Array, " genes"],
    random_words: UInt32[Array, " genes"],
) -> Changes:
    marks, thresholds = changes
    locus = locate(genes, networks.inputs, networks.neurons)
    row = locus.network * networks.neurons + locus.neuron
    index = jnp.where(locus.source == networks.sources, row, thresholds.size)
    redrawn = (
        thresholds.ravel()
        .at[index]
        .set(draws.signed_unit(random_words), mode="drop", wrap_negative_indices=False)
    )
    marks = mark_weights(marks, locus, random_words, networks.sources)
    return marks, redrawn.reshape(thresholds.shape)


def _apply(networks: Networks, changes: Changes) -> Networks:
    """Turn the marked weights one way or the other round the cycle 0, +1, -1."""
    (forward, backward), thresholds = changes
    zero, minus = ~networks.linked, networks.negative
    plus = networks.linked & ~minus
    kept = ~(forward | backward)
    positive = plus & kept | zero & forward | minus & backward
    negative = minus & kept | plus & forward | zero & backward
    return Networks(positive | negative, negative, thresholds, networks.inputs)
