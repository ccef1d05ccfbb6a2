"""NEAT's settings in a study: `evolver = "neat"`."""

from collections.abc import Mapping
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from mtevo_jax.inputs.model import AnyCase, Model, Number, Probability, Whole
from mtevo_jax.networks.files import NetworkSettings
from mtevo_jax.study.condition import EvolverSettings
from mtevo_jax.study.settings import CommonSettings

MAX_POPULATION = 2000

Size = Annotated[Number, Field(ge=0, le=1e9)]


class NEATSettings(Model):
    """NEAT, which grows graph networks and sorts them into species.

    The defaults are the middle levels of the screening of Heinerman et al., its setting 9. The
    distance between two genomes is `(c1 E + c2 D) / N + c3 W`, as docs/foraging.md explains.
    """

    copy_best: bool = True
    """Whether a species' first child is its best member, unchanged."""
    protect_best_ever: bool = True
    """Whether the species of the best genome ever is safe from dying of stagnation."""
    population: Annotated[Whole, Field(ge=1, le=MAX_POPULATION)] = 60
    """The number of genomes, over all the `robots`."""
    survival_fraction: Annotated[Number, Field(gt=0, le=1)] = 0.45
    """The share of a species, rounded up, that may be parents."""
    crossover_rate: Probability = 0.2
    """The probability that each child is a cross of two parents."""
    mutation_rate: Probability = 0.25
    """The probability that each weight, bias and slope mutates."""
    weight_reset_rate: Probability = 0.25
    """The share of mutating weights that are redrawn from [-1, 1], instead of taking a step."""
    max_perturbation: Annotated[Number, Field(ge=0, le=1e6)] = 0.5
    """A mutation adds a uniform step of at most this size."""
    add_link_rate: Probability = 0.055
    """The probability that each child gains a link."""
    add_node_rate: Probability = 0.03
    """The probability that each child gains a node, which splits a link."""
    remove_link_rate: Probability = 0.0
    """The probability that each child has a link disabled. Heinerman et al. have no such step."""

    target_species: Annotated[Whole, Field(ge=1, le=MAX_POPULATION)] = 6
    """The number of species to aim for on each robot."""
    max_stagnation: Annotated[Whole, Field(ge=1, le=10**7)] = 18
    """The number of generations that a species may go without improving before it dies."""
    excess_coefficient: Size = 1.0
    """c1, the weight of excess genes in the distance between two genomes."""
    disjoint_coefficient: Size = 1.0
    """c2, the weight of disjoint genes in that distance."""
    weight_coefficient: Size = 0.4
    """c3, the weight in that distance of the differences between matching links' weights."""
    compatibility_threshold: Size = 0.5
    """The distance within which a genome joins a species, at the start of a run."""
    threshold_step: Size = 0.105
    """How far that threshold moves in each generation, towards `target_species` species.

    It never steps down to 0.
    """
    old_age_fraction: Size = 0.75
    """A species is old when its age is above this share of `max_stagnation`."""
    young_age_fraction: Size = 0.25
    """A species is young when its age is below this share of `max_stagnation`."""
    old_penalty: Size = 0.7
    """The factor on an old species' score, by which children are shared out."""
    young_boost: Size = 1.25
    """The factor on a young species' score."""


class NEATEvolver(EvolverSettings):
    name: ClassVar[str] = "neat"
    builder: ClassVar[str] = "mtevo_jax.evolvers.neat.algorithm:build_neat"
    title: ClassVar[str] = "NEAT"
    population_key: ClassVar[str] = "neat.population"
    default_networks: ClassVar[tuple[str, ...]] = ("graph",)
    only_networks: ClassVar[tuple[str, ...]] = ("graph",)
    takes_objectives: ClassVar[bool] = True
    history_columns: ClassVar[Mapping[str, str]] = {
        "species": "Species on an island",
        "hidden_nodes": "Hidden nodes",
        "links": "Enabled links",
    }

    evolver: Annotated[Literal["neat"], AnyCase] = "neat"
    neat: NEATSettings = NEATSettings()

    def growth(self, network: NetworkSettings) -> float:
        return self.neat.add_node_rate

    def check(self, common: CommonSettings, network: NetworkSettings) -> None:
        if common.robots > self.population:
            cause = f"it has {common.robots} robots but only {self.population} controllers to share"
            raise ValueError(f"{cause}; lower robots, or raise neat.population")
        if (count := self.population * common.islands) > MAX_POPULATION:
            cause = f"its islands have {count:,} genomes, past NEAT's limit of {MAX_POPULATION:,}"
            raise ValueError(f"{cause}; lower islands or neat.population")
        if getattr(network, "hidden", 0):
            raise ValueError("NEAT starts with no hidden nodes; set network.hidden = 0")
