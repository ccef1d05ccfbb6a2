"""Draw a maze and a robot's path through it, alone or in a report."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.patches import Circle

from mtevo_jax.core.formatting import counted
from mtevo_jax.inputs.model import Model, validate
from mtevo_jax.report.animation import Replay, redrawn
from mtevo_jax.report.data import TEST, ReportData, WorldReport
from mtevo_jax.report.document import Section
from mtevo_jax.report.figures import RED, ReportFigure, colour
from mtevo_jax.report.plots import condition_panels, draw_dots
from mtevo_jax.results.archives import StoredArchive
from mtevo_jax.results.files import file_name
from mtevo_jax.study.condition import TASK, Scoring, Sketch, Subject
from mtevo_jax.worlds.maze.files import is_a_maze, maze_text
from mtevo_jax.worlds.maze.mazes import STANDARD, Maze
from mtevo_jax.worlds.maze.settings import LEHMAN, RADIUS, STEPS, MazeRules, read_and_check

MAX_RUNS_READ = 50  # of each condition
MAX_ANIMATED = 4
TRACE = "mtevo_jax.worlds.maze.robots:evaluate"
MARGIN = 0.03  # of the longer side
KEY = "The ring is the start, and any star the goal."


def draw_maze(axes: Axes, maze: Maze) -> None:
    """Draw the walls, the start and the goal on top."""
    walls = np.reshape(maze.walls, (-1, 2, 2))
    width = 1.4 if len(walls) < 200 else 0.6
    lines = LineCollection(list(walls), colors="black", linewidths=width, capstyle="round")
    axes.add_collection(lines).set_zorder(3)
    look: dict[str, Any] = {"linestyle": "", "markeredgecolor": "black", "zorder": 5}
    axes.plot(*maze.start, "o", markerfacecolor="white", markersize=6, label="start", **look)
    if maze.goal:
        axes.plot(*maze.goal, "*", markerfacecolor=RED, markersize=10, label="goal", **look)
    (left, right), (bottom, top) = maze.extent
    spare = MARGIN * max(right - left, top - bottom)
    axes.set(xlim=(left - spare, right + spare), ylim=(bottom - spare, top + spare), aspect="equal")
    if maze.is_standard and maze.goal:  # Lehman and Stanley draw theirs with y downwards
        axes.invert_yaxis()


def draw_path(axes: Axes, rules: MazeRules, path: np.ndarray, shade: str) -> None:
    """Draw a path of x, y and the heading at each moment, with the robot at its end."""
    draw_maze(axes, rules.maze)
    (x, y, heading), radius = path[-1], RADIUS[rules.rules]
    ahead = np.array([0, 1.5 * radius])
    axes.plot(*path[:, :2].T, color=shade, linewidth=1.2)
    axes.plot(x + ahead * np.cos(heading), y + ahead * np.sin(heading), "k", linewidth=1, zorder=4)
    axes.add_patch(Circle((x, y), radius, facecolor="none", edgecolor=shade, zorder=4))


def replay_of(rules: MazeRules, found: dict[str, Any], shade: str = colour(0)) -> Replay:
    """Replay what `evaluate` found, until the robot stops for good."""
    path = np.array(found["path"])
    steps = int(np.flatnonzero(np.diff(path, axis=0).any(axis=1)).max(initial=0)) + 1

    def paint(figure: Any, step: int) -> None:
        draw_path(figure.subplots(), rules, path[: step + 1], shade)

    title = f"{rules.maze.name}: fitness {found['fitness']:.5g}"
    return Replay(title, redrawn(paint, steps), steps, _size(rules.maze), seconds=8)


def sketch(subject: Subject) -> Sketch | None:
    if subject.world:
        return _sketch(subject.world.by_task[subject.world.defaults.task])
    path = Path(subject.source or "")
    maze = STANDARD.get(str(path).strip().lower())
    if not maze and path.suffix.lower() in (".csv", ".tsv", ".txt") and is_a_maze(path):
        maze = read_and_check(path)
    if maze is None or subject.danger:
        return None
    return _sketch(validate(MazeRules, {"maze": maze}, "mtevo draw"))


def _sketch(rules: MazeRules) -> Sketch:
    maze = rules.maze
    (left, right), (bottom, top) = maze.extent
    lines = [
        f"{counted(len(maze.walls), 'wall')}, with x from {left:g} to {right:g} and y from "
        f"{bottom:g} to {top:g}.",
        f"The start is at {maze.start[0]:g}, {maze.start[1]:g}, heading {rules.heading:g} "
        f"degrees, and {maze.clearance(maze.start):.3g} from a wall.",
        f"The rules are {rules.rules}: a radius of {RADIUS[rules.rules]:g}, and "
        f"{counted(rules.steps, 'step')}.",
    ]
    if maze.goal and rules.has_a_goal:
        (x, y), fitness = maze.goal, rules.solving_fitness
        lines.append(f"The goal is at {x:g}, {y:g}. A fitness of {fitness:g} solves it.")

    def draw(figure: Any) -> None:
        draw_maze(figure.subplots(), maze)
        figure.legend(loc="outside lower center", ncols=2)

    # A CSV file cannot say all that Lehman's second layout can.
    is_plain = maze.steps in (None, STEPS[LEHMAN]) and not maze.is_disabled_by_walls
    files = {".csv": lambda: maze_text(maze)} if is_plain else {}
    return Sketch(lines, _size(maze), draw, files)


def _size(maze: Maze) -> tuple[float, float]:
    """The height and width, in inches, of a figure that has it alone."""
    width, height = np.ptp(maze.extent, axis=1)
    return 0.9 + 4.2 * float(np.clip(height / width, 0.25, 1.5)), 4.8


# The report


class Ends(Model):
    places: list[tuple[float, float]]


def _rules(condition: Any, measure: str = "training") -> MazeRules:
    return condition.world.by_task[None if measure == TEST else condition.stages[-1].task]


def scoring(condition: Any, measure: str) -> Scoring:
    rules = _rules(condition, measure)
    arena = {"arena.rules": rules.rules, "arena.steps": rules.steps, "arena.no_hit": rules.no_hit}
    trials = condition.world.trials
    own: Scoring = {"evaluation": trials.trials} if trials and measure == "training" else {}
    return {TASK: rules.maze.label} | arena | rules.perturb.in_use | own


def _path_job(data: ReportData, run: pd.Series) -> Any:
    """Choose the network whose path is drawn.

    With no goal the fittest robot stands still, so an archive shows its farthest member.
    """
    condition, saved = data.conditions[run.condition], None
    if condition.evolver.needs_descriptors and not _rules(condition).has_a_goal:
        archive = StoredArchive.load(data.folder.file(run.get("archive")), with_networks=True)
        if len(away := archive.members[["x", "y"]].to_numpy() - _rules(condition).maze.start):
            saved = archive.network(int(np.hypot(*away.T).argmax()), "its archive")
    is_loadable = all(code.is_loadable for code in condition.robot_code)
    return data.champion(run, saved) if is_loadable else None


def places_section(data: ReportData) -> Section:
    section, data, paths = Section("Where the robots went"), data.featured, {}
    ends: dict[str, list[tuple[float, float]]] = {}
    for name, runs in data.by_condition.items():
        if "ends" in runs:
            for _, run in runs.head(MAX_RUNS_READ).iterrows():
                with data.examining(f"The ends of a run of {name}"):
                    ends.setdefault(name, []).extend(data.load(Ends, run, "ends").places)
        best = data.ranked_runs(name).iloc[0]
        if found := data.analysis("path", best, TRACE, partial(_path_job, data)):
            paths[name] = found
    caption = f"Where each robot of a last population ended, in up to {MAX_RUNS_READ} runs. {KEY}"
    if ends:
        section.plot("ends", caption, _draw, data, ends)
    whose = "fittest champion or, with an archive and no goal, the member that ends farthest away"
    caption = f"The path of each condition's {whose}. {KEY}"
    if paths:
        section.plot("paths", caption, _draw, data, paths)
    for name, found in list(paths.items())[:MAX_ANIMATED]:
        gif = replay_of(_rules(data.conditions[name]), found, data.colour_of(name)).gif
        section.animate(f"path-{file_name(name)}", f"Play that of {name}.", gif)
    return section


def _draw(data: ReportData, found: dict[str, Any], figure: ReportFigure) -> None:
    """Draw each condition's path, or else its ends."""
    for name, axes in condition_panels(figure, list(found), 0).items():
        rules, shade = _rules(data.conditions[name]), data.colour_of(name)
        if isinstance(found[name], dict):
            draw_path(axes, rules, np.array(found[name]["path"]), shade)
        else:
            x, y = np.reshape(found[name], (-1, 2)).T
            draw_dots(axes, x, y, shade, 4, 0.8)
            draw_maze(axes, rules.maze)
        axes.set_axis_off()


REPORT = WorldReport(
    "A run's champion was the fittest network that its last stage ever scored (training), even "
    "where the evolver sought novelty. One episode gives its fitness, unless perturbations make "
    "trials differ. A run was solved if its champion came within 5 of the goal.",
    scoring,
    [places_section],
    shares_replicates=False,
    backdrop=lambda axes, condition: draw_maze(axes, _rules(condition).maze),
)
