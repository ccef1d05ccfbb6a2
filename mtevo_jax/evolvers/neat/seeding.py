"""Give networks from elsewhere the innovation numbers that let them breed in a run of NEAT."""

import dataclasses

import jax
import jax.numpy as jnp

from mtevo_jax.evolvers.neat.innovations import Register
from mtevo_jax.networks.graph.genomes import FREE, Graphs


def renumbered(seeds: Graphs, register: Register) -> tuple[Graphs, Register]:
    """A gene that every first genome has gets its usual number, and any other a new one."""
    nodes, links, inputs, outputs = seeds.nodes, seeds.links, seeds.inputs, seeds.outputs
    node_slot = jnp.arange(seeds.node_slots, dtype=jnp.int32)
    has_node = node_slot < seeds.node_count[:, None]
    has_link = jnp.arange(seeds.link_slots) < seeds.link_count[:, None]
    is_usual = (links.source < inputs) & (links.target < outputs)

    is_new = jnp.hstack([has_node & (node_slot >= outputs), has_link & ~is_usual])
    new = register.count + jnp.cumsum(is_new, dtype=jnp.int32).reshape(is_new.shape) - 1
    new_nodes, new_links = new[:, : seeds.node_slots], new[:, seeds.node_slots :]
    ids = jnp.where(node_slot < outputs, inputs + node_slot, new_nodes)
    numbers = jnp.where(
        is_usual, inputs + outputs + links.target * inputs + links.source, new_links
    )
    numbers = jnp.where(has_link, numbers, FREE)

    def at(rows: jax.Array, slots: jax.Array) -> jax.Array:
        return jnp.take_along_axis(rows, slots, axis=1, mode="clip")

    wider = register.with_capacity(register.capacity + is_new.size)
    entries = jnp.where(has_link & ~is_usual, numbers, wider.capacity)
    sources = jnp.where(links.source < inputs, links.source, at(ids, links.source - inputs))
    register = Register(
        wider.first.at[entries].set(sources, mode="drop"),
        wider.second.at[entries].set(at(ids, links.target), mode="drop"),
        register.count + is_new.sum(dtype=jnp.int32),
    )
    order = jnp.argsort(numbers, axis=1, stable=True)
    links = dataclasses.replace(links, innovation=numbers, split=jnp.zeros_like(links.split))
    return dataclasses.replace(
        seeds,
        nodes=dataclasses.replace(nodes, innovation=jnp.where(has_node, ids, FREE)),
        links=jax.tree.map(lambda column: at(column, order), links),
    ), register
