"""Graph networks: their genome in arrays with spare slots, their step and their decoder.

An update visits a genome's own nodes, each only as far as its links reach, however many slots the
arrays have. A list of links would need a gather for each, which costs more. Hidden and output
nodes share one formula, since `1 / (1 + exp(s z)) = 1/2 + tanh(-s z / 2) / 2`.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Float32, Int32

from mtevo_jax.core.formatting import shortest
from mtevo_jax.core.pytree import pytree, static, take
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.networks.control import Networks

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
    """A genome's links, in order of innovation number."""

    innovation: Int32[Array, "*slots"]
    source: Int32[Array, "*slots"]  # an input, or the number of inputs plus a node's slot
    target: Int32[Array, "*slots"]  # a node's slot
    weight: Float32[Array, "*slots"]
    enabled: Bool[Array, "*slots"]
    split: Bool[Array, "*slots"]  # the genome holds the node that splitting it makes


@pytree
class Graphs(Networks):
    """Graph networks, in arrays with spare slots. The slots in use come first."""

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

    @property
    def description(self) -> str:
        return f"a graph with {self.inputs} inputs and {self.outputs} outputs"

    @property
    def is_single(self) -> bool:
        return self.node_count.ndim == 0

    @property
    def cost(self) -> Callable[..., Array]:
        return lambda *_: self.node_count.sum()

    def output_count(self, wanted: int) -> int:
        return self.outputs

    def controller(self, outputs: int) -> "Circuit":
        return build_circuit(self)

    def count_links(self) -> Int32[Array, "*genomes"]:
        return self.links.enabled.sum(axis=-1, dtype=jnp.int32)

    def file_data(self) -> dict[str, Any]:
        """Disabled links are left out."""
        genome = jax.device_get(self)
        nodes, links = genome.nodes, genome.links
        ids = [*range(genome.inputs), *nodes.innovation.tolist()]
        return {
            "kind": "neat",
            "inputs": genome.inputs,
            "outputs": genome.outputs,
            "nodes": [
                {"id": ids[genome.inputs + slot], "bias": shortest(nodes.bias[slot])}
                | ({"slope": shortest(nodes.slope[slot])} if slot < genome.outputs else {})
                for slot in np.argsort(nodes.rank[: int(genome.node_count)])
            ],
            "links": [
                {
                    "from": ids[links.source[slot]],
                    "to": ids[genome.inputs + links.target[slot]],
                    "weight": shortest(links.weight[slot]),
                }
                for slot in np.flatnonzero(links.enabled)
            ],
        }

    def with_slots(self, node_slots: int, link_slots: int) -> "Graphs":
        """The same genomes in arrays at least as large."""

        def padded_to(genes: Nodes | Links, slots: int) -> Nodes | Links:
            def pad(leaf: Array, value: int | np.int32 = 0) -> Array:
                padding = [(0, 0)] * (leaf.ndim - 1) + [(0, slots - leaf.shape[-1])]
                return jnp.pad(leaf, padding, constant_values=value)

            padded = jax.tree.map(pad, genes)
            return dataclasses.replace(padded, innovation=pad(genes.innovation, FREE))

        nodes, links = padded_to(self.nodes, node_slots), padded_to(self.links, link_slots)
        return dataclasses.replace(self, nodes=nodes, links=links)  # type: ignore[arg-type]


def with_equal_slots(genomes: Sequence[Any]) -> list[Any]:
    """Pad graphs to one size, so that they can be stacked. Other genomes are unchanged."""
    if not isinstance(genomes[0], Graphs):
        return list(genomes)
    slots = max(g.node_slots for g in genomes), max(g.link_slots for g in genomes)
    return [graphs.with_slots(*slots) for graphs in genomes]


BLOCK = 4  # sources that are summed at once


@pytree
class Circuit:
    """One genome made ready to run: its nodes in the order of updates, each with its links."""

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
    """Make one genome, with no leading axis, ready to run."""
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


@pytree
class GraphDecoder:
    """A decoder of real vectors as graph networks, NEAT's kind, of one fixed shape.

    Each hidden or output node has a bias, and a link from every input and every hidden node.
    `network_decoder("graph", ...)` makes one too.

    Attributes:
        hidden: The number of hidden nodes.
        inputs: The number of inputs. The default is a forager's.
        outputs: The number of outputs. The default is a forager's.
    """

    hidden: int = static(default=0)
    inputs: int = static(default=11)
    outputs: int = static(default=2)

    @property
    def size(self) -> int:
        """The number of genes in one vector."""
        return (self.hidden + self.outputs) * (self.inputs + self.hidden + 1)

    def __call__(self, vectors: Float[Array | np.ndarray, "*networks size"]) -> Graphs:
        """Decode one vector, or a population of them.

        Args:
            vectors: The genes, along the last axis. For each output node and then each hidden one,
                they are the weights from the inputs, those from the hidden nodes, and the bias.

        Returns:
            A graph network for each vector.
        """
        if vectors.ndim == 1:
            return take(self(vectors[None]), 0)
        nodes, count = self.outputs + self.hidden, len(vectors)
        genes = jnp.asarray(vectors, jnp.float32).reshape(count, nodes, -1)
        slot = np.arange(nodes, dtype=np.int32)
        sources = np.r_[: self.inputs, self.inputs + slot[self.outputs :]].astype(np.int32)
        links = nodes * len(sources)

        def for_each(values: np.ndarray | np.int32) -> Array:
            return jnp.broadcast_to(values, (count, *values.shape))

        return Graphs(
            Nodes(
                innovation=for_each(self.inputs + slot),
                rank=for_each((slot + self.hidden) % nodes),
                bias=genes[..., -1],
                slope=for_each(np.full(nodes, -1, np.float32)),
            ),
            Links(
                innovation=for_each(self.inputs + nodes + np.arange(links, dtype=np.int32)),
                source=for_each(np.tile(sources, nodes)),
                target=for_each(np.repeat(slot, len(sources))),
                weight=genes[..., :-1].reshape(count, links),
                enabled=for_each(np.ones(links, bool)),
                split=for_each(np.zeros(links, bool)),
            ),
            node_count=for_each(np.int32(nodes)),
            link_count=for_each(np.int32(links)),
            inputs=self.inputs,
            outputs=self.outputs,
        )

    def encode(self, network: Any) -> Float32[np.ndarray, " size"]:
        """Turn one network into a vector that stands for it. It cannot be traced.

        Args:
            network: A graph network with no leading axis, and at most `hidden` hidden nodes. They
                are updated before the outputs, and no link starts at an output.

        Returns:
            The genes. An output's slope is multiplied into its weights and bias, which rounds.

        Raises:
            InputError: The network is of another kind or shape.
        """
        if not isinstance(network, Graphs):
            raise InputError("it is not a graph network, as the evolved ones are.")
        graph, inputs, outputs = jax.device_get(network), self.inputs, self.outputs
        nodes = take(graph.nodes, slice(graph.node_count))
        links = take(graph.links, graph.links.enabled)
        hidden = len(nodes.rank) - graph.outputs
        if (graph.inputs, graph.outputs) != (inputs, outputs) or hidden > self.hidden:
            raise InputError(
                f"it has {graph.inputs} inputs, {graph.outputs} outputs and {hidden} hidden nodes, "
                f"but the evolved networks have {inputs}, {outputs} and {self.hidden}."
            )
        # Here hidden nodes lie in the order of their updates, and all come before the outputs.
        rows = np.r_[:outputs, outputs + nodes.rank[outputs:].argsort().argsort()]
        source = links.source - inputs
        reads_ahead = nodes.rank[np.maximum(source, 0)] > nodes.rank[links.target]
        if ((source >= 0) & ((source < outputs) | reads_ahead & (links.target < outputs))).any():
            raise InputError(
                "a link starts at an output, or reaches one a step late, and a graph of fixed "
                "shape has no such link. NEAT can start from it."
            )
        columns = np.where(source < 0, links.source, inputs + rows[np.maximum(source, 0)] - outputs)
        genes = np.zeros((outputs + self.hidden, inputs + self.hidden + 1), np.float32)
        genes[rows[links.target], columns], genes[rows, -1] = links.weight, nodes.bias
        genes[:outputs] *= -nodes.slope[:outputs, None]
        return genes.ravel()
