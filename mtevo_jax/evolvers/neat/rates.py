"""NEAT's parameters as traced data. Only the population's size sets a shape."""

import numpy as np
from jaxtyping import ArrayLike

from mtevo_jax.core.pytree import pytree
from mtevo_jax.evolvers.neat.settings import NEATSettings


@pytree
class Rates:
    copy_best: ArrayLike
    protect_best_ever: ArrayLike
    survival_fraction: ArrayLike
    crossover_rate: ArrayLike
    mutation_rate: ArrayLike
    weight_reset_rate: ArrayLike
    max_perturbation: ArrayLike
    add_link_rate: ArrayLike
    add_node_rate: ArrayLike
    remove_link_rate: ArrayLike
    target_species: ArrayLike
    max_stagnation: ArrayLike
    excess_coefficient: ArrayLike
    disjoint_coefficient: ArrayLike
    weight_coefficient: ArrayLike
    compatibility_threshold: ArrayLike
    threshold_step: ArrayLike
    old_age_fraction: ArrayLike
    young_age_fraction: ArrayLike
    old_penalty: ArrayLike
    young_boost: ArrayLike


def rates_of(settings: NEATSettings) -> Rates:
    values = settings.model_dump(exclude={"population"})
    return Rates(
        **{
            name: np.bool_(value) if isinstance(value, bool) else np.float32(value)
            for name, value in values.items()
        }
    )
