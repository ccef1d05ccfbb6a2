"""A graph network's settings."""

import json
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from mtevo_jax.core.footprint import Footprint
from mtevo_jax.core.formatting import shortest
from mtevo_jax.inputs.model import Whole
from mtevo_jax.networks.encoding import SECONDS_PER_WEIGHT, Encoding
from mtevo_jax.networks.files import NetworkFile
from mtevo_jax.networks.graph.file import MAX_NODES, GraphFile
from mtevo_jax.networks.ports import Ports

SPARE_NODES = 22  # that a growing genome's arrays have room for at first
SPARE_LINKS = 74


class Graph(Encoding):
    """Nodes and links, which may form loops. NEAT grows them; other evolvers tune a fixed set."""

    name: ClassVar[str] = "graph"
    file_kind: ClassVar[str] = "neat"
    file: ClassVar[type[NetworkFile]] = GraphFile

    hidden: Annotated[Whole, Field(ge=0, le=MAX_NODES // 2)] = 0
    """Fully linked nodes besides the outputs. NEAT starts with none."""

    def length(self, ports: Ports) -> int:
        return (self.hidden + ports.outputs) * (ports.inputs + self.hidden + 1)

    def decoder(self, ports: Ports) -> Any:
        from mtevo_jax.networks.graph.decoding import GraphDecoder

        return GraphDecoder(self.hidden, ports.inputs, ports.outputs)

    def holds(self, genomes: Any) -> bool:
        from mtevo_jax.networks.graph.genomes import Graphs

        return isinstance(genomes, Graphs)

    def loses_links(self, is_grown: bool) -> bool:
        return is_grown

    def footprint(self, ports: Ports, grown_nodes: float) -> Footprint:
        # Networks that grow alike cost alike, so this also batches runs of like size.
        nodes, links = ports.outputs + self.hidden, self.length(ports)
        seconds = 5e-9 * (nodes + min(grown_nodes, 50)) + SECONDS_PER_WEIGHT * nodes * self.hidden
        if grown_nodes:
            nodes = int(min(nodes + SPARE_NODES + 2 * grown_nodes, MAX_NODES))
            links += SPARE_LINKS + int(min(8 * grown_nodes, 8 * MAX_NODES))
        return Footprint((self.name, self.hidden), seconds, bytes=16 * nodes + 18 * links)

    def file_data(self, network: Any) -> dict[str, Any]:
        """Disabled links are left out."""
        import jax

        genome = jax.device_get(network)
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

    def file_text(self, data: dict[str, Any]) -> str:
        return json.dumps(data, separators=(",", ":")) + "\n"
