"""A robot's senses and actions, and the wiring between them that is drawn of a network."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Real

from mtevo_jax.inputs.errors import ConformanceError

MAX_DIMENSIONS = 100  # of a descriptor with names and ranges

MAX_ARRAYS = 24  # that are drawn


class Port(NamedTuple):
    """A sense, an action or a dimension of a descriptor, with its range.

    A switch is always at one end of its range.
    """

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
        senses = tuple(Port(f"input {number}", -1.0) for number in range(inputs))
        return cls(senses, tuple(Port(f"output {number}") for number in range(outputs)))

    @property
    def names(self) -> tuple[list[str], list[str]]:
        """Those of the senses, and those of the actions."""
        return [port.name for port in self.senses], [port.name for port in self.actions]

    @property
    def inputs(self) -> int:
        return len(self.senses)

    @property
    def outputs(self) -> int:
        return len(self.actions)


def ports_of_problem(problem: Any) -> Ports | None:
    """The senses and actions of a problem, if it declares them."""
    ports = getattr(problem, "ports", None)
    return ports if isinstance(ports, Ports) else None


def ranges_of(ports: Iterable[Port]) -> dict[str, tuple[float, float]]:
    """The dict of ranges that a user would declare."""
    return {port.name: (port.low, port.high) for port in ports}


def declared_ports(declared: Any, owner: str, most: int) -> tuple[Port, ...]:
    """Read a world's dict of names and ranges. `owner` names it in error messages."""
    if isinstance(declared, tuple) and declared and all(type(p) is Port for p in declared):
        return declared
    if not isinstance(declared, Mapping) or not 1 <= len(declared) <= most:
        wanted = f"a dict of 1 to {most:,} names, each with its range"
        raise ConformanceError(f"{owner} should be {wanted}, as in {{'left': (-1, 1)}}.")
    return tuple(_port(owner, str(name), span) for name, span in declared.items())


def _port(owner: str, name: str, span: Any) -> Port:
    if span is bool:
        return Port(name, is_switch=True)
    try:
        low, high = map(float, span)
    except (TypeError, ValueError):
        low = high = math.nan
    if not (low < high and math.isfinite(high - low)):
        wanted = "a fixed, finite range (low, high), or bool"
        raise ConformanceError(f"{owner}: {name!r} should have {wanted}.")
    return Port(name, low, high)


class Layer(NamedTuple):
    title: str
    names: Sequence[str]


class Block(NamedTuple):
    """A labelled matrix. Where its entries are links, a weight of 0 is no link."""

    title: str
    values: Real[np.ndarray, "rows columns"]
    rows: Sequence[str]
    columns: Sequence[str]
    # The nodes of its first row and its first column, numbered through all the layers.
    corner: tuple[int, int] = (0, 0)


class Wiring(NamedTuple):
    blocks: Sequence[Block]
    layers: Sequence[Layer] = ()  # from the senses to the actions; none if the links are unknown


def layered_wiring(ports: Ports, weights: Sequence[np.ndarray]) -> Wiring:
    """Describe a feed-forward network. Each matrix links the layer in its rows to the next."""
    hidden = [Layer(f"layer {n}", _named(range(len(w)))) for n, w in enumerate(weights[1:], 1)]
    layers = _between(ports, hidden)
    corners = pairwise(accumulate((len(layer.names) for layer in layers), initial=0))
    blocks = [
        Block(f"From {start.title} (rows) to {end.title}", values, start.names, end.names, corner)
        for values, (start, end), corner in zip(weights, pairwise(layers), corners, strict=False)
    ]
    return Wiring(blocks, layers)


def recurrent_wiring(ports: Ports, weights: np.ndarray, hidden_ids: Sequence[int] = ()) -> Wiring:
    """Describe a network in which any neuron may link to any other.

    `weights` has a row for each sense, hidden neuron and action, and no columns for senses.
    """
    hidden = _named(hidden_ids or range(weights.shape[1] - ports.outputs))
    layers = _between(ports, [Layer("hidden", hidden)] if hidden else [])
    nodes, first = [name for layer in layers for name in layer.names], ports.inputs
    block = Block("From rows to columns", weights, nodes, nodes[first:], (0, first))
    return Wiring([block], layers)


def array_blocks(arrays: Mapping[str, Any]) -> list[Block]:
    """Arrays of any shape, with numbered rows and columns."""
    blocks = []
    for name, given in list(arrays.items())[:MAX_ARRAYS]:
        if (array := np.atleast_2d(np.asarray(given, float))).size:
            values = array.reshape(-1, array.shape[-1])
            rows, columns = ([str(n) for n in range(length)] for length in values.shape)
            blocks.append(Block(name or "genome", values, rows, columns))
    return blocks


def _between(ports: Ports, hidden: list[Layer]) -> list[Layer]:
    senses, actions = ports.names
    return [Layer("senses", senses), *hidden, Layer("actions", actions)]


def _named(numbers: Sequence[int]) -> list[str]:
    return [f"h{number}" for number in numbers]
