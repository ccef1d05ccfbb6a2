"""What every kind of network has in a study and in a file, beside its world's rules."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from pkgutil import resolve_name
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self, TypeVar

import pydantic_core
from pydantic import Field, model_validator

from mtevo_jax.inputs.code import Code
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.inputs.files import read_json
from mtevo_jax.inputs.model import Model, Number, explained, plain_keys, validate
from mtevo_jax.networks.ports import Port, Ports, Wiring

MAX_NEURONS = 1000  # in a network, or in one layer of it
MAX_TEAM = 1000  # robots
TEAMMATES = "teammates"  # in a team's file, the networks of robots 1, 2 and so on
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

    def wiring(self, ports: Ports) -> Wiring:
        """What is drawn of it."""
        raise NotImplementedError

    def with_code(self, code: Code | None) -> Self:
        """The network with the user's code that runs it, if it is of a kind that needs any."""
        if code is not None:
            raise InputError(f"a {self.kind} network needs no code. Leave out --kind.")
        return self


class TeamFile(NetworkFile):
    """The networks of a team in which each robot has its own."""

    members: list[Any]

    @property
    def sizes(self) -> tuple[int, int | None]:
        return self.members[0].sizes

    @property
    def updates(self) -> int:
        return self.members[0].updates

    def genome(self) -> Any:
        team = resolve_name("mtevo_jax.networks.team:TeamNetworks")  # which needs JAX
        return team.of([member.genome() for member in self.members])

    def with_code(self, code: Code | None) -> Self:
        return self.with_settings({"members": [member.with_code(code) for member in self.members]})


def read_file(
    model: type[NetworkFile], table: dict[str, Any], source: str, context: Any = None
) -> NetworkFile:
    """Read a network's own keys, and those of any teammates."""
    first = validate(model, {k: v for k, v in table.items() if k != TEAMMATES}, source, context)
    if (others := table.get(TEAMMATES)) is None:
        return first
    if not isinstance(others, list) or len(others) >= MAX_TEAM:
        raise InputError(f"{source}: {TEAMMATES} should be a list of under {MAX_TEAM:,} networks.")
    read = [validate(model, t, f"{source}: robot {n}", context) for n, t in enumerate(others, 1)]
    return TeamFile(kind=first.kind, members=[first, *read])


class WorldRules(Model):
    """The keys that say which world it was evolved in. Each world has a subclass.

    `mtevo evaluate` and `mtevo replay` call the functions of those names in its `viewer` module,
    with the network and these rules. `evaluate` gives scores by name, and any lists that only JSON
    shows. An option of the command replaces the field of its name, or else is passed as a keyword.
    """

    viewer: ClassVar[str]
    options: ClassVar[tuple[str, ...]] = ()

    @property
    def robot_name(self) -> str:
        """What error messages call the robot."""
        return "its robot"

    @classmethod
    def complete(cls, saved: "SavedNetwork", options: dict[str, Any]) -> "SavedNetwork":
        """Add what only the command's options can supply to a file, such as a user's code."""
        return saved

    @property
    def ports(self) -> Ports | None:
        """The robot's senses and actions, or None if only a user's code knows them."""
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
        for stated in (*self.senses, *self.actions):
            span = stated.port.high - stated.port.low
            if span < 0 or (stated in self.senses and not 0 < span < math.inf):
                raise ValueError(f"the low of {stated.name!r} should be a number below its high")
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
        with explained(str(path)):
            return cls(str(path), plain_keys(data))

    def word(self, key: str) -> str | None:
        """The value of a key such as `kind`, in lower case."""
        return str(self.table[key]).strip().lower() if key in self.table else None

    @property
    def kind(self) -> str:
        """The oldest files name none."""
        return self.word("kind") or "threshold"

    @cached_property
    def ports(self) -> Ports | None:
        """The senses and actions that it states. A file of format 3 or earlier may have none."""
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
            cause = f"its {role} is {there.get(role)}, and the world's is {here.get(role)}"
            remedy = "To use it all the same, edit its senses and actions."
            raise InputError(f"{self.source} does not fit this world: {cause}. {remedy}")

    def read(self, model: type[NetworkFile], rules_model: type[R]) -> tuple[NetworkFile, R]:
        """Read the network and its world's rules, and check that they fit each other."""
        of_the_world = {k: v for k, v in self.table.items() if k in rules_model.model_fields}
        rules = validate(rules_model, of_the_world, self.source)
        own = {k: v for k, v in self.own_keys.items() if k not in of_the_world}
        if (ports := rules.ports or self.ports) is None:
            raise InputError(f"{self.source}: senses and actions are missing. Add them.")
        wanted = {"inputs": ports.inputs, "outputs": ports.outputs}

        def check(sizes: dict[str, Any]) -> None:
            for key, count in wanted.items():
                if sizes.get(key) is not None and str(sizes[key]).removesuffix(".0") != str(count):
                    robot = f"{rules.robot_name} has {count}"
                    raise InputError(f"{self.source}: {key} is {sizes[key]!r}, but {robot}.")

        check(own)  # first, since every other key of a graph depends on these two
        network = read_file(model, own, self.source, {"ports": ports})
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


def check_columns(name: str, rows: list[list[float]], biases: list[float]) -> None:
    """Refuse a matrix that does not have a column for each bias."""
    for number, row in enumerate(rows):
        if len(row) != len(biases):
            wanted = f"it needs {len(biases)}, one for each bias"
            raise ValueError(f"{name}[{number}] has {len(row)} entries; {wanted}")


class Variation(NamedTuple):
    """A genetic algorithm's operators for one kind of genome. The last three take a `rate`."""

    sample: Callable[..., Any]
    crossover: Callable[..., Any]
    mutate_each_gene: Callable[..., Any]
    mutate_one_gene: Callable[..., Any]


class NetworkSettings(Model):
    """The `network` table of a study. Each kind of network has a subclass."""

    name: ClassVar[str]  # as `network.kind` gives it
    file: ClassVar[type[NetworkFile] | None]
    file_kind: ClassVar[str]  # as `kind` gives it in a network's file
    loses_links: ClassVar[bool] = False  # whether their number can change, even if it is not grown
    genome_class: ClassVar[str | None] = None  # as `module:name`, if they can be bred undecoded

    kind: Any

    @property
    def code(self) -> Code | None:
        """The user's class, for a kind of their own."""
        return self.kind if isinstance(self.kind, Code) else None

    @property
    def updates(self) -> int:
        """How often a network is updated in each of the robot's steps."""
        return 1

    def length(self, ports: Ports) -> int:
        """The number of genes in a vector that stands for one network."""
        return self.decoder(ports).size

    def decoder(self, ports: Ports) -> Any:
        """A pytree that turns a population of such vectors into networks, and has their `size`."""
        raise NotImplementedError

    def initial_limits(self, ports: Ports) -> Any:
        """How far from 0 each gene of a random vector may lie; None for standard normal genes."""
        return None

    def variation(self, ports: Ports) -> Variation | None:
        """Operators on the networks themselves, or None if they are bred as vectors."""
        return None

    def holds(self, genomes: Any) -> bool:
        """Whether those genomes are networks of this kind, and so need no decoding."""
        return bool(self.genome_class and isinstance(genomes, resolve_name(self.genome_class)))

    def file_data(self, network: Any) -> dict[str, Any]:
        """The keys of one network's file."""
        return network.file_data()

    def file_text(self, data: dict[str, Any]) -> str:
        return pydantic_core.to_json(data).decode() + "\n"

    def read(self, data: dict[str, Any], like: Any) -> Any:
        """Read a run's own champion. `like` is another network of the same run."""
        return self._file_of(data).genome()

    def read_solution(self, data: dict[str, Any], like: Any) -> Any:
        """Read a network to start from. `like` has the shapes of the evolver's genomes."""
        if (network := self._file_of(data)).updates != self.updates:
            cause = f"it has updates_per_step = {network.updates}"
            raise InputError(f"{cause}, but the condition has {self.updates}.")
        return network.genome()

    def _file_of(self, data: dict[str, Any]) -> NetworkFile:
        assert self.file is not None
        own = {k: value for k, value in data.items() if k in (*self.file.model_fields, TEAMMATES)}
        return read_file(self.file, own, "its file").with_code(self.code)
