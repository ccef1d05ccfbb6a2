"""Where each gene lies in a packed network.

The genome runs neuron by neuron: a neuron's weights in source order, then its threshold. A
self-loop is not a gene, so each neuron has as many genes as the network has sources.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Int32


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
