"""What a world offers a network: its robot's senses and actions."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from mtevo_jax.inputs.errors import ConformanceError

MAX_DIMENSIONS = 100  # of a descriptor with names and ranges


class Port(NamedTuple):
    """A sense, an action or a descriptor's dimension, with its range. A switch is at one end."""

    name: str
    low: float = 0.0
    high: float = 1.0
    is_switch: bool = False

    @property
    def span(self) -> str:
        """Its range, in words."""
        low, high = f"{self.low:.9g}", f"{self.high:.9g}"
        return f"a switch, {low} or {high}" if self.is_switch else f"from {low} to {high}"


@dataclass(frozen=True)
class Ports:
    """A network has an input for each sense, and an output for each action.

    With `rounding`, the actions are `whole` numbers, or else only the `highest` is on.
    """

    senses: tuple[Port, ...]
    actions: tuple[Port, ...]
    rounding: str | None = None

    @classmethod
    def numbered(cls, inputs: int, outputs: int) -> Self:
        """Ports that stand for a network's own inputs and outputs."""
        return cls(
            tuple(Port(f"input {number}", -1.0) for number in range(inputs)),
            tuple(Port(f"output {number}") for number in range(outputs)),
        )

    @property
    def inputs(self) -> int:
        return len(self.senses)

    @property
    def outputs(self) -> int:
        return len(self.actions)


def ports_of_problem(problem: Any) -> Ports | None:
    """Those with which it runs networks, if it declares them."""
    ports = getattr(problem, "ports", None)
    return ports if isinstance(ports, Ports) else None


def ranges_of(ports: Iterable[Port]) -> dict[str, tuple[float, float]]:
    """As a user would declare them."""
    return {port.name: (port.low, port.high) for port in ports}


def declared_ports(declared: Any, owner: str, most: int) -> tuple[Port, ...]:
    """From a user's dict of names, each with its range. `owner` names it in a message."""
    if not isinstance(declared, Mapping) or not 1 <= len(declared) <= most:
        raise ConformanceError(
            f"{owner} should be a dict of 1 to {most:,} names, each with its range, as in "
            "{'left': (-1, 1)}."
        )
    return tuple(_port(owner, str(name), span) for name, span in declared.items())


def _port(owner: str, name: str, span: Any) -> Port:
    if span is bool:
        return Port(name, is_switch=True)
    try:
        low, high = map(float, span)
    except (TypeError, ValueError):
        low = high = math.nan
    if not (low < high and math.isfinite(high - low)):
        raise ConformanceError(
            f"{owner}: {name!r} should have a fixed, finite range (low, high), or bool."
        )
    return Port(name, low, high)
