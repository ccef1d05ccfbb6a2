"""NEAT's 21 parameters, as a study gives them. The defaults are the screening's middle levels."""

from typing import Annotated

from pydantic import Field

from mtevo_jax.inputs.model import Model, Number, Probability, Whole

MAX_POPULATION = 2000

Size = Annotated[Number, Field(ge=0, le=1e9)]


class NEATSettings(Model):
    copy_best: bool = True
    protect_best_ever: bool = True
    population: Annotated[Whole, Field(ge=1, le=MAX_POPULATION)] = 60
    survival_fraction: Annotated[Number, Field(gt=0, le=1)] = 0.45
    crossover_rate: Probability = 0.2
    mutation_rate: Probability = 0.25
    weight_reset_rate: Probability = 0.25
    max_perturbation: Annotated[Number, Field(ge=0, le=1e6)] = 0.5
    add_link_rate: Probability = 0.055
    add_node_rate: Probability = 0.03
    target_species: Annotated[Whole, Field(ge=1, le=MAX_POPULATION)] = 6
    max_stagnation: Annotated[Whole, Field(ge=1, le=10**7)] = 18
    excess_coefficient: Size = 1.0
    disjoint_coefficient: Size = 1.0
    weight_coefficient: Size = 0.4
    compatibility_threshold: Size = 0.5
    threshold_step: Size = 0.105
    old_age_fraction: Size = 0.75
    young_age_fraction: Size = 0.25
    old_penalty: Size = 0.7
    young_boost: Size = 1.25
