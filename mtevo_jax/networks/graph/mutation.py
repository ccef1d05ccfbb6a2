"""Graphs that grow by mutation alone, for an evolver that never crosses them."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int32, Key, ScalarLike

from mtevo_jax.core import draws
from mtevo_jax.core.pytree import pytree, static
from mtevo_jax.networks.graph.decoding import GraphDecoder
from mtevo_jax.networks.graph.encoding import SPARE_LINKS, SPARE_NODES
from mtevo_jax.networks.graph.genomes import FREE, Graphs
from mtevo_jax.networks.graph.growth import add_links, add_nodes
from mtevo_jax.networks.vectors import ExactRandomVectors, stepped


@pytree
class RandomGraphs:
    """Those of a fixed shape with normal weights, in arrays that have room to grow."""

    decoder: GraphDecoder
    spare_nodes: int = static(default=SPARE_NODES)

    def __call__(self, key: Key[Array, ""], count: int) -> Graphs:
        graphs = self.decoder(ExactRandomVectors(self.decoder.size)(key, count))
        spare_links = SPARE_LINKS + 3 * (self.spare_nodes - SPARE_NODES)
        return graphs.with_slots(
            graphs.node_slots + self.spare_nodes, graphs.link_slots + spare_links
        )


def mutate_graphs(
    key: Key[Array, ""],
    genomes: Graphs,
    *,
    rate: ScalarLike,
    sd: ScalarLike,
    add_link_rate: ScalarLike,
    add_node_rate: ScalarLike,
) -> Graphs:
    """Each weight and bias takes a normal step with `rate`. Then a link or a node may be added."""
    weight_key, bias_key, whether_key, link_key, node_key = draws.split(key, 5)

    def mutated(key: Array, values: Array, numbers: Array) -> Array:
        # A gene's draw follows its slot, so the size of the arrays changes nothing.
        slots = jnp.arange(values.shape[1], dtype=jnp.int32)
        whether, how = jax.vmap(jax.vmap(draws.nth_word, (0, None)), (0, None))(
            draws.words(key, 2, len(values), 2), slots
        )
        mutates = (draws.unit(whether) < jnp.float32(rate)) & (numbers != FREE)
        return jnp.where(mutates, stepped(values, how, jnp.float32(sd)), values)

    nodes, links = genomes.nodes, genomes.links
    genomes = dataclasses.replace(
        genomes,
        nodes=dataclasses.replace(nodes, bias=mutated(bias_key, nodes.bias, nodes.innovation)),
        links=dataclasses.replace(
            links, weight=mutated(weight_key, links.weight, links.innovation)
        ),
    )
    chance = draws.unit(draws.words(whether_key, 2, len(genomes.node_count)))
    wants_link, wants_node = (
        chance < jnp.array([add_link_rate, add_node_rate], jnp.float32)[:, None]
    )
    genomes, numbering, _ = add_links(link_key, genomes, wants_link, OwnNumbers.of(genomes))
    return add_nodes(node_key, genomes, wants_node, numbering)[0]


@pytree
class OwnNumbers:
    """Each genome counts its own genes, since none is ever aligned with another's."""

    unused: Int32[Array, " genomes"]  # each one's next number

    @classmethod
    def of(cls, genomes: Graphs) -> "OwnNumbers":
        numbers = jnp.concatenate([genomes.nodes.innovation, genomes.links.innovation], axis=1)
        return cls(1 + jnp.where(numbers == FREE, 0, numbers).max(axis=1))

    def has_room(self, numbers: int) -> Bool[Array, ""]:
        return jnp.array(True)

    def number(
        self, wanted: Array, first: Any, second: Any, span: int
    ) -> tuple["OwnNumbers", Int32[Array, " genomes"]]:
        return OwnNumbers(jnp.where(wanted, self.unused + span, self.unused)), self.unused
