"""A user's evolver as a part of a study: `evolver = "file.py:name"`."""

from typing import Any, ClassVar

from mtevo_jax.core.footprint import Footprint
from mtevo_jax.inputs.code import Code
from mtevo_jax.inputs.errors import ConformanceError
from mtevo_jax.networks.encoding import Encoding
from mtevo_jax.study.parts import Algorithm, Breeder, Brief, Workload
from mtevo_jax.study.settings import CommonSettings


class CustomEvolver(Algorithm):
    """It evolves vectors of the network's `length`, or else the networks themselves."""

    name: ClassVar[str] = "custom"
    population_key: ClassVar[str] = "the evolver's population"
    is_foreign: ClassVar[bool] = True
    is_opaque: ClassVar[bool] = True

    evolver: Code
    """An Evolver, or a class or function that makes one from its settings."""

    @property
    def own_code(self) -> list[Code]:
        return [self.evolver]

    @property
    def population(self) -> int:
        return 32

    @property
    def takes_objectives(self) -> bool:
        return True

    def check(self, common: CommonSettings, network: Encoding) -> None:
        if common.robots > 1:
            raise ValueError("robots cannot split your own evolver's population; use islands")

    def build(self, brief: Brief) -> Breeder:
        from mtevo_jax.engine.archipelago import on_islands
        from mtevo_jax.engine.one_by_one import OneByOne
        from mtevo_jax.engine.user_code import topology

        common, network, ports = brief.common, brief.network, brief.ports
        has_network, offered = network.file is not None, {"seed": brief.seed}
        if has_network or getattr(network, "genes", None):
            offered["length"] = network.length(ports)
        if has_network:
            offered |= {"inputs": ports.inputs, "outputs": ports.outputs}
        evolver = self.evolver.made(**offered)
        decode = self._decoder(evolver, brief) if has_network else None
        if common.islands > 1:
            evolver = on_islands(evolver, common.islands, topology(common.migration))
        return Breeder(OneByOne(evolver) if has_network else evolver, decode)

    def footprint(self, workload: Workload) -> Footprint:
        return Footprint(self.evolver.structure, 1e-4, 1e-4, bytes=2**22, compiling_seconds=2)

    def _decoder(self, evolver: Any, brief: Brief) -> Any:
        from mtevo_jax.engine.conformance import first_genomes

        genomes, network = first_genomes(evolver), brief.network
        if network.holds(genomes):
            return None
        length, shape = network.length(brief.ports), getattr(genomes, "shape", None)
        if shape is None or shape[1:] != (length,):
            found = f"of shape {shape[1:]}" if shape else f"of type {type(genomes).__name__}"
            raise ConformanceError(
                f"{self.evolver.code} makes genomes {found}, but this {network.name} network is a "
                f"vector of {length} numbers. Give the evolver a parameter `length` and leave that "
                "to the study, or set network.kind to the kind that it breeds."
            )
        return network.decoder(brief.ports)
