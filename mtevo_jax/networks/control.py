"""What every kind of network offers, and the one rule by which any network drives any world.

Each sense is scaled from its range to an input from -1 to 1. Each output, from 0 to 1, is scaled
to its action's range. A switch is on if its output is above a half.
"""

from collections.abc import Callable
from typing import Any, Protocol, runtime_checkable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float32, Int32

from mtevo_jax.core.pytree import pytree, static
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.networks.ports import Ports

# The nearest that an output comes to 0 or 1, where it stands for an action with no bound.
NEAREST_END = 2.0**-24


Inputs = Float32[Array, " inputs"]
Outputs = Float32[Array, " outputs"]


@runtime_checkable
class Controller(Protocol):
    """One network, made ready to run."""

    def at_rest(self) -> Any:
        """Its memory at the start of an episode."""

    def respond(self, inputs: Inputs, memory: Any) -> tuple[Array, Any]:
        """Its outputs after one update, and its new memory."""


class Networks:
    """The base of each kind of network: one network, or a population with a leading axis."""

    inputs: int
    outputs: int

    @property
    def description(self) -> str:
        """Its kind and sizes. A network to start from must have those of the evolver's."""
        raise NotImplementedError

    @property
    def is_single(self) -> bool:
        """Whether it is one network, with no leading axis. Its biases are then a vector."""
        return any(leaf.ndim < 2 for leaf in jax.tree.leaves(self))

    @property
    def cost(self) -> Callable[..., Array] | None:
        """The `cost` for `fuse`, if networks of this kind differ in how long they take."""
        return None

    def output_count(self, wanted: int) -> int:
        """The number of outputs that it has, or offers to a world that wants that many."""
        return self.outputs

    def controller(self, outputs: int) -> Controller:
        """Make one network ready to run."""
        raise NotImplementedError

    def count_links(self) -> Int32[Array, "*networks"]:
        raise InputError("only threshold and graph networks have links to lose.")

    def file_data(self) -> dict[str, Any]:
        """The keys of one network's file."""
        raise NotImplementedError


def check_fit(networks: Any, ports: Ports) -> None:
    """Refuse genomes that are not networks with an input per sense and an output per action."""
    if not isinstance(networks, Networks):
        cause = f"this problem takes networks, not genomes of type {type(networks).__name__}"
        raise InputError(f"{cause}. Wrap it in Decoded, with a decoder that makes networks.")
    inputs, outputs = networks.inputs, networks.output_count(ports.outputs)
    if (inputs, outputs) != (ports.inputs, ports.outputs):
        needs = f"the problem needs {ports.inputs} inputs and {ports.outputs} outputs"
        raise InputError(f"{needs}, but the networks have {inputs} and {outputs}.")


@pytree
class Driver:
    """A network that takes a world's senses and gives its actions."""

    controller: Controller
    ports: Ports = static()
    updates: int = static()

    @classmethod
    def of(cls, network: Any, ports: Ports, updates: int = 1) -> "Driver":
        check_fit(network, ports)
        return cls(network.controller(ports.outputs), ports, updates)

    def at_rest(self) -> Any:
        return self.controller.at_rest()

    def act(
        self, senses: Float32[Array, " senses"], memory: Any
    ) -> tuple[Float32[Array, " actions"], Any]:
        """The actions for one step, and the network's new memory."""
        _, low, high, _ = map(np.array, zip(*self.ports.senses, strict=True))
        inputs = senses * _constant(2 / (high - low)) - _constant((high + low) / (high - low))
        respond = self.controller.respond
        if self.updates > 1:
            memory = lax.fori_loop(1, self.updates, lambda _, old: respond(inputs, old)[1], memory)
        outputs, memory = respond(inputs, memory)

        _, low, high, is_switch = map(np.array, zip(*self.ports.actions, strict=True))
        if self.ports.rounding == "highest":
            outputs = (jnp.arange(len(outputs)) == outputs.argmax()).astype(jnp.float32)
        if is_switch.any():
            switched = (outputs > 0.5).astype(jnp.float32)
            outputs = switched if is_switch.all() else jnp.where(is_switch, switched, outputs)
        if np.isfinite(high - low).all():
            actions = outputs * _constant(high - low) + _constant(low)
        else:
            actions = within(outputs, _constant(low), _constant(high))
        return jnp.round(actions) if self.ports.rounding == "whole" else actions, memory


def within(outputs: Float32[Array, "*shape"], low: Any, high: Any) -> Array:
    """Scale outputs from 0 to 1 to bounds that may be infinite.

    With no bound, the action for an output `p` is its logit. With only a lower bound, it is
    `low + p / (1 - p)`, and with only an upper one `high - (1 - p) / p`.
    """
    inside = jnp.clip(outputs, NEAREST_END, 1 - NEAREST_END)
    odds, has_low, has_high = inside / (1 - inside), jnp.isfinite(low), jnp.isfinite(high)
    open_ended = jnp.where(has_low, low + odds, jnp.where(has_high, high - 1 / odds, jnp.log(odds)))
    return jnp.where(has_low & has_high, low + outputs * (high - low), open_ended)


def _constant(values: np.ndarray) -> np.ndarray | np.float32:
    """Collapse equal values into one number, which a kernel need not load."""
    return np.float32(values[0]) if (values == values[0]).all() else values.astype(np.float32)
