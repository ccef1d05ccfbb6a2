"""Real vectors as graph networks of one fixed topology."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from mtevo_jax.core.pytree import pytree, static, take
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
