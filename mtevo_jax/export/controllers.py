"""Each kind of network as a program.

The scaling of senses and actions, and the step of a network of arrays, are traced from the code
that the engine runs. Threshold and graph networks are written as lists of links, since the
engine's packed bits and padded blocks would tell a reader nothing.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float32, Shaped

from mtevo_jax import __version__
from mtevo_jax.core.formatting import counted
from mtevo_jax.export.program import Call, Element, Expression, Program, Variable, View, plus
from mtevo_jax.export.tracing import Known, Translator, select
from mtevo_jax.kernel.fusing import fuse
from mtevo_jax.networks.arrays import ArrayNetworks, LeakyIntegrators
from mtevo_jax.networks.control import Driver
from mtevo_jax.networks.graph.network import BLOCK, Graphs, build_circuit
from mtevo_jax.networks.ports import Ports
from mtevo_jax.networks.threshold.network import ThresholdNetworks

Weights = Shaped[np.ndarray, "targets sources"]
Scaling = Callable[[Ports, Array], Array]


def program_of(network: Any, kind: str, ports: Ports, updates: int) -> Program:
    """Translate a network into a program.

    `kind` is as in a network's file. Only a threshold network has several `updates`.
    """
    sizes = f"{counted(ports.inputs, 'sense')} and {counted(ports.outputs, 'action')}"
    program = Program(ports, f"A {kind} network with {sizes}, written by mtevo-jax {__version__}.")
    if isinstance(network, ThresholdNetworks):
        outputs = _threshold(program, network, updates)
    elif isinstance(network, Graphs):
        outputs = _graph(program, network)
    else:
        outputs = _traced(program, network)

    program.remark("Scale each output to its action's range. A switch is on above a half.")
    _scale(program, "action", _actions, outputs, program.actions)
    return program


def _threshold(program: Program, network: ThresholdNetworks, updates: int) -> View:
    ports, weights = program.ports, jax.device_get(network).weights()
    cut_offs = np.asarray(network.controller(ports.outputs).cut_offs)
    needed = program.constant("least_sums", cut_offs - (weights < 0).sum(axis=1))
    boundaries = program.constant("on_from", _boundaries(ports))
    on = program.memory("on", np.zeros(network.sources, bool))
    sums = program.scratch("sums", network.neurons, is_real=False)

    program.remark(
        "`on` holds the senses, the hidden neurons and then the outputs. A sense is on above the "
        "middle of its range."
    )
    with program.loop("i", ports.inputs) as sense:
        program.assign(on[sense], Call(">=", program.senses[sense], boundaries[sense]))
    program.remark("Update all the neurons at once. Each fires if its links' sum is high enough.")
    with program.loop("update", updates):
        with program.loop("neuron", network.neurons) as neuron:
            program.assign(sums[neuron], 0)
            _add_links(program, sums[neuron], weights, neuron, on)
        with program.loop("neuron", network.neurons) as neuron:
            fires = Call(">=", sums[neuron], needed[neuron])
            program.assign(on[plus(ports.inputs, neuron)], fires)
    first = network.sources - ports.outputs
    return _outputs(program, lambda number: Call("real", on[plus(first, number)]))


def _graph(program: Program, network: Graphs) -> View:
    ports, circuit = program.ports, jax.device_get(jax.jit(build_circuit)(network))
    nodes = int(circuit.node_count)
    from_nodes = circuit.weights.reshape(len(circuit.weights), -1)
    weights = np.hstack([circuit.input_weights, from_nodes])[:nodes]
    biases = program.constant("biases", circuit.bias[:nodes])
    gains = program.constant("gains", circuit.gain[:nodes])
    offsets = program.constant("offsets", circuit.offset[:nodes])
    places = program.constant("output_places", ports.inputs + circuit.output_ranks)
    values = program.memory("values", _zeros(ports.inputs + nodes))
    total = program.scratch("total", 1)[0]

    nodes_read = np.minimum(BLOCK * circuit.reach[:nodes], nodes)
    reach = program.constant("reach", ports.inputs + nodes_read)
    spoilt = program.scratch("spoilt", 1)[0]

    _scale_senses(program, values)
    program.remark("`spoilt` is 0 unless a value is NaN or infinite.")
    program.assign(spoilt, 0.0)
    with program.loop("i", values.size) as source:
        program.assign(spoilt, Call("*", 0.0, values[source]), "+=")
    program.remark(
        "`values` holds the inputs, and then the nodes. Update each node in turn: a link reads its "
        "source's newest value. A hidden node lies from -1 to 1, and an output from 0 to 1."
    )
    with program.loop("node", nodes) as node:
        program.assign(total, Call("-", 0.0, biases[node]))
        # The engine multiplies by 0 where there is no link, which passes on a NaN or an infinity.
        with program.loop("i", select(Call("==", spoilt, 0.0), reach[node], 0)) as source:
            program.assign(total, Call("*", 0.0, values[source]), "+=")
        _add_links(program, total, weights, node, values)
        squashed = Call("tanh", Call("*", gains[node], total))
        value = Call("+", offsets[node], Call("*", Call("-", 1.0, offsets[node]), squashed))
        program.assign(values[plus(ports.inputs, node)], value)
    return _outputs(program, lambda number: values[places[number]])


def _traced(program: Program, network: ArrayNetworks) -> View:
    inputs, start = program.scratch("inputs", network.inputs), network.at_rest()
    paths = [jax.tree_util.keystr(path) for path, _ in jax.tree.leaves_with_path(start)]
    is_leaky = isinstance(network.rule, LeakyIntegrators)
    names = ["potentials", "rates"] if is_leaky else [f"memory {path}" for path in paths]
    memory: list[Known | View] = [
        program.memory(name, leaf).view(leaf.shape) if leaf.size else Known(leaf)
        for name, leaf in zip(names, map(np.asarray, jax.tree.leaves(start)), strict=True)
    ]
    arrays = [Known(np.asarray(network.arrays[name]), name) for name in sorted(network.arrays)]
    _scale_senses(program, inputs)

    program.remark("Update the network. Its outputs lie from 0 to 1.")
    translator = Translator(program, "network")
    examples, given = [network, _zeros(network.inputs), start], inputs.view((inputs.size,))
    outputs, *later = translator.run(ArrayNetworks.respond, examples, *arrays, given, *memory)
    kept = translator.stored(outputs, True, "outputs")
    # Each new memory is worked out before any old one is replaced.
    copies = []
    for old, new in zip(memory, later, strict=True):
        if isinstance(old, View):
            is_ready = isinstance(new, View) and new.variable.role != "memory"
            copies.append((old, new if is_ready else translator.stored(new, old.variable.is_real)))
    if copies:
        program.remark("Keep the memory for the next step.")
    for old, new in copies:
        translator.fill(old, new)
    return kept


def _add_links(
    program: Program, total: Element, weights: Weights, target: Expression, values: Variable
) -> None:
    """Add each of the target's links to `total`, from tables that leave out the zeros."""
    targets, sources = np.nonzero(weights)
    if len(targets) == 0:
        return
    firsts = program.constant("first_links", np.searchsorted(targets, np.arange(len(weights) + 1)))
    froms = program.constant("link_sources", sources)
    strengths = program.constant("link_weights", weights[targets, sources])
    with program.loop("link", firsts[plus(target, 1)], start=firsts[target]) as link:
        program.assign(total, Call("*", strengths[link], values[froms[link]]), "+=")


def _outputs(program: Program, value: Callable[[Expression], Expression]) -> View:
    """Store the value of each output, which is given its number."""
    outputs = program.scratch("outputs", program.ports.outputs)
    with program.loop("i", outputs.size) as number:
        program.assign(outputs[number], value(number))
    return outputs.view((outputs.size,))


def _scale_senses(program: Program, inputs: Variable) -> None:
    program.remark("Scale each sense from its range to an input from -1 to 1.")
    _scale(program, "sense", _inputs, program.senses.view((program.ports.inputs,)), inputs)


def _scale(program: Program, topic: str, scaling: Scaling, source: View, target: Variable) -> None:
    """Write the scaled source to the first elements of the target."""
    translator = Translator(program, topic)
    (scaled,) = translator.run(partial(scaling, program.ports), [_zeros(*source.shape)], source)
    translator.fill(target.view(source.shape), scaled)


class _Swap:
    """A stand-in controller that exposes a `Driver`'s scaling, by swapping inputs and memory."""

    def at_rest(self) -> None:
        return None

    def respond(self, inputs: Array, memory: Any) -> tuple[Array, Any]:
        return memory, inputs


def _inputs(ports: Ports, senses: Float32[Array, " senses"]) -> Float32[Array, " senses"]:
    return Driver(_Swap(), ports, 1).act(senses, jnp.zeros(ports.outputs, jnp.float32))[1]


def _actions(ports: Ports, outputs: Float32[Array, " actions"]) -> Float32[Array, " actions"]:
    return Driver(_Swap(), ports, 1).act(jnp.zeros(ports.inputs, jnp.float32), outputs)[0]


def _boundaries(ports: Ports) -> Float32[np.ndarray, " senses"]:
    """The least float32 at which each sense is on, found by bisection.

    A comparison with it is exact under any compiler, where the scaling might be rounded otherwise.
    """

    def floats(ranks: np.ndarray) -> np.ndarray:
        return np.copysign(np.abs(ranks).astype(np.int32).view(np.float32), ranks).astype("f4")

    are_on = jax.jit(fuse(lambda senses: _inputs(ports, senses) > 0))
    on = np.full(ports.inputs, np.float32(np.inf).view(np.int32), np.int64)
    off = -on
    while (on - off > 1).any():
        middle = (on + off) // 2
        is_on = np.asarray(are_on(floats(middle)))
        on, off = np.where(is_on, middle, on), np.where(is_on, off, middle)
    return floats(on)


def _zeros(size: int) -> Float32[np.ndarray, " size"]:
    return np.zeros(size, np.float32)
