"""The first genomes: every input linked to every output."""

import jax.numpy as jnp
from jaxtyping import Array, Key

from mtevo_jax.core import draws
from mtevo_jax.graph.genomes import Graphs, Links, Nodes


def first_genomes(key: Key[Array, ""], count: int, inputs: int, outputs: int) -> Graphs:
    """Weights and slopes are uniform in [-1, 1), and biases in [0, 1). No slot is spare."""
    weight_key, node_key = draws.split(key, 2)
    bias_words, slope_words = draws.words(node_key, 2, count, outputs)
    node = jnp.tile(jnp.arange(outputs, dtype=jnp.int32), (count, 1))
    link = jnp.tile(jnp.arange(inputs * outputs, dtype=jnp.int32), (count, 1))
    return Graphs(
        Nodes(inputs + node, node, draws.unit(bias_words), draws.signed_unit(slope_words)),
        Links(
            innovation=inputs + outputs + link,
            source=link % inputs,
            target=link // inputs,
            weight=draws.signed_unit(draws.words(weight_key, *link.shape)),
            enabled=jnp.ones(link.shape, bool),
            split=jnp.zeros(link.shape, bool),
        ),
        node_count=jnp.full(count, outputs, jnp.int32),
        link_count=jnp.full(count, inputs * outputs, jnp.int32),
        inputs=inputs,
        outputs=outputs,
    )
