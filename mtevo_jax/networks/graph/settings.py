"""A graph network's settings and its file."""

import json
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import ConfigDict, Field, model_validator

from mtevo_jax.inputs.model import AnyCase, Model, Whole
from mtevo_jax.networks.files import MAX_NEURONS, NetworkFile, NetworkSettings, Real
from mtevo_jax.networks.ports import Ports, Wiring, recurrent_wiring

MAX_NODES = MAX_NEURONS
MIN_NODE_SLOTS = 32
Id = Annotated[Whole, Field(ge=0, lt=2**31 - 1)]


class Node(Model):
    id: Id
    bias: Real
    slope: Real | None = None


class Link(Model):
    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    source: Id = Field(alias="from")
    target: Id = Field(alias="to")
    weight: Real


class GraphFile(NetworkFile):
    """The first ids are the inputs, which are not listed; the next are the outputs."""

    kind: Annotated[Literal["neat"], AnyCase]
    inputs: Annotated[Whole, Field(ge=1, le=MAX_NODES)]
    outputs: Annotated[Whole, Field(ge=1, le=MAX_NODES)]
    nodes: Annotated[list[Node], Field(max_length=MAX_NODES)]  # in the order of updates
    links: list[Link]

    @property
    def output_ids(self) -> range:
        return range(self.inputs, self.inputs + self.outputs)

    @property
    def sizes(self) -> tuple[int, int]:
        return self.inputs, self.outputs

    def wiring(self, ports: Ports) -> Wiring:
        hidden = [node.id for node in self.nodes if node.id not in self.output_ids]
        order = [*range(self.inputs), *hidden, *self.output_ids]
        places = {node: place for place, node in enumerate(order)}
        weights = np.zeros((len(places), len(self.nodes)))
        for link in self.links:
            weights[places[link.source], places[link.target] - self.inputs] = link.weight
        return recurrent_wiring(ports, weights, hidden)

    def genome(self) -> Any:
        """Make the genome. Its arrays' sizes are rounded up, so that few shapes are compiled."""
        import jax

        from mtevo_jax.networks.graph.network import FREE, Graphs, Links, Nodes

        ranked = sorted(enumerate(self.nodes), key=lambda pair: pair[1].id)
        place = {node.id: self.inputs + slot for slot, (_, node) in enumerate(ranked)}
        node_slots = max(2 ** (len(ranked) - 1).bit_length(), MIN_NODE_SLOTS)
        link_slots = max(2 ** len(self.links).bit_length(), 4 * node_slots)

        def column(values: Any, slots: int, dtype: Any, free: Any = 0) -> Any:
            listed = list(values)
            return jax.device_put(np.array(listed + [free] * (slots - len(listed)), dtype))

        first_number, links = ranked[-1][1].id + 1, self.links
        node_genes = Nodes(
            innovation=column((node.id for _, node in ranked), node_slots, np.int32, FREE),
            rank=column((rank for rank, _ in ranked), node_slots, np.int32),
            bias=column((node.bias for _, node in ranked), node_slots, np.float32),
            slope=column((node.slope or 0 for _, node in ranked), node_slots, np.float32),
        )
        link_genes = Links(
            # A file does not number its links, and running them needs no numbers.
            innovation=column([first_number] * len(links), link_slots, np.int32, FREE),
            source=column((place.get(k.source, k.source) for k in links), link_slots, np.int32),
            target=column((place[k.target] - self.inputs for k in links), link_slots, np.int32),
            weight=column((link.weight for link in links), link_slots, np.float32),
            enabled=column([True] * len(links), link_slots, bool),
            split=column([], link_slots, bool),
        )
        node_count, link_count = jax.device_put((np.int32(len(ranked)), np.int32(len(links))))
        return Graphs(node_genes, link_genes, node_count, link_count, *self.sizes)

    @model_validator(mode="after")
    def _is_a_graph(self) -> Self:
        ids: dict[int, int] = {}
        for place, node in enumerate(self.nodes):
            if node.id < self.inputs:
                raise ValueError(f"nodes[{place}] has the id {node.id}, an input's; leave it out")
            if (first := ids.setdefault(node.id, place)) != place:
                cause = f"nodes[{place}] repeats the id {node.id} of nodes[{first}]"
                raise ValueError(f"{cause}; give each node its own")
            if node.id in self.output_ids and node.slope is None:
                raise ValueError(f"nodes[{place}] is the output {node.id}, so it needs a slope")
        if missing := set(self.output_ids).difference(ids):
            raise ValueError(f"nodes lacks the output {min(missing)}; add it")

        pairs: dict[tuple[int, int], int] = {}
        for place, link in enumerate(self.links):
            for end in (link.source, link.target):
                if end >= self.inputs and end not in ids:
                    raise ValueError(f"links[{place}] names the unknown node {end}; add that node")
            if link.target < self.inputs:
                raise ValueError(f"links[{place}] leads into the input {link.target}; remove it")
            if (first := pairs.setdefault((link.source, link.target), place)) != place:
                raise ValueError(f"links[{place}] joins the same nodes as links[{first}]; keep one")
        return self


class Graph(NetworkSettings):
    """Nodes and links, which may form loops. NEAT grows them; other evolvers tune a fixed set."""

    name: ClassVar[str] = "graph"
    file_kind: ClassVar[str] = "neat"
    genome_class: ClassVar[str] = "mtevo_jax.networks.graph.network:Graphs"
    file: ClassVar[type[NetworkFile]] = GraphFile

    hidden: Annotated[Whole, Field(ge=0, le=MAX_NODES // 2)] = 0
    """Fully linked nodes besides the outputs. NEAT starts with none."""

    def decoder(self, ports: Ports) -> Any:
        from mtevo_jax.networks.graph.network import GraphDecoder

        return GraphDecoder(self.hidden, ports.inputs, ports.outputs)

    def file_text(self, data: dict[str, Any]) -> str:
        return json.dumps(data, separators=(",", ":")) + "\n"
