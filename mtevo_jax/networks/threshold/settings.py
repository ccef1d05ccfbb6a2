"""A threshold network's settings and its file."""

from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import AfterValidator, Field, ValidationInfo, model_validator

from mtevo_jax.inputs.model import AnyCase, Number, Probability, Whole
from mtevo_jax.networks.files import NetworkFile, NetworkSettings, Variation
from mtevo_jax.networks.ports import Ports, Wiring, recurrent_wiring

MAX_HIDDEN = 500
UpdatesPerStep = Annotated[Whole, Field(ge=1, le=100)]


def _ternary(weight: int) -> int:
    if weight not in (-1, 0, 1):
        raise ValueError(f"a weight should be -1, 0 or 1, not {weight}")
    return weight


Weight = Annotated[Whole, AfterValidator(_ternary)]
PerNeuron = Field(min_length=1, max_length=2 * MAX_HIDDEN, fail_fast=True)


class ThresholdFile(NetworkFile):
    """A row for each hidden neuron, then each output; a column for each sense, then each neuron."""

    kind: Annotated[Literal["threshold"], AnyCase]
    weights: Annotated[list[Annotated[list[Weight], Field(fail_fast=True)]], PerNeuron]
    thresholds: Annotated[list[Annotated[Number, Field(ge=-1, le=1)]], PerNeuron]
    updates_per_step: UpdatesPerStep = 1

    @property
    def sizes(self) -> tuple[int, None]:
        return len(self.weights[0]) - len(self.weights), None

    @property
    def updates(self) -> int:
        return self.updates_per_step

    def wiring(self, ports: Ports) -> Wiring:
        return recurrent_wiring(ports, np.array(self.weights).T)

    def genome(self) -> Any:
        from mtevo_jax.networks.threshold.network import pack

        return pack(np.array(self.weights), np.array(self.thresholds))

    @model_validator(mode="after")
    def _is_a_network(self, info: ValidationInfo) -> Self:
        ports, neurons = self._ports_for(info), len(self.weights)
        if not ports.outputs <= neurons <= ports.outputs + MAX_HIDDEN:
            wanted = f"at least {ports.outputs} for the outputs, and at most {MAX_HIDDEN} more"
            raise ValueError(f"weights has {neurons} rows, but should have {wanted}")
        if (count := len(self.thresholds)) != neurons:
            cause = f"weights has {neurons} rows but thresholds has {count} entries"
            raise ValueError(f"{cause}; give each neuron one of each")
        for neuron, row in enumerate(self.weights):
            if len(row) != (sources := ports.inputs + neurons):
                wanted = f"{sources}, for {ports.inputs} senses and {neurons} neurons"
                raise ValueError(f"weights[{neuron}] has {len(row)} entries; it needs {wanted}")
            if row[itself := ports.inputs + neuron]:
                raise ValueError(f"weights[{neuron}][{itself}] is a self-loop; set it to 0")
        return self

    def _ports_for(self, info: ValidationInfo) -> Ports:
        """The world's ports, or else numbered ones that suit the matrix."""
        fitting = Ports.numbered(self.sizes[0], max(len(self.weights) - MAX_HIDDEN, 1))
        return (info.context or {}).get("ports") or fitting


class Threshold(NetworkSettings):
    """Binary neurons with weights of -1, 0 and 1, as in Nicolay et al."""

    name: ClassVar[str] = "threshold"
    file_kind: ClassVar[str] = "threshold"
    loses_links: ClassVar[bool] = True
    genome_class: ClassVar[str] = "mtevo_jax.networks.threshold.network:ThresholdNetworks"
    file: ClassVar[type[NetworkFile]] = ThresholdFile

    hidden: Annotated[Whole, Field(ge=0, le=MAX_HIDDEN)] = 22
    """Neurons besides the outputs."""
    link_density: Probability = 0.1
    """The share of links that are there in one of the GA's random networks."""
    updates_per_step: UpdatesPerStep = 1
    """Updates of all the neurons in each of the robot's steps."""

    @property
    def updates(self) -> int:
        return self.updates_per_step

    def decoder(self, ports: Ports) -> Any:
        from mtevo_jax.networks.threshold.network import ThresholdDecoder

        return ThresholdDecoder(self.hidden, ports.inputs, ports.outputs)

    def variation(self, ports: Ports) -> Variation:
        from mtevo_jax.networks.threshold import network

        neurons = self.hidden + ports.outputs
        sample = network.RandomNetworks(ports.inputs, neurons, self.link_density)
        mutations = network.mutate_each_gene, network.mutate_one_gene
        return Variation(sample, network.one_point_crossover, *mutations)

    def file_data(self, network: Any) -> dict[str, Any]:
        updates = {"updates_per_step": self.updates} if self.updates > 1 else {}
        return network.file_data() | updates
