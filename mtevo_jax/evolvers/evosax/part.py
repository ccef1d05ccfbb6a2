"""An evosax strategy as a part of a study: `evolver = { evosax = "Sep_CMA_ES" }`."""

from typing import Any, ClassVar

from mtevo_jax.core.footprint import Footprint
from mtevo_jax.evolvers.evosax.settings import StrategySettings
from mtevo_jax.networks.encoding import Encoding
from mtevo_jax.study.parts import Algorithm, Breeder, Brief, Workload
from mtevo_jax.study.settings import CommonSettings


class Strategy(Algorithm):
    name: ClassVar[str] = "evosax"
    population_key: ClassVar[str] = "evolver.population"
    is_foreign: ClassVar[bool] = True
    # Which of its keys set shapes is known only to the strategy.
    is_opaque: ClassVar[bool] = True

    evolver: StrategySettings

    @classmethod
    def prepare(cls, table: dict[str, Any]) -> dict[str, Any]:
        if isinstance(table["evolver"], str):
            raise ValueError("name a strategy, as in evolver = { evosax = 'Sep_CMA_ES' }")
        return table

    @property
    def population(self) -> int:
        return self.evolver.population

    def check(self, common: CommonSettings, network: Encoding) -> None:
        if 2 * common.robots > self.population:
            raise ValueError(
                f"{common.robots} robots need two controllers each; lower robots, or raise "
                "evolver.population"
            )

    def build(self, brief: Brief) -> Breeder:
        from mtevo_jax.evolvers.evosax.building import build_strategy

        return build_strategy(self.evolver, brief)

    def footprint(self, workload: Workload) -> Footprint:
        """That of a strategy with no covariance matrix. A card takes the runs' steps as one."""
        given, genomes = self.evolver.parameters, workload.candidates * workload.update.bytes
        fixed = sorted((k, "float" if isinstance(v, float) else repr(v)) for k, v in given.items())
        seconds = 3e-5 + 3e-9 * genomes
        return Footprint(
            (self.name, self.evolver.evosax, self.population, tuple(fixed)),
            seconds,
            card_seconds=3e-4,
            card_seconds_per_run=seconds / 100,
            bytes=8 * genomes,
            compiling_seconds=3,
        )
