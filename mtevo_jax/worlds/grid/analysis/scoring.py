"""Draw and score any number of networks in batches, with one compiled program for each task."""

from collections.abc import Iterable

import jax
import numpy as np
from jaxtyping import Array, Key

from mtevo_jax.core.compilation import program
from mtevo_jax.networks.threshold.genomes import Networks
from mtevo_jax.networks.threshold.sampling import RandomNetworks
from mtevo_jax.worlds.grid.problem import GridProblem

BATCH = 128

_score = program(GridProblem.score)


def score_batches(problem: GridProblem, batches: Iterable[Networks]) -> dict[str, np.ndarray]:
    """Quality and the part scores, end to end. Each batch holds `BATCH` networks."""
    scores = jax.device_get([_score(problem, batch) for batch in batches])
    named = [{"quality": batch.fitness, **batch.parts} for batch in scores]
    return {name: np.concatenate([batch[name] for batch in named]) for name in named[0]}


@program
def random_batch(key: Key[Array, ""], sample: RandomNetworks) -> Networks:
    return sample(key, BATCH)
