"""Graph networks: their genome in arrays with spare slots, their step and their decoder.

An update visits a genome's own nodes, each only as far as its links reach, however many slots the
arrays have. A list of links would need a gather for each, which costs more. Hidden and output
nodes share one formula, since `1 / (1 + exp(s z)) = 1/2 + tanh(-s z / 2) / 2`.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Float32, Int32

from mtevo_jax.core.formatting import shortest
from mtevo_jax.core.pytree import pytree, static, take
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.networks.control import Inputs, Networks, Outputs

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


Genes = TypeVar("Genes", Nodes, Links)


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
    def innovations(self) -> Int32[Array, "*genomes slots"]:
        """The innovation numbers of the nodes, and then of the links."""
        return jnp.concatenate([self.nodes.innovation, self.links.innovation], axis=-1)

    @property
    def description(self) -> str:
        return f"a graph with {self.inputs} inputs and {self.outputs} outputs"

    @property
    def is_single(self) -> bool:
        return self.node_count.ndim == 0

    @property
    def cost(self) -> Callable[..., Array]:
        return lambda *_: self.node_count.sum()

    def controller(self, outputs: int) -> "Circuit":
        return build_circuit(self)

    def count_links(self) -> Int32[Array, "*genomes"]:
        return self.links.enabled.sum(axis=-1, dtype=jnp.int32)

    def file_data(self) -> dict[str, Any]:
        """Disabled links are left out."""
        genome, inputs = jax.device_get(self), self.inputs
        nodes, links = genome.nodes, take(genome.links, genome.links.enabled)
        ids = [*range(inputs), *nodes.innovation.tolist()]
        node_rows = [
            {"id": ids[inputs + slot], "bias": shortest(nodes.bias[slot])}
            | ({"slope": shortest(nodes.slope[slot])} if slot < self.outputs else {})
            for slot in np.argsort(nodes.rank[: int(genome.node_count)])
        ]
        link_rows = [
            {"from": ids[source], "to": ids[inputs + target], "weight": shortest(weight)}
            for source, target, weight in zip(links.source, links.target, links.weight, strict=True)
        ]
        sizes = {"inputs": inputs, "outputs": self.outputs}
        return {"kind": "neat", **sizes, "nodes": node_rows, "links": link_rows}

    def with_slots(self, node_slots: int, link_slots: int) -> "Graphs":
        """The same genomes in arrays at least as large."""
        nodes, links = _padded(self.nodes, node_slots), _padded(self.links, link_slots)
        return replace(self, nodes=nodes, links=links)


def _padded(genes: Genes, slots: int) -> Genes:
    def pad(leaf: Array, value: int | np.int32 = 0) -> Array:
        padding = [(0, 0)] * (leaf.ndim - 1) + [(0, slots - leaf.shape[-1])]
        return jnp.pad(leaf, padding, constant_values=value)

    return replace(jax.tree.map(pad, genes), innovation=pad(genes.innovation, FREE))


def newest_of(numbers: Int32[Array, "*genomes slots"]) -> Int32[Array, "*genomes"]:
    """Each genome's highest innovation number."""
    return jnp.where(numbers == FREE, 0, numbers).max(axis=-1)


def with_equal_slots(genomes: Sequence[Any]) -> list[Any]:
    """Pad graphs to one size, so that they can be stacked. Other genomes are unchanged."""
    if not isinstance(genomes[0], Graphs):
        return list(genomes)
    slots = max(g.node_slots for g in genomes), max(g.link_slots for g in genomes)
    return [graphs.with_slots(*slots) for graphs in genomes]


BLOCK = 4  # sources that are summed at once
NodeValues = Float32[Array, " nodes"]


@pytree
class Circuit:
    """One genome made ready to run: its nodes in the order of updates, each with its links."""

    input_weights: Float32[Array, "nodes inputs"]
    weights: Float32[Array, "nodes blocks block"]  # of the links from other nodes
    reach: Int32[Array, " nodes"]  # the number of blocks up to the last that links to each
    bias: NodeValues
    gain: NodeValues
    offset: NodeValues  # 1/2 for an output, else 0
    output_ranks: Int32[Array, " outputs"]
    node_count: Int32[Array, ""]

    def at_rest(self) -> NodeValues:
        return jnp.zeros_like(self.bias)

    def respond(self, inputs: Inputs, values: NodeValues) -> tuple[Outputs, NodeValues]:
        """Update each node in turn. A link reads its source's newest value."""

        def fire(node: Array, held: Array) -> Array:
            def add_block(block: Array, total: Array) -> Array:
                sources = _at(held.reshape(-1, BLOCK), block)
                return total + _at(self.weights, node, block) @ sources

            total = _at(self.input_weights, node) @ inputs - _at(self.bias, node)
            total = lax.fori_loop(jnp.int32(0), _at(self.reach, node), add_block, total)
            offset = _at(self.offset, node)
            new = offset + (1 - offset) * jnp.tanh(_at(self.gain, node) * total)
            return lax.dynamic_update_index_in_dim(held, new, node, 0, allow_negative_indices=False)

        values = lax.fori_loop(jnp.int32(0), self.node_count, fire, values)
        return _at(values, self.output_ranks), values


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
        weights = tables[0].at[row, source].set(_at(links.weight, link), mode="drop")
        return weights, tables[1].at[row].max((source - inputs) // BLOCK + 1, mode="drop")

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
        inputs, nodes, count = self.inputs, self.outputs + self.hidden, len(vectors)
        genes = jnp.asarray(vectors, jnp.float32).reshape(count, nodes, -1)
        slot = np.arange(nodes, dtype=np.int32)
        sources = np.r_[:inputs, inputs + slot[self.outputs :]].astype(np.int32)
        links = nodes * len(sources)

        def for_each(values: np.ndarray | np.int32) -> Array:
            return jnp.broadcast_to(values, (count, *values.shape))

        rank, slope = (slot + self.hidden) % nodes, np.full(nodes, -1, np.float32)
        node_genes = Nodes(for_each(inputs + slot), for_each(rank), genes[..., -1], for_each(slope))
        link_genes = Links(
            innovation=for_each(inputs + nodes + np.arange(links, dtype=np.int32)),
            source=for_each(np.tile(sources, nodes)),
            target=for_each(np.repeat(slot, len(sources))),
            weight=genes[..., :-1].reshape(count, links),
            enabled=for_each(np.ones(links, bool)),
            split=for_each(np.zeros(links, bool)),
        )
        counts = for_each(np.int32(nodes)), for_each(np.int32(links))
        return Graphs(node_genes, link_genes, *counts, inputs, self.outputs)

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
            found = f"{graph.inputs} inputs, {graph.outputs} outputs and {hidden} hidden nodes"
            wanted = f"{inputs}, {outputs} and {self.hidden}"
            raise InputError(f"it has {found}, but the evolved networks have {wanted}.")
        # Here hidden nodes lie in the order of their updates, and all come before the outputs.
        rows = np.r_[:outputs, outputs + nodes.rank[outputs:].argsort().argsort()]
        source = links.source - inputs
        reads_ahead = nodes.rank[np.maximum(source, 0)] > nodes.rank[links.target]
        if ((source >= 0) & ((source < outputs) | reads_ahead & (links.target < outputs))).any():
            cause = "a link starts at an output, or reaches one a step late"
            raise InputError(f"{cause}, which no graph of fixed shape has. NEAT can start from it.")
        columns = np.where(source < 0, links.source, inputs + rows[np.maximum(source, 0)] - outputs)
        genes = np.zeros((outputs + self.hidden, inputs + self.hidden + 1), np.float32)
        genes[rows[links.target], columns], genes[rows, -1] = links.weight, nodes.bias
        genes[:outputs] *= -nodes.slope[:outputs, None]
        return genes.ravel()
