"""A standard maze, a maze's file or a study's maze, for `mtevo draw`."""

from pathlib import Path
from typing import Any

from mtevo_jax.core.formatting import counted
from mtevo_jax.inputs.validation import validate
from mtevo_jax.study.viewing import Sketch, Subject
from mtevo_jax.worlds.maze.files import is_a_maze, maze_text
from mtevo_jax.worlds.maze.mazes import STANDARD, Maze
from mtevo_jax.worlds.maze.settings import LEHMAN, RADIUS, STEPS, MazeRules, read_and_check


def sketch(subject: Subject) -> Sketch | None:
    """None for what is no maze."""
    if (maze := _maze(subject)) is None:
        return None
    arena = {"arena": subject.world.arena} if subject.world else {}
    rules = validate(MazeRules, {"maze": maze, **arena}, "mtevo draw")
    (left, right), (bottom, top) = maze.extent
    lines = [
        f"{counted(len(maze.walls), 'wall')}, with x from {left:g} to {right:g} and y from "
        f"{bottom:g} to {top:g}.",
        f"The start is at {_place(maze.start)}, heading {rules.heading:g} degrees, and "
        f"{maze.clearance(maze.start):.3g} from a wall.",
        f"The rules are {rules.rules}: a radius of {RADIUS[rules.rules]:g}, and "
        f"{counted(rules.steps, 'step')}.",
    ]
    if maze.goal and rules.has_a_goal:
        lines.append(
            f"The goal is at {_place(maze.goal)}. A fitness of {rules.solving_fitness:g} solves it."
        )

    def draw(figure: Any) -> None:
        from mtevo_jax.worlds.maze.drawing import draw_maze

        handles, labels = zip(*draw_maze(figure.subplots(), maze), strict=True)
        figure.legend(handles, labels, loc="outside lower center", ncols=2)

    # A CSV file cannot say all that Lehman's second layout can.
    is_plain = maze.steps in (None, STEPS[LEHMAN]) and not maze.is_disabled_by_walls
    files = {".csv": lambda: maze_text(maze)} if is_plain else {}
    return Sketch(lines, maze.figure_size, draw, files)


def _maze(subject: Subject) -> Maze | None:
    if subject.world is not None:
        return subject.world.maze
    if subject.source is None or subject.danger:
        return None
    if (name := subject.source.strip().lower()) in STANDARD:
        return STANDARD[name]
    path = Path(subject.source)
    is_a_table = path.suffix.lower() in (".csv", ".tsv", ".txt")
    return read_and_check(path) if is_a_table and is_a_maze(path) else None


def _place(point: tuple[float, float]) -> str:
    return f"{point[0]:g}, {point[1]:g}"
