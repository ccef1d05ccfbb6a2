"""A team in which each robot has its own network, all of one kind and shape."""

from typing import Any, ClassVar

import jax
import numpy as np
from jaxtyping import Array, Float, Float32

from mtevo_jax.core.pytree import pytree, static, take
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.networks.control import Controller, Networks
from mtevo_jax.networks.files import TEAMMATES, NetworkSettings, TeamFile
from mtevo_jax.networks.ports import Ports


@pytree
class TeamNetworks(Networks):
    """`members` has an axis of robots, after any axis of the population."""

    members: Any
    size: int = static()

    @classmethod
    def of(cls, networks: list[Any]) -> "TeamNetworks":
        if len({(network.description, jax.tree.structure(network)) for network in networks}) > 1:
            raise InputError("the networks of a team should all have one shape.")
        return cls(jax.tree.map(lambda *leaves: np.stack(leaves), *networks), len(networks))

    @property
    def each(self) -> list[Any]:
        """One team's networks."""
        return [take(self.members, robot) for robot in range(self.size)]

    @property
    def inputs(self) -> int:  # type: ignore[override]
        return self.members.inputs

    @property
    def description(self) -> str:
        return f"a team of {self.size} networks"

    @property
    def is_single(self) -> bool:
        return take(self.members, 0).is_single

    def output_count(self, wanted: int) -> int:
        return self.members.output_count(wanted)

    def controller(self, outputs: int) -> Controller:
        raise InputError("these are the networks of a team, but the world has one robot.")

    def file_data(self, write: Any = lambda network: network.file_data()) -> dict[str, Any]:
        first, *others = map(write, self.each)
        return first | {TEAMMATES: others}


@pytree
class TeamDecoder:
    """Cuts each vector into a piece for each robot, and decodes those."""

    decode: Any
    robots: int = static()

    @property
    def size(self) -> int:
        return self.robots * self.decode.size

    def __call__(self, vectors: Float[Array | np.ndarray, "*teams size"]) -> TeamNetworks:
        networks, axes = self.decode(vectors.reshape(-1, self.decode.size)), vectors.shape[:-1]
        members = jax.tree.map(lambda a: a.reshape(*axes, self.robots, *a.shape[1:]), networks)
        return TeamNetworks(members, self.robots)

    def encode(self, team: Any) -> Float32[np.ndarray, " size"]:
        """Turn one team into its vector. A shared network is copied for each robot."""
        networks = team.each if isinstance(team, TeamNetworks) else [team] * self.robots
        return np.concatenate([self.decode.encode(network) for network in networks])


class TeamOf(NetworkSettings):
    """What an evolver breeds if each robot has its own network: all their vectors, end to end."""

    name: ClassVar[str] = "team"
    file: ClassVar[type[TeamFile]] = TeamFile

    kind: NetworkSettings
    robots: int

    def decoder(self, ports: Ports) -> TeamDecoder:
        return TeamDecoder(self.kind.decoder(ports), self.robots)

    def initial_limits(self, ports: Ports) -> Any:
        limits = self.kind.initial_limits(ports)
        return None if limits is None else np.tile(limits, self.robots)

    def file_data(self, network: Any) -> dict[str, Any]:
        return network.file_data(self.kind.file_data)
