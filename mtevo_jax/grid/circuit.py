"""Networks laid out for vector units: a network to a lane, and a source to a bit.

With x the sources' bits, a neuron's weighted sum is
`popcount((x ^ negative) & linked) - popcount(negative)`. The second term and the threshold fold
into one integer cut-off, worked out once for a whole rollout.
"""

from typing import Any

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, UInt, UInt32

from mtevo_jax.core.fusion import apart
from mtevo_jax.core.pytree import pytree, static
from mtevo_jax.threshold.genomes import WORD_BITS, Networks, count_bits

# A kernel that reads more arrays than this at once runs several times as slowly.
GROUPS_AT_ONCE = 8


@pytree
class Circuit:
    """The sources are split into groups, each of as many as a lane has bits."""

    linked: list[UInt[Array, "neurons networks"]]
    negative: list[UInt[Array, "neurons networks"]]
    cut_offs: UInt[Array, "neurons networks"]
    inputs: int = static()

    def gather_sources(
        self,
        reading: UInt32[Array, "episodes networks"],
        fired: UInt[Array, "neurons episodes networks"],
    ) -> list[UInt[Array, "episodes networks"]]:
        lane = self.cut_offs.dtype
        width = jnp.iinfo(lane).bits
        senses = reading & jnp.uint32(2**self.inputs - 1)
        groups = [(senses >> first).astype(lane) for first in range(0, self.inputs, width)]
        groups += [jnp.zeros(reading.shape, lane)] * (len(self.linked) - len(groups))
        for neuron in range(len(fired)):
            group, bit = divmod(self.inputs + neuron, width)
            groups[group] |= fired[neuron] << bit
        return groups

    def fire(
        self, sources: list[UInt[Array, "episodes networks"]]
    ) -> UInt[Array, "neurons episodes networks"]:
        """1 where a neuron fires, and 0 elsewhere."""

        def agreement(groups: list[tuple[Array, Array, Array]]) -> Any:
            return sum(
                lax.population_count((group ^ negative[:, None]) & linked[:, None])
                for group, linked, negative in groups
            )

        groups = list(zip(sources, self.linked, self.negative, strict=True))
        earlier = range(GROUPS_AT_ONCE, len(groups), GROUPS_AT_ONCE)
        agreeing = agreement(groups[:GROUPS_AT_ONCE]) + sum(
            apart(agreement, groups[first : first + GROUPS_AT_ONCE]) for first in earlier
        )
        return (agreeing >= self.cut_offs[:, None]).astype(self.cut_offs.dtype)


def build_circuit(networks: Networks, lane: Any) -> Circuit:
    """`lane` is an unsigned integer type that can count the sources."""
    width = jnp.iinfo(lane).bits

    def split(packed: Array) -> list[Array]:
        words = packed.transpose(1, 2, 0)
        places = (divmod(first, WORD_BITS) for first in range(0, networks.sources, width))
        return [(words[word] >> bit).astype(lane) for word, bit in places]

    links = count_bits(networks.linked)
    least_sum = jnp.ceil(networks.thresholds * links.astype(jnp.float32)).astype(jnp.int32)
    cut_offs = jnp.clip(least_sum + count_bits(networks.negative), 0, links + 1)
    return Circuit(
        split(networks.linked), split(networks.negative), cut_offs.T.astype(lane), networks.inputs
    )
