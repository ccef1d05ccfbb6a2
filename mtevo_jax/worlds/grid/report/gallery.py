"""Arenas, a champion's network and the champions' paths."""

from functools import partial

import numpy as np
from matplotlib.figure import Figure, SubFigure

from mtevo_jax.inputs.errors import InputError
from mtevo_jax.networks.threshold.encoding import Threshold
from mtevo_jax.report.contents import AnalysisJobs
from mtevo_jax.report.data import champion_of
from mtevo_jax.report.document import Animation, Plot, Section
from mtevo_jax.report.style import panels
from mtevo_jax.report.wording import shown
from mtevo_jax.results.names import file_name
from mtevo_jax.worlds.grid.drawing import draw_arena, draw_height_scale
from mtevo_jax.worlds.grid.network import GridRules
from mtevo_jax.worlds.grid.replay import GridReplay
from mtevo_jax.worlds.grid.report.data import (
    JOBS,
    GridData,
    final_task,
)
from mtevo_jax.worlds.grid.report.network_drawing import draw_network
from mtevo_jax.worlds.grid.scenario import Scenario
from mtevo_jax.worlds.grid.settings import VALIDATION

LAYOUTS_SHOWN = 3
MAX_CONDITIONS_REPLAYED = 6


def add_path_jobs(data: GridData, jobs: AnalysisJobs) -> None:
    if len(data.replayable) < len(data.conditions):
        jobs.gaps.append(
            "The paths, landscapes, lesions and dynamics of conditions with tasks or networks of "
            "their own: those analyses never run a study's code."
        )
    for condition in data.replayable[:MAX_CONDITIONS_REPLAYED]:
        for run in data.showcase(condition.name).values():
            with jobs.noting(champion_of(run)):
                network, rules = data.champion(run, GridRules)
                walk = network, data.scenario(run), final_task(condition), rules
                jobs.add("paths", run, f"{JOBS}:paths", *walk)


def arenas_section(data: GridData) -> Section:
    section, name = Section("Arenas and a network"), data.conditions[0].name
    run = data.showcase(name)["best"]
    whose = f"the best run of {name}, replicate {run.replicate}"
    try:
        scenarios = {name: data.scenario(run, name) for name in ("train", *VALIDATION)}
        caption = (
            f"The scenarios of {whose}. Dark squares are dangerous, and rings are starts. Of each "
            "validation set, the first layout is shown."
        ) + data.note("arenas")
        section.blocks.append(Plot("arenas", caption, partial(_draw_arenas, scenarios), 4.4))
    except InputError as error:
        section.gaps.append(data.unreadable(f"The scenarios of {whose},", error))
    if not isinstance(data.conditions[0].network, Threshold):
        return section
    try:
        caption = (
            f"The champion of {whose}, as a graph and as its matrix of weights. H are hidden "
            "neurons; O0 and O1 drive it east, and O2 and O3 south."
        ) + data.note("network")
        section.blocks.append(
            Plot("network", caption, partial(draw_network, data.network(run)), 3.4)
        )
    except InputError as error:
        section.gaps.append(data.unreadable(champion_of(run), error))
    return section


def paths_section(data: GridData) -> Section:
    section = Section("The champions' paths")
    for condition in data.replayable[:MAX_CONDITIONS_REPLAYED]:
        replays, animations = {}, []
        for rank, run in data.showcase(condition.name).items():
            try:
                scenario = data.scenario(run)
            except InputError:
                continue  # its job has said why
            if paths := data.analysis("paths", condition.name, run.replicate):
                replay = GridReplay(scenario, np.array(paths), LAYOUTS_SHOWN)
                title = (
                    f"{rank.capitalize()}: replicate {run.replicate}, quality "
                    f"{shown(float(run.train))}"
                )
                replays[title] = replay
                name = f"paths-{file_name(condition.name)}-{rank}"
                caption = f"Play the {rank} champion of {condition.name}."
                animations.append(Animation(name, caption, replay.gif()))
        if replays:
            caption = (
                f"Champions of {condition.name} on their training scenarios, ranked by training "
                "quality. A path runs from a ring to a dot, and a cross is a step onto danger."
            )
            name = f"paths-{file_name(condition.name)}"
            section.blocks += [
                Plot(name, caption, partial(_draw_replays, replays), 2.5 * len(replays)),
                *animations,
            ]
    if len(data.replayable) > MAX_CONDITIONS_REPLAYED:
        section.blocks.append("For the other conditions, mtevo replay draws any champion.")
    return section


def _draw_arenas(scenarios: dict[str, Scenario], figure: Figure) -> None:
    train = scenarios["train"]
    views = {
        f"Training, layout {n}": (train, n) for n in range(min(len(train.layouts), LAYOUTS_SHOWN))
    }
    views |= {name.replace("_", " ").capitalize(): (scenarios[name], 0) for name in VALIDATION}
    every = panels(figure, len(views), per_row=3 if len(views) > 4 else 2)
    for axes, (title, (scenario, layout)) in zip(every, views.items(), strict=True):
        draw_arena(axes, scenario, layout)
        axes.set_title(title)
    draw_height_scale(figure, every)


def _draw_replays(replays: dict[str, GridReplay], figure: Figure) -> None:
    rows: list[SubFigure] = list(figure.subfigures(len(replays), squeeze=False).flat)
    for row, (title, replay) in zip(rows, replays.items(), strict=True):
        replay.draw(row)
        row.suptitle(title, fontsize="medium")
