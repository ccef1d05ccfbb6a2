"""The compatibility distance."""

import jax.numpy as jnp
from jaxtyping import Array, Float32, Int32

from mtevo_jax.core.sums import exactly
from mtevo_jax.evolvers.neat.rates import Rates
from mtevo_jax.networks.graph.genomes import FREE, Graphs

ABSENT = jnp.inf


def distances(
    genomes: Graphs, other: Graphs, rates: Rates, innovations: int
) -> Float32[Array, " genomes"]:
    """From each genome to one other: `(c1 E + c2 D) / N + c3 W`.

    Nodes are genes too. N is the larger number of genes, and W the summed weight difference of the
    matching links over the number of matching genes. `innovations` is above every gene's number.
    """
    numbers, others = _numbers(genomes), _numbers(other)
    node_slots = genomes.node_slots
    # A table by innovation number aligns the genes in time linear in their count.
    weights = jnp.concatenate([jnp.zeros(node_slots, jnp.float32), other.links.weight])
    table = jnp.full(innovations, ABSENT, jnp.float32).at[others].set(weights, mode="drop")
    theirs = table.at[numbers].get(mode="fill", fill_value=ABSENT, wrap_negative_indices=False)
    matches = theirs != ABSENT
    matching = genomes.inputs + matches.sum(axis=1, dtype=jnp.int32)

    newest, others_newest = _newest(numbers), _newest(others)
    excess = ((numbers > others_newest) & (numbers != FREE)).sum(axis=1, dtype=jnp.int32)
    excess += ((others > newest[:, None]) & (others != FREE)).sum(axis=1, dtype=jnp.int32)
    disjoint = genomes.genes + other.genes - 2 * matching - excess
    gaps = jnp.where(matches[:, node_slots:], genomes.links.weight - theirs[:, node_slots:], 0)

    coefficients = rates.excess_coefficient, rates.disjoint_coefficient, rates.weight_coefficient
    larger = jnp.maximum(genomes.genes, other.genes)
    return _distance(*coefficients, excess, disjoint, larger, _exact_sum(jnp.abs(gaps)), matching)


@exactly
def _distance(
    c1: Array,
    c2: Array,
    c3: Array,
    excess: Array,
    disjoint: Array,
    genes: Array,
    gap: Array,
    matching: Array,
) -> Array:
    return (c1 * excess + c2 * disjoint) / genes + c3 * (gap / matching)


def _numbers(genomes: Graphs) -> Int32[Array, "*genomes genes"]:
    return jnp.concatenate([genomes.nodes.innovation, genomes.links.innovation], axis=-1)


def _newest(numbers: Int32[Array, "*genomes genes"]) -> Int32[Array, "*genomes"]:
    return jnp.where(numbers == FREE, 0, numbers).max(axis=-1)


def _exact_sum(values: Float32[Array, "genomes links"]) -> Float32[Array, " genomes"]:
    """Whole parts and 16 bits of fraction as integers, so that the slots' number cannot matter."""
    whole = jnp.floor(jnp.minimum(values, 2.0**16))
    fraction = jnp.minimum(values - whole, 1) * 2.0**16 + 0.5
    whole, fraction = (x.astype(jnp.int32).sum(axis=1, dtype=jnp.int32) for x in (whole, fraction))
    return whole.astype(jnp.float32) + fraction.astype(jnp.float32) * 2.0**-16
