"""A user's evolver in a study: `evolver = "file.py:name"`."""

from typing import Any, ClassVar

from mtevo_jax.inputs.code import Code
from mtevo_jax.inputs.errors import ConformanceError
from mtevo_jax.networks.files import NetworkSettings
from mtevo_jax.study.condition import BuiltEvolver, EvolverContext, EvolverSettings
from mtevo_jax.study.settings import CommonSettings


class CustomEvolver(EvolverSettings):
    """A user's evolver, which breeds the networks themselves or vectors that stand for them."""

    name: ClassVar[str] = "custom"
    population_key: ClassVar[str] = "the evolver's population"
    is_foreign: ClassVar[bool] = True
    takes_objectives: ClassVar[bool] = True

    evolver: Code
    """An Evolver, or a class or function that makes one from its settings."""

    @property
    def title(self) -> str:
        return self.evolver.code

    @property
    def population(self) -> int:
        """A placeholder. The true number is counted when the evolver is traced."""
        return 32

    def check(self, common: CommonSettings, network: NetworkSettings) -> None:
        if common.robots > 1:
            raise ValueError("robots cannot split your own evolver's population; use islands")

    def build(self, context: EvolverContext) -> BuiltEvolver:
        from mtevo_jax.engine.conformance import first_genomes
        from mtevo_jax.engine.islands import on_islands, topology_of
        from mtevo_jax.engine.wrappers import SequentialRuns, as_evolver

        network, ports, islands = context.network, context.ports, context.islands
        has_network, offered = network.file is not None, {"seed": context.seed}
        if has_network or getattr(network, "genes", None):
            offered["length"] = network.length(ports)
        if has_network:
            offered |= {"inputs": ports.inputs, "outputs": ports.outputs}
        evolver = as_evolver(self.evolver.made(**offered))
        decode = self._decoder(first_genomes(evolver), context) if has_network else None
        if islands.islands > 1:
            evolver = on_islands(evolver, islands.islands, topology_of(islands.migration))
        return BuiltEvolver(SequentialRuns(evolver) if has_network else evolver, decode)

    def _decoder(self, genomes: Any, context: EvolverContext) -> Any:
        if (network := context.network).holds(genomes):
            return None
        length, shape = network.length(context.ports), getattr(genomes, "shape", None)
        if shape is None or shape[1:] != (length,):
            found = f"of shape {shape[1:]}" if shape else f"of type {type(genomes).__name__}"
            raise ConformanceError(
                f"{self.evolver.code} makes genomes {found}, but this {network.name} network is a "
                f"vector of {length} numbers. Give the evolver a parameter `length` and leave that "
                "to the study, or set network.kind to the kind that it breeds."
            )
        return network.decoder(context.ports)
