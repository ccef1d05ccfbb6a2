"""Perturbations of any world: noise, a gain, a delay, and settings that each trial draws afresh.

Each has a random stream of its own, so turning one on changes no draw of the world or of another.
"""

from collections.abc import Mapping, Sequence
from dataclasses import fields, is_dataclass, replace
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float32, Key, UInt32

from mtevo_jax.core import draws
from mtevo_jax.core.pytree import pytree, static
from mtevo_jax.core.seeds import named_seed
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.inputs.model import nearest, plain_key
from mtevo_jax.networks.ports import Port, Ports


@pytree
class Perturbations:
    """docs/robustness.md gives each one's distribution. None is off, and is not compiled."""

    sense_noise: ArrayLike | None
    action_noise: ArrayLike | None
    action_gain: ArrayLike | None
    ranges: dict[str, Any]  # the low and the high end of each
    delay: int = static()

    @classmethod
    def of(cls, settings: Any, world: Any) -> Self | None:
        """Read a study's `perturb` table, and check that the world takes the ranges' ends."""
        if not settings.in_use:
            return None
        for ends in zip(*settings.ranges.values(), strict=True):
            with_settings(world, dict(zip(settings.ranges, ends, strict=True)))
        sizes = settings.sense_noise, settings.action_noise, settings.action_gain
        ranges = {name: tuple(map(np.float32, ends)) for name, ends in settings.ranges.items()}
        sense_noise, action_noise, gain = (np.float32(size) if size else None for size in sizes)
        return cls(sense_noise, action_noise, gain, ranges, settings.delay)

    def drawn(self, key: Key[Array, ""]) -> dict[str, Array]:
        """The settings of the trial that starts with that key."""
        share = {name: draws.unit(_stream(key, f"range of {name}")[0]) for name in self.ranges}
        return {name: low + share[name] * (high - low) for name, (low, high) in self.ranges.items()}


def with_settings(world: Any, values: Mapping[str, Any]) -> Any:
    """Change float settings, which may be traced. They are fields, unless the world says how."""
    if not values:
        return world
    if hasattr(world, "with_settings"):
        return world.with_settings(values)
    return with_fields(world, values)


def with_fields(owner: Any, values: Mapping[str, Any]) -> Any:
    """Replace float fields of a dataclass, and refuse any other name."""
    floats = {
        plain_key(field.name): field.name
        for field in (fields(owner) if is_dataclass(owner) else ())
        if not field.metadata.get("static") and field.type not in (int, bool, "int", "bool")
    }
    if unknown := sorted(values.keys() - floats.keys()):
        hint = nearest(unknown[0], list(floats)) if floats else "It has none."
        cause = f"{type(owner).__name__} has no float setting {unknown[0]!r}"
        raise InputError(f"perturb.ranges: {cause}. {hint}")
    return replace(owner, **{floats[name]: value for name, value in values.items()})


class PerturbedDriver(NamedTuple):
    """Stands between a world and a driver. The actions get their gain, noise and then delay."""

    driver: Any
    sizes: Perturbations
    ports: Ports
    key: Key[Array, ""]
    robots: tuple[int, ...]  # a team's axis, if there is one
    idle: float  # the action that does nothing, or else the nearest to that in its range

    def at_rest(self) -> dict[str, Any]:
        sizes, idle = self.sizes, self._idle()
        memory = {name: _stream(self.key, name) for name in ("sense_noise", "action_noise")}
        spread = draws.signed_unit(draws.block_of_words(_stream(self.key, "gain"), idle.shape))
        gain = None if sizes.action_gain is None else 1 + spread * sizes.action_gain
        queue = jnp.broadcast_to(idle, (sizes.delay, *idle.shape)) if sizes.delay else None
        return memory | {"driver": self.driver.at_rest(), "time": 0, "gain": gain, "queue": queue}

    def act(self, senses: Any, memory: dict[str, Any]) -> tuple[Array, dict[str, Any]]:
        sizes, time, queue, idle = self.sizes, memory["time"], memory["queue"], self._idle()
        senses = self._noisy(senses, self.ports.senses, "sense_noise", memory)
        actions, inner = self.driver.act(senses, memory["driver"])
        low, high, is_switch = _columns(self.ports.actions)
        if sizes.action_gain is not None:
            actions = jnp.where(is_switch, actions, idle + memory["gain"] * (actions - idle))
        actions = self._noisy(actions, self.ports.actions, "action_noise", memory)
        if sizes.action_gain is not None or sizes.action_noise is not None:
            actions = jnp.clip(actions, low, high)
        if sizes.delay:
            actions, queue = queue[time % sizes.delay], queue.at[time % sizes.delay].set(actions)
        return actions, memory | {"driver": inner, "time": time + 1, "queue": queue}

    def _idle(self) -> Float32[Array, "*robots actions"]:
        low, high, is_switch = _columns(self.ports.actions)
        idle = np.where(is_switch, low, np.clip(np.float32(self.idle), low, high))
        return jnp.broadcast_to(idle, (*self.robots, len(idle)))

    def _noisy(self, values: Array, ports: Sequence[Port], name: str, memory: Any) -> Array:
        """Add normal noise as a share of each range, and flip each switch with that probability."""
        if (size := getattr(self.sizes, name)) is None:
            return values
        (low, high, is_switch), stream, time = _columns(ports), memory[name], memory["time"]
        noisy = values + draws.block_of_normals(stream, values.shape, time) * (size * (high - low))
        if not is_switch.any():
            return noisy
        chance = draws.unit(draws.block_of_words(stream[::-1], values.shape, time))
        flipped = jnp.where(chance < jnp.minimum(size, 0.5), low + high - values, values)
        return jnp.where(is_switch, flipped, noisy)


def _columns(ports: Sequence[Port]) -> tuple[np.ndarray, ...]:
    _, low, high, is_switch = zip(*ports, strict=True)
    return np.array(low, np.float32), np.array(high, np.float32), np.array(is_switch)


def _stream(key: Key[Array, ""], name: str) -> UInt32[Array, "2"]:
    return jax.random.bits(jax.random.fold_in(key, np.uint32(named_seed(0, name))), (2,), "uint32")
