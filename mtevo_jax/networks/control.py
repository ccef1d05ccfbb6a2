"""The one rule by which any network drives any world's robot.

Each sense is scaled from its range to an input from -1 to 1. Each output, from 0 to 1, is scaled
to its action's range; a switch is on if its output is above a half. See `within` for an action
that lacks a bound.
"""

from collections.abc import Callable
from typing import Any, Protocol

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float32

from mtevo_jax.core.pytree import pytree, static
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.networks.arrays import ArrayNetworks
from mtevo_jax.networks.graph.circuit import build_circuit
from mtevo_jax.networks.graph.genomes import Graphs
from mtevo_jax.networks.ports import Ports
from mtevo_jax.networks.threshold.circuit import WordCircuit
from mtevo_jax.networks.threshold.genomes import Networks

NETWORKS = (ArrayNetworks, Graphs, Networks)
# The nearest that an output comes to 0 or 1, where it stands for an action with no bound.
NEAREST_END = 2.0**-24


class Controller(Protocol):
    """One network, made ready to run."""

    def at_rest(self) -> Any:
        """Its memory at the start of an episode."""

    def respond(self, inputs: Float32[Array, " inputs"], memory: Any) -> tuple[Array, Any]:
        """Its outputs after one update, and its new memory."""


def check_fit(network: Any, inputs: int, outputs: int) -> None:
    """Refuse genomes that are not networks with those numbers of inputs and outputs."""
    if not isinstance(network, NETWORKS):
        raise InputError(
            f"this problem takes networks, but the genomes are of type {type(network).__name__}. "
            "Wrap it in Decoded, with a decoder that makes networks of them."
        )
    if isinstance(network, Networks):  # its last neurons are its outputs, however many
        found = network.inputs, min(network.neurons, outputs)
    else:
        found = network.inputs, network.outputs
    if found != (inputs, outputs):
        raise InputError(
            f"the problem needs {inputs} inputs and {outputs} outputs, but the networks have "
            f"{found[0]} and {found[1]}."
        )


def controller_of(network: Any, inputs: int, outputs: int) -> Controller:
    """`network` has no leading axis."""
    check_fit(network, inputs, outputs)
    if isinstance(network, Networks):
        return WordCircuit.of(network, outputs)
    return build_circuit(network) if isinstance(network, Graphs) else network


def cost_of(networks: Any) -> Callable[..., Array] | None:
    """The `cost` that `fuse` takes for their episodes. Only graphs differ in how long they take."""
    return (lambda *_: networks.node_count.sum()) if isinstance(networks, Graphs) else None


@pytree
class Driver:
    """A network at a robot's controls."""

    controller: Controller
    ports: Ports = static()
    updates: int = static()

    @classmethod
    def of(cls, network: Any, ports: Ports, updates: int = 1) -> "Driver":
        return cls(controller_of(network, ports.inputs, ports.outputs), ports, updates)

    def at_rest(self) -> Any:
        return self.controller.at_rest()

    def act(
        self, senses: Float32[Array, " senses"], memory: Any
    ) -> tuple[Float32[Array, " actions"], Any]:
        """The actions for one step, and the network's new memory."""
        _, low, high, _ = map(np.array, zip(*self.ports.senses, strict=True))
        inputs = senses * _constant(2 / (high - low)) - _constant((high + low) / (high - low))
        if self.updates > 1:
            memory = lax.fori_loop(
                1, self.updates, lambda _, old: self.controller.respond(inputs, old)[1], memory
            )
        outputs, memory = self.controller.respond(inputs, memory)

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
    """One number if they are all the same, which a kernel need not look up."""
    return np.float32(values[0]) if (values == values[0]).all() else values.astype(np.float32)
