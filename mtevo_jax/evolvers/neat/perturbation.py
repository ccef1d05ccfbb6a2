"""Mutate weights, biases and slopes."""

import dataclasses

import jax.numpy as jnp
from jaxtyping import Array, Key

from mtevo_jax.core import draws
from mtevo_jax.core.sums import multiply_add
from mtevo_jax.evolvers.neat.rates import Rates
from mtevo_jax.networks.graph.genomes import FREE, Graphs


def perturb(key: Key[Array, ""], genomes: Graphs, rates: Rates) -> Graphs:
    """Each value mutates with `mutation_rate`: by a uniform step, or a weight by a reset."""

    def mutated(key: Array, values: Array, numbers: Array, reset_rate: Array) -> Array:
        count, slots = values.shape
        random_words = draws.words_by_slot(key, 2 * count, slots)
        chance, amount = draws.unit(random_words[:count]), draws.signed_unit(random_words[count:])
        # Given that it mutates, `chance` is still uniform below the rate.
        resets = chance < rates.mutation_rate * reset_rate
        changed = jnp.where(resets, amount, multiply_add(amount, rates.max_perturbation, values))
        return jnp.where((chance < rates.mutation_rate) & (numbers != FREE), changed, values)

    weight_key, bias_key, slope_key = draws.split(key, 3)
    nodes, links, never = genomes.nodes, genomes.links, jnp.float32(0)
    weight = mutated(
        weight_key, links.weight, links.innovation, jnp.asarray(rates.weight_reset_rate)
    )
    bias = mutated(bias_key, nodes.bias, nodes.innovation, never)
    slope = mutated(slope_key, nodes.slope, nodes.innovation, never)
    return dataclasses.replace(
        genomes,
        nodes=dataclasses.replace(nodes, bias=bias, slope=slope),
        links=dataclasses.replace(links, weight=weight),
    )
