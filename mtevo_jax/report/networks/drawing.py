"""Draw a network as nodes and arrows, or as matrices if it has too many links for that."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

import numpy as np
from jaxtyping import Real
from matplotlib.figure import Figure, SubFigure

from mtevo_jax.report.networks.diagram import Diagram, Layer, Link
from mtevo_jax.report.networks.matrices import Matrices, Matrix

MAX_LINKS = 50  # of a diagram
MAX_RECURRENT = 12  # links within a layer or back to an earlier one, which soon tangle
MAX_ROWS = 40
MAX_COLUMNS = 6


class Wiring(NamedTuple):
    """A network's nodes, from its senses to its actions, and the weights of its links."""

    layers: Sequence[Layer]
    # By the numbers of the layers that they lead from and to. A weight of 0 is no link.
    weights: Mapping[tuple[int, int], Real[np.ndarray, "sources targets"]]


class Drawing(Protocol):
    @property
    def size(self) -> tuple[float, float]:
        """The height and width in inches that it needs. In less room its text may overlap."""

    def draw(self, figure: Figure | SubFigure) -> None: ...


def drawing_of(wiring: Wiring) -> Drawing:
    layers = wiring.layers
    blocks = {pair: block for pair, block in wiring.weights.items() if block.any()}
    count = sum(np.count_nonzero(block) for block in blocks.values())
    recurrent = sum(np.count_nonzero(block) for (a, b), block in blocks.items() if a >= b)
    fits = max(len(layer.names) for layer in layers) <= MAX_ROWS and len(layers) <= MAX_COLUMNS
    if fits and count <= MAX_LINKS and recurrent <= MAX_RECURRENT:
        links = [
            Link((source, row), (target, column), float(block[row, column]))
            for (source, target), block in blocks.items()
            for row, column in np.argwhere(block).tolist()
        ]
        return Diagram(layers, links)

    blocks = blocks or {pair: block for pair, block in wiring.weights.items() if pair[0] < pair[1]}
    limit = max(float(np.abs(block).max()) for block in blocks.values())
    matrices = []
    for (source, target), block in blocks.items():
        start, end = layers[source], layers[target]
        title = f"{start.title} (rows) \N{RIGHTWARDS ARROW} {end.title}"
        matrices.append(Matrix(title, block, start.names, end.names, limit))
    return Matrices(matrices)
