"""The best champion: its network, and a trial of it."""

from functools import partial

from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch

from mtevo_jax.core.formatting import counted
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.networks.graph.file import GraphFile
from mtevo_jax.report.contents import AnalysisJobs
from mtevo_jax.report.data import champion_of
from mtevo_jax.report.document import Animation, Plot, Section
from mtevo_jax.report.style import colour, legend_below
from mtevo_jax.report.wording import shown
from mtevo_jax.worlds.foraging.replay import ForagingReplay
from mtevo_jax.worlds.foraging.report.data import ForagingData
from mtevo_jax.worlds.foraging.settings import PORTS, ForagingRules

EXCITES, INHIBITS = colour(3), colour(0)


def add_trial_job(data: ForagingData, jobs: AnalysisJobs) -> None:
    run = data.star()
    if data.condition(run.condition).network.own_code:
        jobs.gaps.append(
            "A trial of the best champion: its kind of network is the study's own code."
        )
        return
    with jobs.noting(champion_of(run)):
        trace = "mtevo_jax.worlds.foraging.evaluation:trace"
        jobs.add("trial", run, trace, *data.champion(run, ForagingRules), data.study.seed)


def champion_section(data: ForagingData) -> Section:
    section, run = Section("A champion"), data.star()
    try:
        network, rules = data.champion(run, ForagingRules)
    except InputError:
        return section  # its job has said why
    section.blocks.append(
        f"The highest retest, {shown(float(run.retest))}, is that of {run.condition}, replicate "
        f"{run.replicate}."
    )
    if isinstance(network, GraphFile):
        section.blocks += [
            f"Its network has {counted(len(network.nodes) - network.outputs, 'hidden node')} and "
            f"{counted(len(network.links), 'link')}.",
            Plot(
                "network",
                "Its nodes update from left to right, so a link that points left, or a ring round "
                "a node, remembers the step before. Stronger links are thicker.",
                partial(_draw_network, network),
                3.6,
            ),
        ]
    if trial := data.analysis("trial", run.condition, run.replicate):
        replay = ForagingReplay(rules.arena, trial)
        section.blocks += [
            Plot(
                "trial",
                "Its path in one fresh trial, and where the pucks ended.",
                partial(_draw_trial, replay),
                3.8,
            ),
            Animation("trial", "Play that trial.", replay.gif()),
        ]
    return section


def _draw_trial(replay: ForagingReplay, figure: Figure) -> None:
    replay.draw(figure)


def _draw_network(network: GraphFile, figure: Figure) -> None:
    axes, count = figure.subplots(), len(network.nodes)
    places = {number: (0.0, 1 - number / (network.inputs - 1)) for number in range(network.inputs)}
    for order, node in enumerate(network.nodes):
        # Steps of the golden ratio keep neighbours in the order well apart.
        places[node.id] = 0.3 + 0.7 * (order + 1) / count, 0.05 + 0.9 * ((0.7 + order * 0.618) % 1)
    strongest = max((abs(link.weight) for link in network.links), default=0) or 1

    for link in network.links:
        shade, width = (
            EXCITES if link.weight > 0 else INHIBITS,
            0.3 + 2.2 * abs(link.weight) / strongest,
        )
        start, end = places[link.source], places[link.target]
        if start == end:
            axes.scatter(
                start[0], start[1], s=620, facecolors="none", edgecolors=shade, linewidths=width
            )
        else:
            arrow = FancyArrowPatch(
                start, end, arrowstyle="-|>", connectionstyle="arc3,rad=0.06", mutation_scale=7,
                shrinkA=3, shrinkB=9, color=shade, linewidth=width, alpha=0.65,
            )  # fmt: skip
            axes.add_patch(arrow)
    for number, (x, y) in places.items():
        if number < network.inputs:
            axes.plot(x, y, "o", color="black", markersize=4)
            axes.text(x - 0.015, y, PORTS.senses[number].name, ha="right", va="center")
        else:
            is_wheel = number in network.output_ids
            fill = "#dddddd" if is_wheel else "white"
            axes.scatter(
                x,
                y,
                s=360 if is_wheel else 200,
                facecolors=fill,
                edgecolors="black",
                linewidths=0.7,
                zorder=3,
            )
            if is_wheel:
                axes.text(
                    x,
                    y,
                    PORTS.actions[number - network.inputs].name,
                    ha="center",
                    va="center",
                    fontsize=6.5,
                )
    axes.set(xlim=(-0.13, 1.05), ylim=(-0.06, 1.06))
    axes.set_axis_off()
    signs = [(EXCITES, "positive weight"), (INHIBITS, "negative weight")]
    legend_below(figure, [(Line2D([], [], color=shade), label) for shade, label in signs])
