"""Arenas, a champion's network and the champions' paths."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from mtevo_jax.inputs.errors import InputError
from mtevo_jax.networks.threshold.encoding import Threshold
from mtevo_jax.report.contents import AnalysisJobs
from mtevo_jax.report.data import TEST, champion_of
from mtevo_jax.report.document import Animation, Plot, Section
from mtevo_jax.report.figure import ReportFigure
from mtevo_jax.report.networks.diagram import Layer
from mtevo_jax.report.networks.fitted import network_plot
from mtevo_jax.report.wording import listed, shown
from mtevo_jax.results.names import file_name
from mtevo_jax.worlds.grid.drawing import (
    ARENA_KEY,
    centring_shift,
    draw_arena,
    height_shades,
    rolled,
)
from mtevo_jax.worlds.grid.network import GridRules, Network, neuron_names
from mtevo_jax.worlds.grid.replay import GridReplay
from mtevo_jax.worlds.grid.report.data import (
    JOBS,
    GridData,
    final_task,
)
from mtevo_jax.worlds.grid.rules import DANGER_SENSES, HEIGHT_SENSES, MOTORS, SENSES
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
    section, condition = Section("Arenas and a network"), data.conditions[0]
    run = data.showcase(condition.name)["best"]
    whose = f"the best run of {condition.name} (replicate {run.replicate})"
    try:
        scenarios = {name: data.scenario(run, name) for name in ("train", *VALIDATION)}
        if TEST in data.columns:
            scenarios[TEST] = data.scenario(run, TEST)
        caption = (
            f"The scenarios of {whose}, with the first layout of each held-out set. {ARENA_KEY} "
            f"{_view_of(condition)}{data.note('arenas')}"
        )
        section.blocks.append(Plot("arenas", caption, partial(_draw_arenas, condition, scenarios)))
    except InputError as error:
        section.gaps.append(data.unreadable(f"The scenarios of {whose}", error))
    if not isinstance(condition.network, Threshold):
        return section
    try:
        section.blocks.append(_network_plot(data, data.network(run), f"The champion of {whose}"))
    except InputError as error:
        section.gaps.append(data.unreadable(champion_of(run), error))
    return section


def _network_plot(data: GridData, network: Network, subject: str) -> Plot:
    senses, neurons = [port.name for port in network.ports.senses], neuron_names(network.hidden)
    layers = [
        Layer("height", [senses[n] for n in HEIGHT_SENSES]),
        Layer("danger", [senses[n] for n in DANGER_SENSES]),
        Layer("own", senses[len(SENSES) :]),
        Layer("hidden", neurons[:-MOTORS]),
        Layer("outputs", neurons[-MOTORS:]),
    ]
    note = " H marks a hidden neuron. The outputs O0 and O1 drive it east, and O2 and O3 south."
    weights = np.array(network.weights).T
    return network_plot(subject, weights, layers, data.settings, note + data.note("network"))


def paths_section(data: GridData) -> Section:
    section = Section("The champions' paths")
    for condition in data.replayable[:MAX_CONDITIONS_REPLAYED]:
        replays, champions = {}, []
        for rank, run in data.showcase(condition.name).items():
            try:
                scenario = data.scenario(run)
            except InputError:
                continue  # its job has said why
            if paths := data.analysis("paths", condition.name, run.replicate):
                shift = _shift(condition, scenario)
                moved = (np.array(paths) + shift) % scenario.shape
                replays[rank] = GridReplay(rolled(scenario, shift), moved, LAYOUTS_SHOWN)
                quality = shown(float(run.train))
                champions.append(f"the {rank} (replicate {run.replicate}, quality {quality})")
        if replays:
            caption = (
                f"Champions of {condition.name} on their training scenarios of the task "
                f"{final_task(condition)}: {listed(champions)}. A path runs from a ring to a "
                "square, and a red cross is a step onto danger. One that leaves by an edge comes "
                f"back at the other. {_view_of(condition)}"
            )
            name = f"paths-{file_name(condition.name)}"
            section.blocks.append(Plot(name, caption, partial(_draw_replays, replays)))
            section.blocks += [
                Animation(
                    f"{name}-{rank}", f"Play the {rank} champion of {condition.name}.", one.gif
                )
                for rank, one in replays.items()
            ]
    if len(data.replayable) > MAX_CONDITIONS_REPLAYED:
        section.blocks.append("For the other conditions, mtevo replay draws any champion.")
    return section


def _is_centred(condition: Any) -> bool:
    """A user's own map is drawn as they made it."""
    arenas = filter(None, [condition.world.arena, condition.world.test_arena])
    return not any(
        one.heights or one.danger or isinstance(one.scenario, Scenario) for one in arenas
    )


def _view_of(condition: Any) -> str:
    view = ", and any hill is drawn in the middle" if _is_centred(condition) else ""
    return f"The arena wraps round at its edges{view}."


def _shift(condition: Any, scenario: Scenario) -> np.ndarray:
    return centring_shift(scenario) if _is_centred(condition) else np.zeros(2, int)


def _arena_panels(figure: ReportFigure, count: int, scenario: Scenario, across: int) -> list[Axes]:
    """No more than `across` in a row, and fewer where they would be too small."""
    rows, columns = scenario.shape
    min_width = max(1.2, (figure.room - figure.bar_room) / (across + 0.5))
    aspect = float(np.clip(rows / columns, 0.3, 2))
    return figure.panels(
        count, height=3, aspect=aspect, min_width=min_width, beside=figure.bar_room
    )


def _draw_height_scale(figure: ReportFigure) -> None:
    figure.colour_bar(height_shades(), "Height").set_ticks([0, 1], labels=["low", "high"])


def _draw_arenas(condition: Any, scenarios: dict[str, Scenario], figure: ReportFigure) -> None:
    seen = {name: rolled(one, _shift(condition, one)) for name, one in scenarios.items()}
    train = seen.pop("train")
    views = {
        f"Training, layout {n}": (train, n) for n in range(min(len(train.layouts), LAYOUTS_SHOWN))
    }
    views |= {name.replace("_", " ").capitalize(): (one, 0) for name, one in seen.items()}
    every = _arena_panels(figure, len(views), train, 4)
    for axes, (title, (scenario, layout)) in zip(every, views.items(), strict=True):
        draw_arena(axes, scenario, layout)
        axes.set_title(title)
    _draw_height_scale(figure)


def _draw_replays(replays: dict[str, GridReplay], figure: ReportFigure) -> None:
    first = next(iter(replays.values()))
    layouts = first.layouts
    every = _arena_panels(figure, len(replays) * layouts, first.scenario, max(layouts, 2))
    # Each champion has a row or, in a figure too narrow for that, a column.
    has_rows = figure.across == layouts
    for number, (rank, replay) in enumerate(replays.items()):
        own = every[number * layouts :][:layouts] if has_rows else every[number :: len(replays)]
        replay.draw_on(own)
        for layout, axes in enumerate(own):
            axes.set_title(f"{rank.capitalize()}, layout {layout}")
    if not all(replay.scenario.is_flat for replay in replays.values()):
        _draw_height_scale(figure)
