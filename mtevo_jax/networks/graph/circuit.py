"""One graph genome made runnable: its nodes in the order of updates, each with its links.

An update goes over the genome's own nodes, and for each only as far as its links reach, however
many slots the arrays have. A list of links would need a gather for each, which costs more.

Both kinds of node are one formula, since `1 / (1 + exp(s z)) = 1/2 + tanh(-s z / 2) / 2`.
"""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float32, Int32

from mtevo_jax.core.pytree import pytree
from mtevo_jax.networks.graph.genomes import Graphs

BLOCK = 4  # sources that are summed at once


@pytree
class Circuit:
    input_weights: Float32[Array, "nodes inputs"]
    weights: Float32[Array, "nodes blocks block"]  # of the links from other nodes
    reach: Int32[Array, " nodes"]  # the number of blocks up to the last that links to each
    bias: Float32[Array, " nodes"]
    gain: Float32[Array, " nodes"]
    offset: Float32[Array, " nodes"]  # 1/2 for an output, else 0
    output_ranks: Int32[Array, " outputs"]
    node_count: Int32[Array, ""]

    def at_rest(self) -> Float32[Array, " nodes"]:
        return jnp.zeros_like(self.bias)

    def update(
        self, inputs: Float32[Array, " inputs"], values: Float32[Array, " nodes"]
    ) -> Float32[Array, " nodes"]:
        """Update each node in turn. A link reads its source's newest value."""

        def fire(node: Array, values: Array) -> Array:
            def add_block(block: Array, total: Array) -> Array:
                sources = _at(values.reshape(-1, BLOCK), block)
                return total + _at(self.weights, node, block) @ sources

            total = _at(self.input_weights, node) @ inputs - _at(self.bias, node)
            total = lax.fori_loop(jnp.int32(0), _at(self.reach, node), add_block, total)
            offset = _at(self.offset, node)
            value = offset + (1 - offset) * jnp.tanh(_at(self.gain, node) * total)
            return lax.dynamic_update_index_in_dim(
                values, value, node, 0, allow_negative_indices=False
            )

        return lax.fori_loop(jnp.int32(0), self.node_count, fire, values)

    def outputs(self, values: Float32[Array, " nodes"]) -> Float32[Array, " outputs"]:
        return _at(values, self.output_ranks)

    def respond(
        self, inputs: Float32[Array, " inputs"], values: Float32[Array, " nodes"]
    ) -> tuple[Float32[Array, " outputs"], Float32[Array, " nodes"]]:
        values = self.update(inputs, values)
        return self.outputs(values), values


def _at(array: Array, *index: Array) -> Array:
    return array.at[index].get(mode="clip", wrap_negative_indices=False)


def build_circuit(genome: Graphs) -> Circuit:
    """`genome` has no leading axis."""
    nodes, links, inputs = genome.nodes, genome.links, genome.inputs
    slot = jnp.arange(genome.node_slots, dtype=jnp.int32)
    slots = -(-genome.node_slots // BLOCK) * BLOCK
    rank = jnp.where(slot < genome.node_count, nodes.rank, slot)

    def by_rank(values: Array) -> Array:
        return jnp.zeros(slots, jnp.float32).at[rank].set(values)

    def enter(link: Array, tables: tuple[Array, Array]) -> tuple[Array, Array]:
        source, target = _at(links.source, link), _at(rank, _at(links.target, link))
        source = jnp.where(source < inputs, source, inputs + _at(rank, source - inputs))
        # A disabled link goes past the last row, where it changes nothing.
        row = jnp.where(_at(links.enabled, link), target, slots)
        return (
            tables[0].at[row, source].set(_at(links.weight, link), mode="drop"),
            tables[1].at[row].max((source - inputs) // BLOCK + 1, mode="drop"),
        )

    empty = jnp.zeros((slots, inputs + slots), jnp.float32), jnp.zeros(slots, jnp.int32)
    weights, reach = lax.fori_loop(jnp.int32(0), genome.link_count, enter, empty)
    is_output = slot < genome.outputs
    return Circuit(
        input_weights=weights[:, :inputs],
        weights=weights[:, inputs:].reshape(slots, -1, BLOCK),
        reach=reach,
        bias=by_rank(nodes.bias),
        gain=by_rank(jnp.where(is_output, -nodes.slope / 2, 1)),
        offset=by_rank(is_output.astype(jnp.float32) / 2),
        output_ranks=nodes.rank[: genome.outputs],
        node_count=genome.node_count,
    )
