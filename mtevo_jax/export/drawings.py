"""What is drawn of each kind of network."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np

from mtevo_jax.networks.control import Driver
from mtevo_jax.networks.ctrnn.encoding import CTRNNFile
from mtevo_jax.networks.dense.encoding import DenseFile
from mtevo_jax.networks.files import NetworkFile
from mtevo_jax.networks.graph.file import GraphFile
from mtevo_jax.networks.ports import Port, Ports
from mtevo_jax.networks.threshold.encoding import ThresholdFile
from mtevo_jax.report.networks.diagram import Diagram, Layer
from mtevo_jax.report.networks.drawing import Drawing, Wiring, drawing_of
from mtevo_jax.report.networks.fitted import wiring_of
from mtevo_jax.report.networks.matrices import Matrices, Matrix

MAX_ARRAYS = 24  # that are drawn


def network_drawing(file: NetworkFile, genome: Any, ports: Ports) -> Drawing:
    senses, actions = Layer("senses", _names(ports.senses)), Layer("actions", _names(ports.actions))
    if isinstance(file, DenseFile):
        hidden = [
            Layer(f"layer {number}", [f"h{n}" for n in range(len(layer.biases))])
            for number, layer in enumerate(file.layers[:-1], 1)
        ]
        blocks = {(n, n + 1): np.array(layer.weights) for n, layer in enumerate(file.layers)}
        return drawing_of(Wiring([senses, *hidden, actions], blocks))
    if isinstance(file, ThresholdFile):
        return _recurrent(np.array(file.weights).T, senses, actions)
    if isinstance(file, CTRNNFile):
        return _recurrent(np.array(file.input_weights + file.weights), senses, actions)
    if isinstance(file, GraphFile):
        ids = [node.id for node in file.nodes if node.id not in file.output_ids]
        places = {one: n for n, one in enumerate([*range(file.inputs), *ids, *file.output_ids])}
        weights = np.zeros((len(places), len(file.nodes)))
        for link in file.links:
            weights[places[link.source], places[link.target] - file.inputs] = link.weight
        return _recurrent(weights, senses, actions, ids)

    # Only its code knows which of its arrays are links, so it also shows what they add up to.
    title = "slope of outputs on inputs, at rest"
    slopes = Matrix(title, _slopes(genome, ports), senses.names, actions.names)
    return Matrices([slopes, *arrays_drawing(genome.arrays).matrices])


def arrays_drawing(arrays: Mapping[str, Any]) -> Matrices:
    matrices = []
    for name, given in list(arrays.items())[:MAX_ARRAYS]:
        array = np.atleast_2d(np.asarray(given, float))
        if array.size:
            values = array.reshape(-1, array.shape[-1])
            rows, columns = ([str(n) for n in range(length)] for length in values.shape)
            matrices.append(Matrix(name or "genome", values, rows, columns))
    return Matrices(matrices)


def _recurrent(
    weights: np.ndarray, senses: Layer, actions: Layer, ids: Sequence[int] | None = None
) -> Drawing:
    """`weights` has a row for each sense, hidden neuron and action, and no columns for senses."""
    count = weights.shape[1] - len(actions.names)
    hidden = Layer("hidden", [f"h{n}" for n in ids or range(count)])
    layers = [senses, hidden, actions] if count else [senses, actions]
    if isinstance(drawing := drawing_of(wiring_of(weights, layers)), Diagram):
        return drawing
    nodes = [name for layer in layers for name in layer.names]
    title = "from (rows) \N{RIGHTWARDS ARROW} to"
    return Matrices([Matrix(title, weights, nodes, nodes[len(senses.names) :])])


def _slopes(genome: Any, ports: Ports) -> np.ndarray:
    """Of each output on each input, in the first step with every sense at its middle."""
    driver = Driver.of(genome, Ports.numbered(ports.inputs, ports.outputs))
    slopes = jax.jit(jax.jacfwd(lambda inputs: driver.act(inputs, driver.at_rest())[0]))
    return np.asarray(slopes(np.zeros(ports.inputs, np.float32)), float).T


def _names(ports: Sequence[Port]) -> list[str]:
    return [port.name for port in ports]
