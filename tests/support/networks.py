"""Networks built by hand."""

import numpy as np

from mtevo_jax.networks.graph.settings import Graph
from mtevo_jax.worlds.grid.network import Network


def wired(hidden, links, thresholds):
    """`links` maps (target neuron, source) to a weight; a source of 17 or more is a neuron."""
    weights = np.zeros((hidden + 4, 17 + hidden + 4), int)
    for place, weight in links.items():
        weights[place] = weight
    return Network(kind="threshold", weights=weights.tolist(), thresholds=list(thresholds))


def to_file_data(graph):
    return Graph(kind="graph").file_data(graph)
