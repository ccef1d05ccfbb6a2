"""The parts that a study may name, and which of them its keys choose."""

from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

from mtevo_jax.inputs.model import plain_key, plain_keys
from mtevo_jax.inputs.validation import nearest
from mtevo_jax.networks.encoding import Encoding
from mtevo_jax.study.parts import Algorithm, World

P = TypeVar("P", World, Encoding, Algorithm)

CUSTOM = "custom"  # the name of the part that a user's code fills


@dataclass(frozen=True)
class Catalogue:
    """The first world is the default."""

    worlds: tuple[type[World], ...]
    networks: tuple[type[Encoding], ...]
    evolvers: tuple[type[Algorithm], ...]

    def world(self, given: Any) -> type[World]:
        return self.worlds[0] if given is None else _chosen(given, self.worlds, "world")

    def algorithm(self, given: Any) -> type[Algorithm]:
        return _chosen(given, self.evolvers, "evolver")

    def encoding(self, given: Any) -> type[Encoding]:
        return _chosen(given, self.networks, "kind of network")


def names_code(value: Any) -> bool:
    """Whether a setting's value is the user's code, and not the name of one of our choices."""
    return not isinstance(value, str) or ":" in value


def _chosen(given: Any, parts: tuple[type[P], ...], role: str) -> type[P]:
    """By its name, or by a table with its name for a key. Anything else is the user's code."""
    by_name = _by_name(parts)
    if isinstance(given, str) and given in by_name:
        return by_name[given]
    if isinstance(given, dict) and "code" not in (table := plain_keys(given)):
        return by_name[next((key for key in table if key in by_name), CUSTOM)]
    if isinstance(given, bool | int | float | list):
        given = str(given)
    if names_code(given):
        return by_name[CUSTOM]
    if plain_key(given) not in by_name:
        hint = nearest(given, [name for name in by_name if name != CUSTOM])
        raise ValueError(f"there is no {role} {given[:60]!r}, nor is it 'file.py:name'. {hint}")
    return by_name[plain_key(given)]


@cache
def _by_name(parts: tuple[Any, ...]) -> dict[str, Any]:
    return {part.name: part for part in parts}
