"""The GA's settings, as a study gives them."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from mtevo_jax.inputs.code import Code, or_code
from mtevo_jax.inputs.model import AnyCase, Model, Number, Probability, Whole

MAX_POPULATION = 100_000
MAX_FOR_NSGA2 = 5000  # it compares every pair


class GASettings(Model):
    population: Annotated[Whole, Field(ge=2, le=MAX_POPULATION)] = 100
    crossover_rate: Probability = 0.9
    mutation_rate: Probability = 0.01
    mutation_sd: Annotated[Number, Field(ge=0, le=1e6)] = 0.5
    mutation_per: Annotated[Literal["gene", "child"], AnyCase] = "gene"
    newcomer_share: Annotated[Number, Field(ge=0, lt=1)] = 0.1
    select: Annotated[str | Code, or_code("roulette", "tournament", "nsga-ii")] = "roulette"
    tournament_size: Annotated[Whole, Field(ge=1, le=100)] = 4
    mutate: Annotated[str | Code, or_code("usual")] = "usual"
    elite_share: Annotated[Number, Field(ge=0, le=1)] = 0.25

    def newcomers_of(self, size: int) -> int:
        return min(round(self.newcomer_share * size), size - 1)

    def elites_of(self, size: int) -> int:
        return round(self.elite_share * size)

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.select == "nsga-ii" and self.population > MAX_FOR_NSGA2:
            raise ValueError(f"with nsga-ii the population may be {MAX_FOR_NSGA2:,} at most")
        return self
