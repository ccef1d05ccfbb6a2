"""Batches of random networks, as a baseline and as the starts of walks."""

from jaxtyping import Array, Key

from mtevo_jax.analysis.scoring import BATCH
from mtevo_jax.core.compilation import program
from mtevo_jax.ga.sampling import RandomNetworks
from mtevo_jax.threshold.genomes import Networks


@program
def random_batch(key: Key[Array, ""], sample: RandomNetworks) -> Networks:
    return sample(key, BATCH)
