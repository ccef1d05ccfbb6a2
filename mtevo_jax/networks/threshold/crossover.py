"""One-point crossover of threshold networks."""

import jax.numpy as jnp
from jaxtyping import Array, Key, ScalarLike

from mtevo_jax.core import draws
from mtevo_jax.kernel.fusing import fuse_on_cpu
from mtevo_jax.networks.threshold.genes import locate
from mtevo_jax.networks.threshold.genomes import WORD_BITS, Networks


@fuse_on_cpu
def one_point_crossover(
    key: Key[Array, ""], mothers: Networks, fathers: Networks, *, rate: ScalarLike
) -> tuple[Networks, Networks]:
    """With probability `rate`, a pair swaps every gene after a cut between any two genes."""
    pairs, words, neurons = mothers.linked.shape
    length = neurons * mothers.sources
    whether, where = draws.words(key, 2, pairs)
    cut = locate(1 + draws.below(where, length - 1), mothers.inputs, neurons)
    cut_neuron = jnp.where(draws.unit(whether) < jnp.float32(rate), cut.neuron, neurons)

    neuron = jnp.arange(neurons, dtype=jnp.int32)
    # A threshold is its neuron's last gene, so the neuron that is cut swaps it too.
    swap_threshold = neuron >= cut_neuron[:, None]
    first_source = jnp.where(neuron == cut_neuron[:, None], cut.source[:, None], 0)
    first_bit = first_source[:, None] - WORD_BITS * jnp.arange(words, dtype=jnp.int32)[:, None]
    tail = ~jnp.uint32(0) << jnp.clip(first_bit, 0, WORD_BITS - 1).astype(jnp.uint32)
    swap = jnp.where(swap_threshold[:, None] & (first_bit < WORD_BITS), tail, 0)

    def splice(head: Networks, rest: Networks) -> Networks:
        return Networks(
            head.linked & ~swap | rest.linked & swap,
            head.negative & ~swap | rest.negative & swap,
            jnp.where(swap_threshold, rest.thresholds, head.thresholds),
            head.inputs,
        )

    return splice(mothers, fathers), splice(fathers, mothers)
