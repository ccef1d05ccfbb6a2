"""A network's file: the network itself, and the rules of the world that it was evolved in."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import Field, model_validator

from mtevo_jax.inputs.code import Code
from mtevo_jax.inputs.errors import InputError, sentence
from mtevo_jax.inputs.files import read_json
from mtevo_jax.inputs.model import Model, Number, plain_keys
from mtevo_jax.inputs.validation import validate
from mtevo_jax.networks.ports import Port, Ports

MAX_NEURONS = 1000  # in a network, or in one layer of it
# Sums of these must not overflow a float32.
Real = Annotated[Number, Field(ge=-1e15, le=1e15)]
Row = Annotated[list[Real], Field(min_length=1, max_length=MAX_NEURONS, fail_fast=True)]
Matrix = Annotated[list[Row], Field(min_length=1, max_length=MAX_NEURONS, fail_fast=True)]


class NetworkFile(Model):
    """The keys that describe the network. Each kind has a subclass."""

    kind: str

    @property
    def sizes(self) -> tuple[int, int | None]:
        """Its numbers of inputs and outputs. The second is None if the world decides it."""
        raise NotImplementedError

    @property
    def updates(self) -> int:
        """How often it is updated in each of the robot's steps."""
        return 1

    def genome(self) -> Any:
        """The network as problems take it, with no leading axis."""
        raise NotImplementedError

    def with_code(self, code: Code | None) -> Self:
        """The network with the user's code that runs it, if it is of a kind that needs any."""
        if code is not None:
            raise InputError(f"a {self.kind} network needs no code. Leave out --kind.")
        return self


class WorldRules(Model):
    """The keys that say under which rules it was evolved. Each world has a subclass."""

    @property
    def ports(self) -> Ports | None:
        """None if only a user's code knows them."""
        return None


class PortRange(Model):
    """One sense or action, as a network's file states it. None is no bound."""

    name: str
    low: Number | None = 0.0
    high: Number | None = 1.0
    is_switch: bool = False

    @property
    def port(self) -> Port:
        low = -math.inf if self.low is None else self.low
        return Port(self.name, low, math.inf if self.high is None else self.high, self.is_switch)


class StatedPorts(Model):
    """The keys that say what the network's inputs and outputs stand for."""

    senses: Annotated[list[PortRange], Field(min_length=1, max_length=MAX_NEURONS)]
    actions: Annotated[list[PortRange], Field(min_length=1, max_length=MAX_NEURONS)]
    rounding: Literal["whole", "highest"] | None = None

    @model_validator(mode="after")
    def _have_spans(self) -> Self:
        for one in (*self.senses, *self.actions):
            span = one.port.high - one.port.low
            if span < 0 or (one in self.senses and not 0 < span < math.inf):
                raise ValueError(f"the low of {one.name!r} should be a number below its high")
        return self


@lru_cache(maxsize=64)
def ports_data(ports: Ports) -> dict[str, Any]:
    """The keys of `StatedPorts`."""

    def entry(port: Port) -> dict[str, Any]:
        if port == Port(port.name, is_switch=True):
            return {"name": port.name, "is_switch": True}
        return {k: None if v in (math.inf, -math.inf) else v for k, v in port._asdict().items()}

    data = {"senses": [*map(entry, ports.senses)], "actions": [*map(entry, ports.actions)]}
    return data | ({"rounding": ports.rounding} if ports.rounding else {})


R = TypeVar("R", bound=WorldRules)


@dataclass(frozen=True)
class SavedNetwork:
    """A file that has been read, but not yet checked against a world."""

    source: str
    table: dict[str, Any]

    @classmethod
    def load(cls, path: Path) -> Self:
        data = read_json(path)
        if not isinstance(data, dict):
            raise InputError(f"{path}: the file should be a table of keys and values.")
        try:
            return cls(str(path), plain_keys(data))
        except ValueError as error:
            raise InputError(f"{path}: {sentence(error)}") from None

    def word(self, key: str) -> str | None:
        """The value of a key such as `kind`, in lower case."""
        return str(self.table[key]).strip().lower() if key in self.table else None

    @cached_property
    def ports(self) -> Ports | None:
        """Those that it states. A file of format 3 or earlier may state none."""
        if not (given := {k: v for k, v in self.table.items() if k in StatedPorts.model_fields}):
            return None
        stated = validate(StatedPorts, given, self.source)
        senses, actions = (tuple(p.port for p in some) for some in (stated.senses, stated.actions))
        return Ports(senses, actions, stated.rounding)

    @property
    def own_keys(self) -> dict[str, Any]:
        """Its table without the keys that any file may have."""
        general = {"world", *StatedPorts.model_fields}
        return {key: value for key, value in self.table.items() if key not in general}

    def check_fits(self, world: Ports | None) -> None:
        """Refuse a world in which its inputs or outputs would mean something else."""
        own = self.ports
        if not own or not world or own == Ports.numbered(own.inputs, own.outputs):
            return
        there, here = _described(own), _described(world)
        if role := next((role for role in there | here if there.get(role) != here.get(role)), None):
            raise InputError(
                f"{self.source} does not fit this world: its {role} is {there.get(role)}, and the "
                f"world's is {here.get(role)}. To use it all the same, edit its senses and actions."
            )

    def read(
        self, model: type[NetworkFile], rules_model: type[R], robot: str
    ) -> tuple[NetworkFile, R]:
        """The network and its world's rules, which must fit each other. `robot` is for messages."""
        of_the_world = {k: v for k, v in self.table.items() if k in rules_model.model_fields}
        rules = validate(rules_model, of_the_world, self.source)
        own = {k: v for k, v in self.own_keys.items() if k not in of_the_world}
        if (ports := rules.ports or self.ports) is None:
            raise InputError(f"{self.source}: senses and actions are missing. Add them.")
        wanted = {"inputs": ports.inputs, "outputs": ports.outputs}

        def check(sizes: dict[str, Any]) -> None:
            for key, count in wanted.items():
                if sizes.get(key) is not None and str(sizes[key]).removesuffix(".0") != str(count):
                    raise InputError(
                        f"{self.source}: {key} is {sizes[key]!r}, but {robot} has {count}."
                    )

        check(own)  # first, since every other key of a graph depends on these two
        network = validate(model, own, self.source, {"ports": ports})
        check(dict(zip(wanted, network.sizes, strict=True)))
        self.check_fits(ports)
        return network, rules


def _described(ports: Ports) -> dict[str, str | None]:
    roles = {"sense": ports.senses, "action": ports.actions}
    return {
        f"{role} {number}": f"{port.name!r} ({port.span})"
        for role, some in roles.items()
        for number, port in enumerate(some)
    } | {"rounding": ports.rounding}


def check_shape(name: str, rows: list[list[float]], columns: int, reason: str) -> None:
    """Refuse a matrix whose rows do not all have that many entries."""
    for number, row in enumerate(rows):
        if len(row) != columns:
            raise ValueError(
                f"{name}[{number}] has {len(row)} entries; it needs {columns}, {reason}"
            )
