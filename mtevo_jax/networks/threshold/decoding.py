"""Real vectors as threshold networks, for evolvers that know only numbers."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from mtevo_jax.core.pytree import pytree, static
from mtevo_jax.networks.threshold.genomes import Networks, from_weights


@pytree
class ThresholdDecoder:
    """A gene beyond 1 either way is a link of that sign. A threshold is its gene's tanh."""

    hidden: int = static(default=22)
    inputs: int = static(default=17)
    outputs: int = static(default=4)

    @property
    def size(self) -> int:
        neurons = self.hidden + self.outputs
        return neurons * (self.inputs + neurons + 1)

    def __call__(self, vectors: Float[Array, "*networks size"]) -> Networks:
        genes = vectors.reshape(*vectors.shape[:-1], self.hidden + self.outputs, -1)
        return from_weights(jnp.trunc(genes[..., :-1]), jnp.tanh(genes[..., -1]))
