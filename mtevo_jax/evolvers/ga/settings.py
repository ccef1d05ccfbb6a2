"""The GA's settings in a study: `evolver = "ga"`."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from mtevo_jax.inputs.code import Code, or_code
from mtevo_jax.inputs.model import AnyCase, Model, Number, Probability, Whole
from mtevo_jax.study.condition import Evaluations, EvolverSettings
from mtevo_jax.study.settings import CommonSettings

MAX_POPULATION = 100_000
MAX_FOR_NSGA2 = 5000  # it compares every pair


class GASettings(Model):
    """A genetic algorithm, in which the best of parents and children survive.

    Threshold networks are bred as Nicolay et al. breed them. Every other kind is bred as a vector
    of real numbers, by uniform crossover and Gaussian mutation.
    """

    population: Annotated[Whole, Field(ge=2, le=MAX_POPULATION)] = 100
    """The number of individuals, over all the `robots`. With NSGA-II it is at most 5,000."""
    crossover_rate: Probability = 0.9
    """The probability that a pair of parents is crossed.

    Threshold networks swap all their genes after one cut. Real vectors swap each gene with
    probability one half.
    """
    mutation_rate: Probability = 0.01
    """The probability that each gene mutates, or each child: see `mutation_per`."""
    mutation_sd: Annotated[Number, Field(ge=0, le=1e6)] = 0.5
    """The standard deviation of a mutating gene's normal step.

    It is for networks that are bred as real vectors, which is every kind but threshold.
    """
    mutation_per: Annotated[Literal["gene", "child"], AnyCase] = "gene"
    """What `mutation_rate` applies to. With `child`, one gene mutates in that share of children."""
    newcomer_share: Annotated[Number, Field(ge=0, lt=1)] = 0.1
    """The share of the population that random genomes replace in each generation.

    It is rounded to the nearest individual.
    """
    select: Annotated[str | Code, or_code("roulette", "tournament", "nsga-ii")] = "roulette"
    """How parents are picked.

    `nsga-ii` also picks the survivors, with the part scores as its objectives. Your own function
    takes `(key, scores, count)`, and gives `count` parents' indices.
    """
    tournament_size: Annotated[Whole, Field(ge=1, le=100)] = 4
    """The number of individuals in each tournament, if `select` is `tournament`."""
    mutate: Annotated[str | Code, or_code("usual")] = "usual"
    """How children mutate. Your own function takes `(key, genomes)`, and gives as many.

    Usually, a threshold network's weight becomes one of its two other values, a threshold is
    redrawn, and a real gene takes a normal step.
    """
    elite_share: Annotated[Number, Field(ge=0, le=1)] = 0.25
    """The share of the parents, the best, that outlive a generation and are scored again.

    It applies only where scores are noisy, as with fresh scenarios or in foraging.
    """

    def newcomers_of(self, size: int) -> int:
        return min(round(self.newcomer_share * size), size - 1)

    def elites_of(self, size: int) -> int:
        return round(self.elite_share * size)

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.select == "nsga-ii" and self.population > MAX_FOR_NSGA2:
            raise ValueError(f"with nsga-ii the population may be {MAX_FOR_NSGA2:,} at most")
        return self


class GA(EvolverSettings):
    name: ClassVar[str] = "ga"
    builder: ClassVar[str] = "mtevo_jax.evolvers.ga.algorithm:build_ga"
    title: ClassVar[str] = "a genetic algorithm"
    population_key: ClassVar[str] = "ga.population"
    default_networks: ClassVar[tuple[str, ...]] = ("threshold", "dense", "arrays")

    evolver: Annotated[Literal["ga"], AnyCase] = "ga"
    ga: GASettings = GASettings()

    @property
    def is_multi_objective(self) -> bool:
        return self.ga.select == "nsga-ii"

    @property
    def takes_objectives(self) -> bool:  # type: ignore[override]
        return self.is_multi_objective

    def with_objectives(self, asked_by: str) -> Self:
        if "select" in self.ga.model_fields_set and not self.is_multi_objective:
            raise ValueError(f"{asked_by} needs ga.select = 'nsga-ii'; leave ga.select out")
        if self.population > MAX_FOR_NSGA2:
            raise ValueError(f"with {asked_by}, ga.population may be {MAX_FOR_NSGA2:,} at most")
        return self.model_copy(update={"ga": self.ga.model_copy(update={"select": "nsga-ii"})})

    def evaluations(self, common: CommonSettings, is_noisy: bool) -> Evaluations:
        def on_an_island(size: int) -> int:
            elites = self.ga.elites_of(size) if is_noisy else 0
            return size + self.ga.newcomers_of(size) + elites

        size, larger = divmod(self.population, common.robots)
        later = larger * on_an_island(size + 1) + (common.robots - larger) * on_an_island(size)
        held = self.population * common.islands
        return Evaluations(held, later * common.islands, held)
