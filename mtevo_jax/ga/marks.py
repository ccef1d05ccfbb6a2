"""Mark genes in packed networks, each with the toss of a coin."""

import jax.numpy as jnp
from jaxtyping import Array, UInt32

from mtevo_jax.threshold.genes import Locus
from mtevo_jax.threshold.genomes import WORD_BITS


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
