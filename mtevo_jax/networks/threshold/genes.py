"""Where each gene lies in a packed network.

The genome runs neuron by neuron: a neuron's weights in source order, then its threshold. A
self-loop is not a gene, so each neuron has as many genes as the network has sources.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Int32, UInt32

from mtevo_jax.networks.threshold.genomes import WORD_BITS


class Locus(NamedTuple):
    network: Int32[Array, "..."]
    neuron: Int32[Array, "..."]
    source: Int32[Array, "..."]  # one past the last source stands for the threshold


def locate(gene: Int32[Array, "..."], inputs: int, neurons: int) -> Locus:
    """Find genes by their number, counted through a whole batch of networks."""
    # Unsigned division needs no correction for negative numbers.
    row, slot = jnp.divmod(gene.astype(jnp.uint32), jnp.uint32(inputs + neurons))
    network, neuron = jnp.divmod(row, jnp.uint32(neurons))
    source = slot + (slot >= inputs + neuron)
    return Locus(network.astype(jnp.int32), neuron.astype(jnp.int32), source.astype(jnp.int32))


def mark_weights(
    marks: UInt32[Array, "2 networks words neurons"],
    locus: Locus,
    random_words: UInt32[Array, " genes"],
    sources: int,
) -> UInt32[Array, "2 networks words neurons"]:
    """Set each weight's bit in `marks[0]` or in `marks[1]`, by its word's lowest bit.

    No weight may be marked twice. Thresholds, and genes past the last network, are left out.
    """
    _, networks, words, neurons = marks.shape
    side = (random_words & 1).astype(jnp.int32)
    word = (side * networks + locus.network) * words + locus.source // WORD_BITS
    is_weight = (locus.network < networks) & (locus.source < sources)
    index = jnp.where(is_weight, word * neurons + locus.neuron, marks.size)
    bit = jnp.uint32(1) << (locus.source % WORD_BITS).astype(jnp.uint32)
    marked = marks.ravel().at[index].add(bit, mode="drop", wrap_negative_indices=False)
    return marked.reshape(marks.shape)
