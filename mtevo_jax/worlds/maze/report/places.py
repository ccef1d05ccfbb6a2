"""Where the robots went: the ends of the last populations, and the champions' paths."""

from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from mtevo_jax.inputs.errors import InputError
from mtevo_jax.inputs.files import read_json
from mtevo_jax.inputs.model import Model
from mtevo_jax.inputs.validation import validate
from mtevo_jax.networks.files import SavedNetwork
from mtevo_jax.report.contents import AnalysisJobs
from mtevo_jax.report.data import champion_of
from mtevo_jax.report.document import Animation, Plot, Section
from mtevo_jax.report.figure import ReportFigure
from mtevo_jax.report.labels import short_names
from mtevo_jax.report.wording import listed
from mtevo_jax.results.archives import StoredArchive
from mtevo_jax.results.names import file_name
from mtevo_jax.worlds.maze.drawing import KEY, draw_maze
from mtevo_jax.worlds.maze.replay import MazeReplay
from mtevo_jax.worlds.maze.report.data import MazeData
from mtevo_jax.worlds.maze.settings import MazeRules

MAX_RUNS_READ = 50  # of each condition
MAX_ANIMATED = 4
TRACE = "mtevo_jax.worlds.maze.evaluation:trace"


class Ends(Model):
    places: list[tuple[float, float]]

    @classmethod
    def load(cls, path: Path) -> Self:
        return validate(cls, read_json(path), str(path))


def add_path_jobs(data: MazeData, jobs: AnalysisJobs) -> None:
    """Only a command that has been given the study has the code of a user's kind of network."""
    for condition in data.conditions:
        if all(code.is_loadable for code in condition.network.own_code):
            run = data.showcase(condition.name)["best"]
            with jobs.noting(champion_of(run)):
                jobs.add("path", run, TRACE, *data.checked(run, _to_show(data, run), MazeRules))


def _shows_an_explorer(data: MazeData, condition: Any) -> bool:
    """With no goal, the fittest robot is one that stands still."""
    return condition.algorithm.needs_descriptors and not data.rules(condition).has_a_goal


def _to_show(data: MazeData, run: pd.Series) -> SavedNetwork:
    condition = data.condition(run.condition)
    if _shows_an_explorer(data, condition):
        archive = StoredArchive.load(data.folder.file(run.get("archive")), with_networks=True)
        away = archive.members[["x", "y"]].to_numpy() - data.rules(condition).maze.start
        if len(away):
            return archive.network(int(np.hypot(*away.T).argmax()), "its archive")
    return data.load(SavedNetwork, run, "champion")


def places_section(data: MazeData) -> Section:
    section = Section("Where the robots went")
    key = KEY if any(data.rules(c).maze.goal for c in data.conditions) else "The ring is the start."
    if ends := _read_ends(data, section):
        caption = (
            f"Where each robot of the last population ended, over up to {MAX_RUNS_READ} runs of "
            f"each condition. {key}"
        )
        section.blocks.append(Plot("ends", caption, partial(_draw_ends, data, ends)))
    replays = {}
    for condition in data.conditions:
        run = data.showcase(condition.name)["best"]
        if found := data.analysis("path", condition.name, run.replicate):
            replays[condition.name] = MazeReplay(data.rules(condition), found["path"])
    if replays:
        caption = f"The path of each condition's fittest champion. {key}"
        if some := [name for name in replays if _shows_an_explorer(data, data.condition(name))]:
            caption += (
                f" For {listed(some)}, it is that of the member of its archive which ends farthest "
                "from the start."
            )
        section.blocks.append(Plot("paths", caption, partial(_draw_paths, data, replays)))
    section.blocks += [
        Animation(f"path-{file_name(name)}", f"Play that of {name}.", replay.gif)
        for name, replay in list(replays.items())[:MAX_ANIMATED]
    ]
    return section


def _read_ends(data: MazeData, section: Section) -> dict[str, np.ndarray]:
    ends: dict[str, list[tuple[float, float]]] = {}
    if "ends" not in data.runs:
        return {}
    for _, run in (
        data.runs.dropna(subset="ends").groupby("condition").head(MAX_RUNS_READ).iterrows()
    ):
        try:
            places = data.load(Ends, run, "ends").places
        except InputError as error:
            section.gaps.append(data.unreadable(f"The ends of a run of {run.condition}", error))
            continue
        ends.setdefault(run.condition, []).extend(places)
    return {name: np.reshape(places, (-1, 2)) for name, places in ends.items()}


def _panels(data: MazeData, names: list[str], figure: ReportFigure) -> dict[str, Axes]:
    aspect = max(data.descriptor_aspect(data.condition(name)) for name in names)
    height = 3.2 if len(names) == 1 else 2.2
    every = figure.panels(len(names), height=height, aspect=aspect, min_width=2.4, beside=0)
    for axes, label in zip(every, short_names(names).values(), strict=True):
        axes.set_title(label)
        axes.set_axis_off()
    return dict(zip(names, every, strict=True))


def _draw_ends(data: MazeData, ends: dict[str, np.ndarray], figure: ReportFigure) -> None:
    for name, axes in _panels(data, list(ends), figure).items():
        x, y = ends[name].T
        opacity = float(np.clip(2000 / max(len(x), 1), 0.1, 0.8))
        axes.scatter(x, y, 4, data.colour_of(name), alpha=opacity, linewidths=0, rasterized=True)
        draw_maze(axes, data.rules(data.condition(name)).maze)


def _draw_paths(data: MazeData, replays: dict[str, MazeReplay], figure: ReportFigure) -> None:
    for name, axes in _panels(data, list(replays), figure).items():
        replays[name].draw_on(axes, data.colour_of(name))
