"""NEAT as a part of a study: `evolver = "neat"`."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal

from mtevo_jax.core.footprint import Footprint
from mtevo_jax.evolvers.neat.settings import MAX_POPULATION, NEATSettings
from mtevo_jax.inputs.model import AnyCase
from mtevo_jax.networks.encoding import Encoding
from mtevo_jax.networks.ports import Ports
from mtevo_jax.study.parts import Algorithm, Breeder, Brief, Workload
from mtevo_jax.study.settings import CommonSettings


class NEATAlgorithm(Algorithm):
    name: ClassVar[str] = "neat"
    title: ClassVar[str] = "NEAT"
    population_key: ClassVar[str] = "neat.population"
    usual_networks: ClassVar[tuple[str, ...]] = ("graph",)
    only_networks: ClassVar[tuple[str, ...]] = ("graph",)
    history_columns: ClassVar[Mapping[str, str]] = {
        "species": "Species on an island",
        "hidden_nodes": "Hidden nodes",
        "links": "Enabled links",
    }

    evolver: Annotated[Literal["neat"], AnyCase] = "neat"
    neat: NEATSettings = NEATSettings()

    @property
    def population(self) -> int:
        return self.neat.population

    @property
    def takes_objectives(self) -> bool:
        return True

    def grown_nodes(self, generations: int, network: Encoding) -> float:
        return self.neat.add_node_rate * generations

    def check(self, common: CommonSettings, network: Encoding) -> None:
        if common.robots > self.population:
            raise ValueError(
                f"{common.name} has {common.robots} robots but only {self.population} controllers "
                "to share; lower robots, or raise neat.population"
            )
        if (count := self.population * common.islands) > MAX_POPULATION:
            raise ValueError(
                f"its islands have {count:,} genomes in all, past NEAT's limit of "
                f"{MAX_POPULATION:,}; lower islands or neat.population"
            )
        if getattr(network, "hidden", 0):
            raise ValueError(
                "NEAT starts with no hidden nodes, and grows its own; set network.hidden = 0"
            )

    def build(self, brief: Brief) -> Breeder:
        return Breeder(self.evolver_for(brief.common, brief.ports, brief.by_fronts), None)

    def evolver_for(
        self, common: CommonSettings, ports: Ports, by_fronts: bool = False, **spare: int
    ) -> Any:
        """Its islands share one register of innovations, so that migrants can breed."""
        from mtevo_jax.core.islands import Islands
        from mtevo_jax.engine.migration import Migrating
        from mtevo_jax.engine.user_code import topology
        from mtevo_jax.evolvers.neat.algorithm import NEAT
        from mtevo_jax.evolvers.neat.rates import rates_of

        islands = Islands(self.population * common.islands, common.island_count)
        neat = NEAT(
            rates_of(self.neat),
            islands,
            ports.inputs,
            ports.outputs,
            removes_links=self.neat.remove_link_rate > 0,
            by_fronts=by_fronts or common.links.objective,
            **spare,
        )
        return Migrating(neat, islands, topology(common.migration))

    def footprint(self, workload: Workload) -> Footprint:
        """The card's figure is an estimate."""
        count = workload.candidates
        return Footprint(
            (self.name, self.population, self.neat.remove_link_rate > 0),
            seconds=2e-9 * count * workload.update.bytes,
            card_seconds=min(3e-4 * count, 0.04),
            bytes=count * (8 * workload.update.bytes + 16 * count),
            compiling_seconds=14,
        )
