"""A network's file: the network itself, and the rules of the world that it was evolved in."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

from pydantic import Field

from mtevo_jax.inputs.code import Code
from mtevo_jax.inputs.errors import InputError, sentence
from mtevo_jax.inputs.files import read_json
from mtevo_jax.inputs.model import Model, Number, plain_keys
from mtevo_jax.inputs.validation import validate
from mtevo_jax.networks.ports import Ports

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
    def ports(self) -> Ports:
        raise NotImplementedError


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

    def read(
        self, model: type[NetworkFile], rules_model: type[R], robot: str
    ) -> tuple[NetworkFile, R]:
        """The network and its world's rules, which must fit each other. `robot` is for messages."""
        of_the_world = {k: v for k, v in self.table.items() if k in rules_model.model_fields}
        rules = validate(rules_model, of_the_world, self.source)
        own = {k: v for k, v in self.table.items() if k not in of_the_world and k != "world"}
        wanted = {"inputs": rules.ports.inputs, "outputs": rules.ports.outputs}

        def check(sizes: dict[str, Any]) -> None:
            for key, count in wanted.items():
                if sizes.get(key) is not None and str(sizes[key]).removesuffix(".0") != str(count):
                    raise InputError(
                        f"{self.source}: {key} is {sizes[key]!r}, but {robot} has {count}."
                    )

        check(own)  # first, since every other key of a graph depends on these two
        network = validate(model, own, self.source, {"ports": rules.ports})
        check(dict(zip(wanted, network.sizes, strict=True)))
        return network, rules


def check_shape(name: str, rows: list[list[float]], columns: int, reason: str) -> None:
    """Refuse a matrix whose rows do not all have that many entries."""
    for number, row in enumerate(rows):
        if len(row) != columns:
            raise ValueError(
                f"{name}[{number}] has {len(row)} entries; it needs {columns}, {reason}"
            )
