"""Random threshold networks, for the first population and for newcomers."""

import jax.numpy as jnp
from jaxtyping import Array, Key, ScalarLike

from mtevo_jax.core import draws
from mtevo_jax.core.pytree import pytree, static
from mtevo_jax.kernel.fusing import fuse_on_cpu
from mtevo_jax.networks.sites import fold_over_sites
from mtevo_jax.networks.threshold.genes import locate, mark_weights
from mtevo_jax.networks.threshold.genomes import Networks, word_count


@pytree
class RandomNetworks:
    """Each link is there with probability `link_density`; signs and thresholds are uniform."""

    inputs: int = static()
    neurons: int = static()
    link_density: ScalarLike = 0.1

    @fuse_on_cpu
    def __call__(self, key: Key[Array, ""], count: int) -> Networks:
        link_key, threshold_key = draws.split(key, 2)
        sources = self.inputs + self.neurons

        def link(marks: Array, genes: Array, random_words: Array) -> Array:
            locus = locate(genes, self.inputs, self.neurons)
            return mark_weights(marks, locus, random_words, sources)

        unlinked = jnp.zeros((2, count, word_count(sources), self.neurons), jnp.uint32)
        genes = count * self.neurons * sources
        positive, negative = fold_over_sites(
            link_key, self.link_density, genes, link, unlinked, usual_rate=0.1
        )
        thresholds = draws.signed_unit(draws.words(threshold_key, count, self.neurons))
        return Networks(positive | negative, negative, thresholds, self.inputs)
