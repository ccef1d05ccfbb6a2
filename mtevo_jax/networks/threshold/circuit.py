"""One threshold network made runnable: a source to a bit, and a weighted sum as a count of bits.

With x the sources' bits, a neuron's weighted sum is
`popcount((x ^ negative) & linked) - popcount(negative)`. The second term and the threshold fold
into one integer cut-off, which is worked out once.
"""

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float32, Int32, UInt, UInt32

from mtevo_jax.core.pytree import pytree, static
from mtevo_jax.kernel.fusing import fuse_on_cpu
from mtevo_jax.networks.threshold.genomes import WORD_BITS, Networks, count_bits


@pytree
class Circuit:
    """The sources are split into groups, each of as many as the arrays' type has bits.

    A network's state is its neurons' bits, in their places among the sources.
    """

    linked: UInt[Array, "*networks groups neurons"]
    negative: UInt[Array, "*networks groups neurons"]
    cut_offs: UInt[Array, "*networks neurons"]
    inputs: int = static()
    skipped: int = static()  # the first inputs, which are never on and have no bits here

    def at_rest(self) -> UInt[Array, " groups"]:
        return jnp.zeros(len(self.linked), self.linked.dtype)

    def update(
        self, senses: UInt32[Array, ""], state: UInt[Array, " groups"]
    ) -> UInt[Array, " groups"]:
        """Update all the neurons at once. Bit i of `senses` is input i."""
        group, width = state.dtype, jnp.iinfo(state.dtype).bits
        firsts = self.skipped + np.arange(len(state), dtype=np.uint32) * width
        sources = state | ((senses & np.uint32(2**self.inputs - 1)) >> firsts).astype(group)
        agreeing = lax.population_count((sources[:, None] ^ self.negative) & self.linked)
        fired = agreeing.sum(axis=0, dtype=group) >= self.cut_offs

        first = self.inputs - self.skipped
        padding = first, len(state) * width - first - len(fired)
        bits = jnp.pad(fired.astype(group), padding).reshape(-1, width)
        return (bits << np.arange(width, dtype=group)).sum(axis=1, dtype=group)

    def fired(self, state: UInt[Array, " groups"]) -> Bool[Array, " neurons"]:
        width = jnp.iinfo(state.dtype).bits
        bits = (state[:, None] >> np.arange(width, dtype=state.dtype) & 1 == 1).ravel()
        return bits[self.inputs - self.skipped :][: len(self.cut_offs)]


@pytree
class WordCircuit:
    """The controller for any world, and the plain twin of `Circuit`. Its memory is who fired.

    An input is on if it is above 0, and so a sense if it is above the middle of its range.
    """

    network: Networks
    cut_offs: Int32[Array, " neurons"]
    outputs: int = static()

    @classmethod
    def of(cls, network: Networks, outputs: int) -> "WordCircuit":
        return cls(network, _least_sums(network) + count_bits(network.negative), outputs)

    def at_rest(self) -> Bool[Array, " neurons"]:
        return jnp.zeros(self.network.neurons, bool)

    def respond(
        self, inputs: Float32[Array, " inputs"], fired: Bool[Array, " neurons"]
    ) -> tuple[Float32[Array, " outputs"], Bool[Array, " neurons"]]:
        network = self.network
        bits = jnp.pad(jnp.concatenate([inputs > 0, fired]), (0, -network.sources % WORD_BITS))
        places = np.arange(WORD_BITS, dtype=np.uint32)
        words = (bits.reshape(-1, WORD_BITS).astype(jnp.uint32) << places).sum(1, dtype=jnp.uint32)
        fired = count_bits((words[:, None] ^ network.negative) & network.linked) >= self.cut_offs
        return fired[-self.outputs :].astype(jnp.float32), fired


def _least_sums(networks: Networks) -> Int32[Array, "*networks neurons"]:
    """The weighted sum at which each neuron fires."""
    links = count_bits(networks.linked).astype(jnp.float32)
    return jnp.ceil(networks.thresholds * links).astype(jnp.int32)


@fuse_on_cpu
def build_circuits(networks: Networks, width: int, silent: int) -> Circuit:
    """A group has `width` bits, which must be enough to count the sources.

    The first `silent` inputs are never on, so whole groups of them are left out.
    """
    group, skipped = np.dtype(f"uint{width}"), silent // width * width

    def split(words: Array) -> Array:
        places = (divmod(first, WORD_BITS) for first in range(skipped, networks.sources, width))
        return jnp.stack([(words[:, word] >> bit).astype(group) for word, bit in places], axis=1)

    links = count_bits(networks.linked)
    left_out = lax.population_count(networks.negative[:, 0] & np.uint32(2**skipped - 1))
    negative = count_bits(networks.negative) - left_out.astype(jnp.int32)
    cut_offs = jnp.clip(_least_sums(networks) + negative, 0, links + 1).astype(group)
    return Circuit(
        split(networks.linked), split(networks.negative), cut_offs, networks.inputs, skipped
    )
