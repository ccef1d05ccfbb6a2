"""The best champion: its network, and a trial of it."""

from functools import partial

import numpy as np

from mtevo_jax.core.formatting import counted
from mtevo_jax.inputs.errors import InputError
from mtevo_jax.networks.graph.file import GraphFile
from mtevo_jax.report.contents import AnalysisJobs
from mtevo_jax.report.data import champion_of
from mtevo_jax.report.document import Animation, Plot, Section
from mtevo_jax.report.figure import ReportFigure
from mtevo_jax.report.networks.diagram import Layer
from mtevo_jax.report.networks.fitted import network_plot
from mtevo_jax.report.wording import shown
from mtevo_jax.worlds.foraging.replay import ForagingReplay
from mtevo_jax.worlds.foraging.report.data import ForagingData
from mtevo_jax.worlds.foraging.settings import PORTS, ForagingRules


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
        section.blocks.append(_network_plot(data, network))
    if trial := data.analysis("trial", run.condition, run.replicate):
        replay = ForagingReplay(rules.arena, trial)
        section.blocks += [
            Plot(
                "trial",
                "That champion's path in one fresh trial, and where the pucks ended.",
                partial(_draw_trial, replay),
            ),
            Animation("trial", "Play that trial.", replay.gif),
        ]
    return section


def _draw_trial(replay: ForagingReplay, figure: ReportFigure) -> None:
    (axes,) = figure.panels(1, height=3.4, aspect=1)
    replay.draw_on(axes)
    figure.legend_below(list(zip(*axes.get_legend_handles_labels(), strict=True)))


def _network_plot(data: ForagingData, network: GraphFile) -> Plot:
    hidden = [node.id for node in network.nodes if node.id not in network.output_ids]
    places = {
        one: n for n, one in enumerate([*range(network.inputs), *hidden, *network.output_ids])
    }
    weights = np.zeros((len(places), len(network.nodes)))
    for link in network.links:
        weights[places[link.source], places[link.target] - network.inputs] = link.weight
    layers = [
        Layer("senses", [port.name for port in PORTS.senses]),
        Layer("hidden", [f"h{number}" for number in hidden]),
        Layer("wheels", [port.name for port in PORTS.actions]),
    ]
    note = f" It has {counted(len(hidden), 'hidden node')}."
    return network_plot("That champion's network", weights, layers, data.settings, note)
