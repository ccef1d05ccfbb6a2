"""What an evolver may ask of a kind of network.

Reading a study must not wait for JAX, so an encoding imports what needs it only when it is asked.
"""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import pydantic_core

from mtevo_jax.core.footprint import Footprint
from mtevo_jax.inputs.code import Code
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.inputs.model import Model
from mtevo_jax.inputs.validation import validate
from mtevo_jax.networks.files import NetworkFile
from mtevo_jax.networks.ports import Ports

SECONDS_PER_WEIGHT = 1.5e-10  # of a multiply-add in one lane of a kernel


class Variation(NamedTuple):
    """A genetic algorithm's operators for one kind of genome. The last three take a `rate`."""

    sample: Callable[..., Any]
    crossover: Callable[..., Any]
    mutate_each_gene: Callable[..., Any]
    mutate_one_gene: Callable[..., Any]


class Encoding(Model):
    """The `network` table of a study. Each kind of network has a subclass."""

    name: ClassVar[str]  # as `network.kind` gives it
    file: ClassVar[type[NetworkFile] | None]
    file_kind: ClassVar[str]  # as `kind` gives it in a network's file

    kind: Any

    @property
    def own_code(self) -> list[Code]:
        return []

    @property
    def updates(self) -> int:
        """How often a network is updated in each of the robot's steps."""
        return 1

    def length(self, ports: Ports) -> int:
        """The number of genes in a vector that stands for one network."""
        raise NotImplementedError

    def decoder(self, ports: Ports) -> Callable[[Any], Any] | None:
        """A pytree that turns a population of such vectors into networks."""
        raise NotImplementedError

    def initial_limits(self, ports: Ports) -> Any:
        """How far from 0 each gene of a random vector may lie; None for standard normal genes."""
        return None

    def variation(self, ports: Ports) -> Variation | None:
        """Operators on the networks themselves, or None if they are bred as vectors."""
        return None

    def holds(self, genomes: Any) -> bool:
        """Whether those genomes are networks of this kind already."""
        return False

    def loses_links(self, is_grown: bool) -> bool:
        """Whether its number of links can change, under an evolver that grows it or not."""
        return False

    def footprint(self, ports: Ports, grown_nodes: float) -> Footprint:
        """Of one network, to which the evolver is expected to add that many nodes."""
        genes = self.length(ports)
        return Footprint(repr(self), 5e-9 + SECONDS_PER_WEIGHT * genes, bytes=4 * genes)

    def file_data(self, network: Any) -> dict[str, Any]:
        """The keys of one network's file."""
        raise NotImplementedError

    def file_text(self, data: dict[str, Any]) -> str:
        return pydantic_core.to_json(data).decode() + "\n"

    def read(self, data: dict[str, Any], like: Any) -> Any:
        """A network from its file's keys. `like` is another network of the same run."""
        return self._file_of(data).genome()

    def read_seed(self, data: dict[str, Any], like: Any) -> Any:
        """A network from elsewhere. `like` has the shapes of a population of the evolver's."""
        if (network := self._file_of(data)).updates != self.updates:
            raise InputError(
                f"it has updates_per_step = {network.updates}, but the condition {self.updates}."
            )
        return network.genome()

    def _file_of(self, data: dict[str, Any]) -> NetworkFile:
        assert self.file is not None
        own = {key: value for key, value in data.items() if key in self.file.model_fields}
        return validate(self.file, own, "its file").with_code(next(iter(self.own_code), None))
