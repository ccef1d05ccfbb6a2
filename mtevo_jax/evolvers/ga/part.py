"""The GA as a part of a study: `evolver = "ga"`."""

from typing import Annotated, ClassVar, Literal, Self

from mtevo_jax.core.footprint import Footprint
from mtevo_jax.evolvers.ga.settings import MAX_FOR_NSGA2, GASettings
from mtevo_jax.inputs.code import Code, structure_of
from mtevo_jax.inputs.model import AnyCase
from mtevo_jax.networks.encoding import Encoding
from mtevo_jax.study.parts import Algorithm, Breeder, Brief, Evaluations, Workload
from mtevo_jax.study.settings import CommonSettings


class GA(Algorithm):
    name: ClassVar[str] = "ga"
    title: ClassVar[str] = "a genetic algorithm"
    population_key: ClassVar[str] = "ga.population"
    usual_networks: ClassVar[tuple[str, ...]] = ("threshold", "dense", "arrays")

    evolver: Annotated[Literal["ga"], AnyCase] = "ga"
    ga: GASettings = GASettings()

    @property
    def own_code(self) -> list[Code]:
        return [one for one in (self.ga.select, self.ga.mutate) if isinstance(one, Code)]

    @property
    def is_multi_objective(self) -> bool:
        return self.ga.select == "nsga-ii"

    @property
    def population(self) -> int:
        return self.ga.population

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

    def check(self, common: CommonSettings, network: Encoding) -> None:
        if 2 * common.robots > self.population:
            raise ValueError(
                f"{common.robots} robots need two controllers each; lower robots, or raise "
                "ga.population"
            )

    def build(self, brief: Brief) -> Breeder:
        from mtevo_jax.evolvers.ga.building import build_ga

        return build_ga(self.ga, brief)

    def footprint(self, workload: Workload) -> Footprint:
        """The card's figures are fitted to those of an H100 on the performance page."""
        ga, genomes = self.ga, workload.candidates * workload.update.bytes
        sizes = ga.population, ga.newcomer_share, ga.elite_share, ga.tournament_size
        operators = ga.mutation_per, structure_of(ga.select), structure_of(ga.mutate)
        return Footprint(
            (self.name, sizes, operators),
            seconds=1e-5 + 9e-10 * genomes,
            card_seconds=2.2e-4,
            card_seconds_per_run=1.1e-11 * genomes,
            bytes=8 * genomes,
            compiling_seconds=2,
        )
