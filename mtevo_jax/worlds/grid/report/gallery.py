"""Arenas, a champion's network and the champions' paths."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from mtevo_jax.report.data import TEST, ReportData, champion_of
from mtevo_jax.report.document import Section, listed, shown
from mtevo_jax.report.figures import ReportFigure
from mtevo_jax.report.networks import network_plot
from mtevo_jax.results.files import file_name
from mtevo_jax.worlds.grid import drawing
from mtevo_jax.worlds.grid.report.data import JOBS, final_task, replayable, scenario_of
from mtevo_jax.worlds.grid.scenario import Scenario
from mtevo_jax.worlds.grid.settings import VALIDATION

LAYOUTS_SHOWN = 3
MAX_CONDITIONS_REPLAYED = 6


def arenas_section(data: ReportData) -> Section:
    section = Section("Arenas and a network")
    name, condition = next(iter(data.featured.conditions.items()))
    run = data.ranked_runs(name).iloc[0]
    whose = f"the best run of {name} (replicate {run.replicate})"
    with data.examining(f"The scenarios of {whose}"):
        sets = ["train", *VALIDATION, *{TEST} & data.measures.keys()]
        scenarios = {own: scenario_of(data, run, own) for own in sets}
        caption = f"The scenarios of {whose}, with the first layout of each held-out set."
        caption += f" {drawing.ARENA_KEY} {_view_of(condition)}{data.note('arenas')}"
        section.plot("arenas", caption, _draw_arenas, condition, scenarios)
    if not condition.network.code:
        with data.examining(champion_of(run)):
            network, rules = data.champion(run)
            wiring, note = network.wiring(rules.ports), data.note("network")
            section.blocks.append(network_plot(f"The champion of {whose}", wiring, note))
    return section


def paths_section(data: ReportData) -> Section:
    section, conditions = Section("The champions' paths"), replayable(data)
    if len(conditions) < len(data.featured.conditions):
        question = "The paths and analyses of conditions with their own tasks or networks"
        section.gap(question, "those analyses never run a study's code")

    def given(run: pd.Series) -> Any:
        (network, rules), task = data.champion(run), final_task(data.conditions[run.condition])
        return network, scenario_of(data, run), task, rules

    for condition in conditions[:MAX_CONDITIONS_REPLAYED]:
        runs, replays, champions = data.ranked_runs(condition.name), {}, []
        for rank, place in zip(("best", "median"), sorted({0, len(runs) // 2}), strict=False):
            run = runs.iloc[place]
            with data.examining(champion_of(run)):
                if paths := data.analysis("paths", run, f"{JOBS}:paths", given):
                    scenario = scenario_of(data, run)
                    shift = _shift(condition, scenario)
                    seen, moved = drawing.rolled(scenario, shift), (paths + shift) % scenario.shape
                    replays[rank] = drawing.GridReplay(seen, moved, LAYOUTS_SHOWN)
                    quality = shown(float(run.train))
                    champions.append(f"the {rank} (replicate {run.replicate}, quality {quality})")
        caption = (
            f"Champions of {condition.name} in training on the task {final_task(condition)}: "
            f"{listed(champions)}. A path runs from a ring to a square, and a red cross is a step "
            f"onto danger. {_view_of(condition)}"
        )
        name = f"paths-{file_name(condition.name)}"
        if replays:
            section.plot(name, caption, _draw_replays, replays)
        for rank, replay in replays.items():
            caption = f"Play the {rank} champion of {condition.name}."
            section.animate(f"{name}-{rank}", caption, replay.replay().gif)
    if len(conditions) > MAX_CONDITIONS_REPLAYED:
        section.say("For the other conditions, mtevo replay draws any champion.")
    return section


def _is_centred(condition: Any) -> bool:
    """A user's own map is drawn as they made it."""
    arenas = filter(None, [condition.world.arena, condition.world.test_arena])
    return not any(a.heights or a.danger or isinstance(a.scenario, Scenario) for a in arenas)


def _view_of(condition: Any) -> str:
    view = ", and any hill is drawn in the middle" if _is_centred(condition) else ""
    return f"The arena wraps around at its edges{view}."


def _shift(condition: Any, scenario: Scenario) -> np.ndarray:
    return drawing.centring_shift(scenario) if _is_centred(condition) else np.zeros(2, int)


def _arena_panels(figure: ReportFigure, count: int, across: int) -> list[Axes]:
    """Make up to `across` panels in a row, and fewer where they would be too small."""
    min_width = max(1.2, (figure.room - figure.bar_room) / (across + 0.5))
    return figure.panels(count, height=3, min_width=min_width, beside=figure.bar_room)


def _draw_height_scale(figure: ReportFigure) -> None:
    figure.colour_bar(drawing.height_shades(), "Height").set_ticks([0, 1], labels=["low", "high"])


def _draw_arenas(condition: Any, scenarios: dict[str, Scenario], figure: ReportFigure) -> None:
    seen = {name: drawing.rolled(own, _shift(condition, own)) for name, own in scenarios.items()}
    train = seen.pop("train")
    layouts = range(min(len(train.layouts), LAYOUTS_SHOWN))
    views = {f"Training, layout {n}": (train, n) for n in layouts}
    views |= {name.replace("_", " ").capitalize(): (own, 0) for name, own in seen.items()}
    every = _arena_panels(figure, len(views), 4)
    for axes, (title, (scenario, layout)) in zip(every, views.items(), strict=True):
        drawing.draw_arena(axes, scenario, layout)
        axes.set_title(title)
    _draw_height_scale(figure)


def _draw_replays(replays: dict[str, drawing.GridReplay], figure: ReportFigure) -> None:
    layouts = next(iter(replays.values())).layouts
    every = _arena_panels(figure, len(replays) * layouts, max(layouts, 2))
    # Each champion has a row or, in a figure too narrow for that, a column.
    has_rows = figure.across == layouts
    for number, (rank, replay) in enumerate(replays.items()):
        own = every[number * layouts :][:layouts] if has_rows else every[number :: len(replays)]
        replay.draw_on(own)
        for layout, axes in enumerate(own):
            axes.set_title(f"{rank.capitalize()}, layout {layout}")
    if not all(replay.scenario.is_flat for replay in replays.values()):
        _draw_height_scale(figure)
