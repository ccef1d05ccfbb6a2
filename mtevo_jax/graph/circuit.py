"""Graph genomes made runnable: a dense matrix in update order, with a network to a lane.

Both kinds of node are one formula, since `1 / (1 + exp(s z)) = 1/2 + tanh(-s z / 2) / 2`.
"""

from functools import partial

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float32, Int32

from mtevo_jax.core.pytree import pytree
from mtevo_jax.graph.genomes import Graphs

WIDTH_STEP = 8


@pytree
class Circuit:
    weights: Float32[Array, "nodes sources lanes"]
    bias: Float32[Array, "nodes lanes"]
    gain: Float32[Array, "nodes lanes"]
    offset: Float32[Array, "nodes lanes"]  # 1/2 for an output, else 0
    output_ranks: Int32[Array, "outputs lanes"]
    used: Int32[Array, ""]  # the most nodes in any lane

    def at_rest(self) -> Float32[Array, "nodes lanes"]:
        return jnp.zeros_like(self.bias)

    def update(
        self, senses: Float32[Array, "inputs lanes"], values: Float32[Array, "nodes lanes"]
    ) -> Float32[Array, "nodes lanes"]:
        """Update each node in turn. `senses` lie in [0, 1]."""
        inputs, slots = 2 * senses - 1, len(values)
        # Each doubling of the slots adds four widths, so that few are compiled.
        step = max(WIDTH_STEP, 2 ** (slots - 1).bit_length() // 4)
        widths = [*range(step, slots, step), slots]

        def only_what_is_used() -> Array:
            sweeps = [partial(self._sweep, self.used, width) for width in widths]
            return lax.switch((self.used - 1) // step, sweeps, inputs, values)

        # A GPU would wait for the host at each branch, and at each turn of an open-ended loop.
        return lax.platform_dependent(
            cpu=only_what_is_used, default=lambda: self._sweep(slots, slots, inputs, values)
        )

    def outputs(self, values: Float32[Array, "nodes lanes"]) -> Float32[Array, "outputs lanes"]:
        return jnp.take_along_axis(values, self.output_ranks, axis=0, mode="promise_in_bounds")

    def _sweep(self, nodes: int | Array, width: int, inputs: Array, values: Array) -> Array:
        """Update the first `nodes` nodes, none of which has a link from past the first `width`."""

        def fire(node: Array, values: Array) -> Array:
            total = -_row(self.bias, node)
            # In a fixed order, so that spare slots, which add 0, never change a result.
            for source in range(len(inputs) + width):
                value = inputs[source] if source < len(inputs) else values[source - len(inputs)]
                total += _row(self.weights, node, source) * value
            offset = _row(self.offset, node)
            return offset + (1 - offset) * jnp.tanh(_row(self.gain, node) * total)

        # A turn stores the value of the turn before. Were it to store its own, XLA would guard
        # against the overlap by first copying out every row that it reads.
        def turn(node: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
            values = _store(*state, jnp.maximum(node - 1, 0))
            return values, fire(node, values)

        values, last = lax.fori_loop(jnp.int32(0), jnp.int32(nodes), turn, (values, values[0]))
        return _store(values, last, nodes - 1)


def _row(array: Array, *place: int | Array) -> Float32[Array, " lanes"]:
    """Sliced at each use, which XLA fuses. A slice with several users it would copy."""
    start = [jnp.int32(index) for index in (*place, 0)]
    size = (1,) * len(place) + array.shape[-1:]
    return lax.dynamic_slice(array, start, size, allow_negative_indices=False).ravel()


def _store(values: Array, value: Array, node: int | Array) -> Array:
    return lax.dynamic_update_index_in_dim(values, value, node, 0, allow_negative_indices=False)


def build_circuit(genomes: Graphs) -> Circuit:
    nodes, links, inputs, slots = genomes.nodes, genomes.links, genomes.inputs, genomes.node_slots
    lane, slot = jnp.arange(len(nodes.rank))[:, None], jnp.arange(slots)
    rank = jnp.where(slot < genomes.node_count[:, None], nodes.rank, slot)

    def by_rank(values: Array) -> Array:
        return jnp.zeros((slots, len(lane)), jnp.float32).at[rank, lane].set(values)

    from_node = inputs + rank[lane, jnp.maximum(links.source - inputs, 0)]
    source = jnp.where(links.source < inputs, links.source, from_node)
    weights = jnp.zeros((slots, inputs + slots, len(lane)), jnp.float32)
    is_output = slot < genomes.outputs
    return Circuit(
        weights=weights.at[rank[lane, links.target], source, lane].add(
            links.weight * links.enabled
        ),
        bias=by_rank(nodes.bias),
        gain=by_rank(jnp.where(is_output, -nodes.slope / 2, 1)),
        offset=by_rank(is_output.astype(jnp.float32) / 2),
        output_ranks=nodes.rank[:, : genomes.outputs].T,
        used=genomes.node_count.max(),
    )
