"""Draw a network as a graph, beside its matrix of weights."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from mtevo_jax.report.style import colour, legend_below
from mtevo_jax.worlds.grid.network import Network, neuron_names
from mtevo_jax.worlds.grid.rules import DANGER_SENSES, HEIGHT_SENSES, MOTORS, SENSES

EXCITES, INHIBITS = colour(3), colour(0)
MAX_LABELLED = 30
MAX_LINES = 5000


def draw_network(network: Network, figure: Figure) -> None:
    graph, matrix = figure.subplots(1, 2)
    weights = np.array(network.weights)
    _draw_graph(graph, weights, network.hidden)
    _draw_matrix(matrix, weights, network.hidden)
    signs = [(EXCITES, 1, "excitatory"), (INHIBITS, -1, "inhibitory")]
    legend_below(
        figure,
        [
            (Line2D([], [], color=c), f"{np.sum(weights == w):,} {kind} links")
            for c, w, kind in signs
        ],
    )


def _draw_graph(axes: Axes, weights: np.ndarray, hidden: int) -> None:
    inputs = weights.shape[1] - len(weights)
    turn = np.linspace(0, 2 * np.pi, hidden, endpoint=False)
    places = np.concatenate(
        [
            np.column_stack([np.full(inputs, -1.35), np.linspace(1.1, -1.1, inputs)]),
            0.95 * np.column_stack([np.sin(turn), np.cos(turn)]),
            np.column_stack([np.full(MOTORS, 1.4), np.linspace(0.45, -0.45, MOTORS)]),
        ]
    )
    links = np.argwhere(weights)
    # Past this many, the graph is a solid disc either way.
    targets, sources = links[:: -(-max(len(links), 1) // MAX_LINES)].T
    lines = LineCollection(
        list(np.stack([places[sources], places[inputs + targets]], axis=1)),
        colors=np.where(weights[targets, sources] > 0, EXCITES, INHIBITS).tolist(),
        linewidths=0.5,
        alpha=float(np.clip(150 / max(len(links), 1), 0.2, 0.9)),
    )
    axes.add_collection(lines)
    labelled = hidden <= MAX_LABELLED
    sizes = [70] * inputs + [150 if labelled else 8] * hidden + [150] * MOTORS
    axes.scatter(
        places[:, 0],
        places[:, 1],
        s=sizes,
        facecolors="white",
        edgecolors="black",
        linewidths=0.6,
        zorder=3,
    )
    for node, name in enumerate([*map(str, range(inputs)), *neuron_names(hidden)]):
        if labelled or not name.startswith("H"):
            axes.text(
                places[node, 0],
                places[node, 1],
                name,
                fontsize=5,
                ha="center",
                va="center_baseline",
            )
    for name, senses in (("height", HEIGHT_SENSES), ("danger", DANGER_SENSES)):
        axes.text(-1.58, places[senses, 1].mean(), name, rotation=90, ha="center", va="center")
    axes.set(aspect="equal", xlim=(-1.7, 1.6), ylim=(-1.2, 1.2))
    axes.set_axis_off()


def _draw_matrix(axes: Axes, weights: np.ndarray, hidden: int) -> None:
    shades = ListedColormap([INHIBITS, "white", EXCITES])
    axes.imshow(weights, cmap=shades, vmin=-1.5, vmax=1.5, interpolation="nearest")
    neurons = {"hidden": hidden, "out": MOTORS}
    sources = {"height": len(HEIGHT_SENSES), "danger": len(DANGER_SENSES)}
    sources |= {"own": weights.shape[1] - len(weights) - len(SENSES)} | neurons
    for axis, rule, kinds in (
        (axes.xaxis, axes.axvline, sources),
        (axes.yaxis, axes.axhline, neurons),
    ):
        sizes = np.array(list(kinds.values()))
        ends, roomy = np.cumsum(sizes) - 0.5, sizes > 0.08 * sizes.sum()
        axis.set_ticks((ends - sizes / 2)[roomy], np.array(list(kinds))[roomy].tolist())
        for end in ends[:-1]:
            rule(end, color="black", linewidth=0.6)
    axes.tick_params(length=0)
    axes.set(xlabel="From", ylabel="To")
    axes.spines[:].set_visible(True)
