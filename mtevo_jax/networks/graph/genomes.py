"""Graph genomes in arrays with spare slots. Used slots come first."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float32, Int32

from mtevo_jax.core.pytree import pytree, static

# The innovation number of a free slot. It sorts last.
FREE = np.int32(2**31 - 1)


@pytree
class Nodes:
    """The outputs, then hidden nodes as they were added. A node never changes its slot."""

    innovation: Int32[Array, "*slots"]  # also its id in a file
    rank: Int32[Array, "*slots"]  # its place in the order of updates
    bias: Float32[Array, "*slots"]
    slope: Float32[Array, "*slots"]  # only an output's has any effect


@pytree
class Links:
    """In order of innovation number."""

    innovation: Int32[Array, "*slots"]
    source: Int32[Array, "*slots"]  # an input, or the number of inputs plus a node's slot
    target: Int32[Array, "*slots"]  # a node's slot
    weight: Float32[Array, "*slots"]
    enabled: Bool[Array, "*slots"]
    split: Bool[Array, "*slots"]  # the genome holds the node that splitting it makes


@pytree
class Graphs:
    nodes: Nodes
    links: Links
    node_count: Int32[Array, "*genomes"]
    link_count: Int32[Array, "*genomes"]
    inputs: int = static()
    outputs: int = static()

    @property
    def node_slots(self) -> int:
        return self.nodes.rank.shape[-1]

    @property
    def link_slots(self) -> int:
        return self.links.weight.shape[-1]

    @property
    def genes(self) -> Int32[Array, "*genomes"]:
        """Inputs and disabled links count."""
        return self.inputs + self.node_count + self.link_count

    def with_slots(self, node_slots: int, link_slots: int) -> "Graphs":
        """The same genomes in arrays at least as large."""

        def widened(genes: Nodes | Links, slots: int) -> Nodes | Links:
            def pad(leaf: Array, value: int | np.int32 = 0) -> Array:
                padding = [(0, 0)] * (leaf.ndim - 1) + [(0, slots - leaf.shape[-1])]
                return jnp.pad(leaf, padding, constant_values=value)

            padded = jax.tree.map(pad, genes)
            return dataclasses.replace(padded, innovation=pad(genes.innovation, FREE))

        nodes, links = widened(self.nodes, node_slots), widened(self.links, link_slots)
        return dataclasses.replace(self, nodes=nodes, links=links)  # type: ignore[arg-type]


def with_equal_slots(genomes: Sequence[Any]) -> list[Any]:
    """Graphs in arrays of one size, so that they can be stacked. Other genomes are left alone."""
    if not isinstance(genomes[0], Graphs):
        return list(genomes)
    slots = max(one.node_slots for one in genomes), max(one.link_slots for one in genomes)
    return [one.with_slots(*slots) for one in genomes]
