"""A network in a report's figure, whose width is given: as arrows if they fit, else as a matrix."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise

import numpy as np
from jaxtyping import Real
from matplotlib.patches import Patch

from mtevo_jax.core.formatting import counted
from mtevo_jax.report.document import Plot
from mtevo_jax.report.figure import ReportFigure
from mtevo_jax.report.networks.canvas import NEGATIVE, POSITIVE
from mtevo_jax.report.networks.diagram import Diagram, Layer
from mtevo_jax.report.networks.drawing import Wiring, drawing_of
from mtevo_jax.report.networks.matrices import SHADES
from mtevo_jax.study.report_settings import FONT_SIZE, ReportSettings

Weights = Real[np.ndarray, "nodes neurons"]  # from each node, to each that is no sense

ROW = 0.14  # inches, which is room for a label
MAX_HEIGHT = 7.0


def network_plot(
    subject: str, weights: Weights, layers: Sequence[Layer], look: ReportSettings, note: str = ""
) -> Plot:
    """`layers` has the senses, in one or more groups, and then the groups of neurons."""
    layers = [layer for layer in layers if layer.names]
    opening = f"{subject}, with its {counted(int(np.count_nonzero(weights)), 'link')}."
    drawing = drawing_of(wiring_of(weights, layers))
    if isinstance(drawing, Diagram) and drawing.size[1] <= look.width * FONT_SIZE / look.font_size:
        return Plot("network", opening + note, partial(_draw_diagram, drawing))
    key = (
        " Each coloured cell is a link, from the sense or neuron of its row to that of its column."
    )
    return Plot("network", opening + key + note, partial(_draw_matrix, weights, layers))


def wiring_of(weights: Weights, layers: Sequence[Layer]) -> Wiring:
    """Any groups of senses become one layer."""
    inputs, names = len(weights) - weights.shape[1], [n for one in layers for n in one.names]
    starts = np.cumsum([0, *(len(layer.names) for layer in layers)])
    neurons = [layer for layer, start in zip(layers, starts, strict=False) if start >= inputs]
    spans = list(pairwise([0, *starts[starts >= inputs]]))
    square = np.pad(weights, [(0, 0), (inputs, 0)])
    blocks = {
        (source, target): square[slice(*rows), slice(*columns)]
        for source, rows in enumerate(spans)
        for target, columns in enumerate(spans)
    }
    return Wiring([Layer("senses", names[:inputs]), *neurons], blocks)


def _draw_diagram(diagram: Diagram, figure: ReportFigure) -> None:
    figure.set_figheight(diagram.size[0] * figure.font_scale)
    diagram.draw(figure)


def _draw_matrix(weights: Weights, layers: Sequence[Layer], figure: ReportFigure) -> None:
    (axes,) = figure.panels(1, height=min(ROW * len(weights), MAX_HEIGHT))
    limit, inputs = float(np.abs(weights).max()) or 1.0, len(weights) - weights.shape[1]
    image = axes.imshow(
        weights, SHADES, vmin=-limit, vmax=limit, aspect="auto", interpolation="none"
    )
    names = [name for layer in layers for name in layer.names]
    axes.set_yticks(range(len(names)), names, size="small")
    axes.set_xticks(range(len(names) - inputs), names[inputs:], size="small")
    for end in np.cumsum([len(layer.names) for layer in layers[:-1]]):
        axes.axhline(end - 0.5, color="black", linewidth=0.7)
        if end > inputs:
            axes.axvline(end - inputs - 0.5, color="black", linewidth=0.7)
    axes.tick_params(length=2)
    axes.set(xlabel="To", ylabel="From")
    axes.spines[:].set_visible(True)
    if np.isin(weights, (-1, 0, 1)).all():
        signs = {"excitatory": (POSITIVE, 1), "inhibitory": (NEGATIVE, -1)}
        figure.legend_below(
            [(Patch(color=c), f"{np.sum(weights == w):,} {kind}") for kind, (c, w) in signs.items()]
        )
    else:
        figure.colour_bar(image, "Weight")
