"""Between network files and genomes, on the host."""

from typing import Any

import jax
import numpy as np

from mtevo_jax.core.formatting import shortest
from mtevo_jax.networks.graph.file import GraphNetwork
from mtevo_jax.networks.graph.genomes import FREE, Graphs, Links, Nodes

MIN_NODE_SLOTS = 32


def to_genome(network: GraphNetwork) -> Graphs:
    """One genome, with no leading axis. Sizes are rounded up, so that few shapes are compiled."""
    ranked = sorted(enumerate(network.nodes), key=lambda pair: pair[1].id)
    place = {node.id: network.inputs + slot for slot, (_, node) in enumerate(ranked)}
    node_slots = max(2 ** (len(ranked) - 1).bit_length(), MIN_NODE_SLOTS)
    link_slots = max(2 ** len(network.links).bit_length(), 4 * node_slots)

    def column(values: Any, slots: int, dtype: Any, free: Any = 0) -> Any:
        listed = list(values)
        return jax.device_put(np.array(listed + [free] * (slots - len(listed)), dtype))

    first_number, links = ranked[-1][1].id + 1, network.links
    return Graphs(
        Nodes(
            innovation=column((node.id for _, node in ranked), node_slots, np.int32, FREE),
            rank=column((rank for rank, _ in ranked), node_slots, np.int32),
            bias=column((node.bias for _, node in ranked), node_slots, np.float32),
            slope=column((node.slope or 0 for _, node in ranked), node_slots, np.float32),
        ),
        Links(
            # A file does not number its links, and running them needs no numbers.
            innovation=column([first_number] * len(links), link_slots, np.int32, FREE),
            source=column((place.get(k.source, k.source) for k in links), link_slots, np.int32),
            target=column((place[k.target] - network.inputs for k in links), link_slots, np.int32),
            weight=column((link.weight for link in links), link_slots, np.float32),
            enabled=column([True] * len(links), link_slots, bool),
            split=column([], link_slots, bool),
        ),
        node_count=jax.device_put(np.int32(len(ranked))),
        link_count=jax.device_put(np.int32(len(links))),
        inputs=network.inputs,
        outputs=network.outputs,
    )


def to_file_data(genome: Graphs) -> dict[str, Any]:
    """`genome` has no leading axis. Disabled links are left out."""
    genome = jax.device_get(genome)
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
