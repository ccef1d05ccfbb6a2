"""Real vectors as graph networks of one fixed topology."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Float32

from mtevo_jax.core.pytree import pytree, static, take
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.networks.graph.genomes import Graphs, Links, Nodes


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

    def __call__(self, vectors: Float[Array, "*networks size"]) -> Graphs:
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
        genes = vectors.astype(jnp.float32).reshape(count, nodes, -1)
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
            raise InputError("it is no graph network, as the evolved ones are.")
        graph, inputs, outputs = jax.device_get(network), self.inputs, self.outputs
        nodes, links = (
            take(graph.nodes, slice(graph.node_count)),
            take(graph.links, graph.links.enabled),
        )
        hidden = len(nodes.rank) - graph.outputs
        if (graph.inputs, graph.outputs) != (inputs, outputs) or hidden > self.hidden:
            raise InputError(
                f"it has {graph.inputs} inputs, {graph.outputs} outputs and {hidden} hidden nodes, "
                f"but the evolved have {inputs}, {outputs} and {self.hidden}."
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
