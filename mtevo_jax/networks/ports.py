"""What a world offers a network: its robot's senses and actions."""

from dataclasses import dataclass
from typing import NamedTuple, Self


class Port(NamedTuple):
    """One sense or action, with its range. A switch is only ever at one end of it."""

    name: str
    low: float = 0.0
    high: float = 1.0
    is_switch: bool = False


@dataclass(frozen=True)
class Ports:
    """A network has an input for each sense, and an output for each action."""

    senses: tuple[Port, ...]
    actions: tuple[Port, ...]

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
