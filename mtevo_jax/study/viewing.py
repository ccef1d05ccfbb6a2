"""What `mtevo evaluate`, `replay` and `draw` ask of a world."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, TypeVar

from mtevo_jax.inputs.code import Code
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.networks.files import NetworkFile, SavedNetwork, WorldRules

R = TypeVar("R", bound=WorldRules)


@dataclass(frozen=True)
class Request:
    """A saved network, and the command's other arguments."""

    saved: SavedNetwork
    model: type[NetworkFile]  # of its kind
    scenario: Path | None = None
    task: str | None = None
    trials: int | None = None
    seed: int | None = None
    world: Code | None = None
    kind: Code | None = None
    maze: str | None = None

    def read(self, rules_model: type[R], robot: str) -> tuple[NetworkFile, R]:
        """The network, ready to run, and its world's rules. `robot` is for messages."""
        network, rules = self.saved.read(self.model, rules_model, robot)
        try:
            return network.with_code(self.kind), rules
        except InputError as error:
            raise InputError(f"{self.saved.source}: {error}") from None

    def allow_only(self, options: Collection[str], what_it_is: str) -> None:
        """Refuse any other argument, since it would change nothing."""
        every = "scenario", "task", "trials", "seed", "world", "maze"
        if given := [n for n in every if n not in options and getattr(self, n) is not None]:
            named = "the scenario" if given[0] == "scenario" else f"--{given[0]}"
            raise InputError(f"{self.saved.source} is {what_it_is}. Leave out {named}.")


class Replay(Protocol):
    @property
    def size(self) -> tuple[float, float]:
        """Height and width, in inches."""

    def draw(self, figure: Any) -> Any:
        """Draw the whole of it on a matplotlib figure."""

    def gif(self) -> bytes: ...


@dataclass(frozen=True)
class View:
    """A network in its world. Nothing runs until one of these is called."""

    # Its scores, and details that only `--json` prints.
    evaluate: Callable[[], tuple[dict[str, float], dict[str, Any]]]
    replay: Callable[[], tuple[Replay, str]]  # with a title


@dataclass(frozen=True)
class Subject:
    """What `mtevo draw` is given: a name or a file, or else a study's world and its seed."""

    source: str | None = None
    danger: Sequence[Path] = ()
    world: Any = None
    seed: int = 0


@dataclass(frozen=True)
class Sketch:
    """An arena, as `mtevo draw` shows it."""

    lines: list[str]  # that say what was read
    size: tuple[float, float]  # height and width, in inches
    draw: Callable[[Any], object]  # on a matplotlib figure
    files: Mapping[str, Callable[[], str]]  # by suffix, the arena as a file of its world's own
