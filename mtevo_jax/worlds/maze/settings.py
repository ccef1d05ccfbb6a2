"""A maze in a study, `world = "maze"`, and what a champion's file says of its maze."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, ValidationInfo, WrapSerializer, model_validator

from mtevo_jax.inputs.errors import warn_of
from mtevo_jax.inputs.model import AnyCase, Model, Number, Whole, nearest, read_named
from mtevo_jax.networks.files import WorldRules, ports_data
from mtevo_jax.networks.ports import Port, Ports
from mtevo_jax.study.condition import Condition, Defaults, Measures
from mtevo_jax.study.settings import CommonSettings, Named
from mtevo_jax.worlds.common import settings as shared
from mtevo_jax.worlds.maze.files import read_maze
from mtevo_jax.worlds.maze.mazes import STANDARD, Maze, is_shut_off

KHEPERAX, LEHMAN = "kheperax", "lehman"

RADIUS = {KHEPERAX: 0.015, LEHMAN: 8.0}
STEPS = {KHEPERAX: 250, LEHMAN: 400}
HEADING = {KHEPERAX: 90.0, LEHMAN: 0.0}
GOAL_RADIUS = 5.0
TOP_FITNESS = 300.0


# With these ranges the senses reach a network unscaled, as they do in Kheperax.
_RAYS = [Port(f"range {angle}°", -1.0) for angle in (-45, 0, 45)]
_BUMPERS = [Port(f"{side} bumper", -1.0, is_switch=True) for side in ("right", "left")]
_RANGEFINDERS = [Port(f"range {angle}°") for angle in (-90, -45, 0, 45, 90, 180)]
_RADARS = [Port(f"goal {angle}°", is_switch=True) for angle in (0, 90, 180, 270)]
PORTS = {
    KHEPERAX: Ports((*_RAYS, *_BUMPERS), (Port("left", -1.0), Port("right", -1.0))),
    LEHMAN: Ports((*_RANGEFINDERS, *_RADARS), (Port("turn"), Port("speed"))),
}


def find_maze(value: Any, info: ValidationInfo) -> Any:
    """Find a maze by name, or read its file. Only a study that the user runs may name a file."""
    if isinstance(value, dict | Maze):
        return value
    if (name := str(value).strip().lower()) in STANDARD:
        return STANDARD[name]
    if not Path(name).suffix or not (info.context or {}).get("may_import"):
        hint = nearest(name, [*STANDARD])
        raise ValueError(f"there is no maze {name[:60]!r}, nor is it a file. {hint}")
    return read_named(str(value), info, read_and_check)


def read_and_check(path: Path) -> Maze:
    """Read a maze, and warn of a goal that is shut off. Its distance is still a fitness."""

    maze, radius = read_maze(path), RADIUS[LEHMAN]
    if maze.goal and is_shut_off(maze, radius, GOAL_RADIUS):
        cause = f"The walls shut the goal off from the robot, which needs gaps of {2 * radius:g}."
        warn_of(path, f"no run can solve it. {cause} Widen them, or scale the maze up.")
    return maze


def _as_stored(maze: Maze, dump: Callable[[Maze], Any]) -> Any:
    return maze.name if maze.is_standard else dump(maze)


MazeChoice = Annotated[Maze, BeforeValidator(find_maze), WrapSerializer(_as_stored)]


class RobotSettings(Model):
    """`arena` holds the rules under which the robot moves, as docs/maze.md describes them."""

    rules: Annotated[Literal["kheperax", "lehman"], AnyCase] | None = None
    """By default they are `kheperax` in a maze with no goal, and else `lehman`."""
    steps: Annotated[Whole, Field(ge=1, le=100_000)] | None = None
    """The steps of an episode: by default 250 under `kheperax`, and 400 under `lehman`."""
    no_hit: Annotated[Number, Field(ge=-1, le=1)] | None = None
    """What a ray reads if it meets no wall, under `kheperax`. By default it is -1."""


class MazeRules(WorldRules):
    """One maze, and the rules that hold in it."""

    viewer: ClassVar[str] = "mtevo_jax.worlds.maze.robots"
    options: ClassVar[tuple[str, ...]] = ("maze",)

    maze: MazeChoice = Field(default=KHEPERAX, validate_default=True)
    arena: RobotSettings = RobotSettings()
    perturb: shared.SavedPerturbations = shared.PerturbSettings()

    @property
    def robot_name(self) -> str:
        return f"a robot under {self.rules.capitalize()}'s rules"

    @property
    def rules(self) -> str:
        return self.arena.rules or (LEHMAN if self.maze.goal else KHEPERAX)

    @property
    def ports(self) -> Ports:
        return PORTS[self.rules]

    @property
    def steps(self) -> int:
        return self.arena.steps or self.maze.steps or STEPS[self.rules]

    @property
    def no_hit(self) -> float:
        return -1.0 if self.arena.no_hit is None else self.arena.no_hit

    @property
    def has_a_goal(self) -> bool:
        return self.rules == LEHMAN

    @property
    def top_fitness(self) -> float:
        """The fitness on the goal. It is higher in a large maze, so that all distances count."""
        assert self.maze.goal is not None
        farthest = max(math.dist(self.maze.goal, corner) for corner in product(*self.maze.extent))
        return max(TOP_FITNESS, math.ceil(farthest))

    @property
    def solving_fitness(self) -> float:
        return self.top_fitness - GOAL_RADIUS

    def rules_data(self) -> dict[str, Any]:
        """Its keys in a network's file."""
        data = self.model_dump(mode="json", exclude_none=True)
        return {key: value for key, value in data.items() if value} | ports_data(self.ports)

    @property
    def heading(self) -> float:
        return HEADING[self.rules] if self.maze.heading is None else self.maze.heading

    @model_validator(mode="after")
    def _can_be_run(self, info: ValidationInfo) -> Self:
        maze, radius = self.maze, RADIUS[self.rules]
        goal = maze.goal if self.has_a_goal else None
        size = f"{self.robot_name} has a radius of {radius:g}"
        if self.has_a_goal and maze.goal is None:
            raise ValueError(f"the rules 'lehman' need a goal, and {maze.name} has none")
        # Only a new study is refused for this, so that a stored one still opens.
        if maze.goal and not self.has_a_goal and (info.context or {}).get("may_import"):
            fault = f"the rules 'kheperax' would not use the goal of {maze.name}"
            raise ValueError(f"{fault}; remove the goal, or leave out arena.rules")
        if self.has_a_goal and self.arena.no_hit is not None:
            raise ValueError("arena.no_hit is a setting of the rules 'kheperax'; leave it out")
        if (gap := maze.clearance(maze.start)) < radius:
            fault = f"the start of {maze.name} is {gap:.3g} from a wall, but {size}"
            other = ", or remove the goal, for Kheperax's rules" if self.has_a_goal else ""
            raise ValueError(f"{fault}; move the start or scale the maze up{other}")
        if goal and (gap := maze.clearance(goal)) <= radius - GOAL_RADIUS:
            fault = f"the goal of {maze.name} is {gap:.3g} from a wall, but {size}"
            raise ValueError(f"{fault} and cannot come within {GOAL_RADIUS:g} of it; move the goal")
        if any(low == high for low, high in maze.extent):
            raise ValueError(f"all of {maze.name} lies on one line; give it a border")
        return self


class MazeWorld(shared.PerturbableWorld):
    """The tasks are `navigate` and those under `tasks`."""

    name: ClassVar[str] = "maze"
    defaults: ClassVar[Defaults] = Defaults(task="navigate", arena_table=None)
    rules: ClassVar[type[MazeRules]] = MazeRules
    setup: ClassVar[str] = "mtevo_jax.worlds.maze.robots:MazeSetup"
    sketch: ClassVar[str] = "mtevo_jax.worlds.maze.drawing:sketch"
    report: ClassVar[str] = "mtevo_jax.worlds.maze.drawing:REPORT"

    maze: MazeChoice = Field(default=KHEPERAX, validate_default=True)
    """`kheperax`, `medium`, `hard`, or a file of your own. The task `navigate` is in it."""
    arena: RobotSettings = RobotSettings()
    tasks: Named[MazeChoice] = Field(default={})
    """By name, more mazes for the stages to train in."""
    test_arena: MazeChoice | None = None
    """A maze in which every condition's champions are also scored."""
    evaluation: shared.TrialSettings | None = None
    """The trials, if `perturb` makes them differ. Otherwise one episode scores a controller."""

    def task_title(self, task: str) -> str:
        return f"The {self.by_task[task].maze.name} maze"

    @property
    def by_task(self) -> dict[str | None, MazeRules]:
        """Each task's rules, and under None those of any test arena."""
        mazes: Any = {self.defaults.task: self.maze} | self.tasks
        rules = partial(MazeRules.model_construct, arena=self.arena)
        found: Any = {task: rules(maze=maze, perturb=self.perturb) for task, maze in mazes.items()}
        return found | ({None: rules(maze=self.test_arena)} if self.test_arena else {})

    @property
    def trials(self) -> shared.TrialSettings | None:
        return (self.evaluation or shared.TrialSettings()) if self.perturb.is_random else None

    def retested(self, changes: dict[str, Any]) -> Self:
        """A retest's maze stands in for that of any task."""
        tasks = {name: changes.get("maze", own) for name, own in self.tasks.items()}
        return super().retested(changes | {"tasks": tasks})

    @model_validator(mode="after")
    def _mazes_suit_their_rules(self, info: ValidationInfo) -> Self:
        if self.defaults.task in self.tasks:
            raise ValueError(f"the key maze gives the task {self.defaults.task!r}; rename this one")
        for rules in self.by_task.values():
            rules._can_be_run(info)  # type: ignore[operator]
        return self

    @property
    def task_parts(self) -> Mapping[str, Sequence[str]]:
        return dict.fromkeys([self.defaults.task, *self.tasks], ())

    def measures(self, common: CommonSettings) -> Measures:
        has_a_goal = self.by_task[common.stages[-1].task].has_a_goal
        titles = {"solved": "the share of runs solved"} if has_a_goal else {}
        scores = ("train", "validation") if self.trials else ("train",)
        columns = (*scores, *titles), ("solved", "evaluations")
        is_noisy = bool(self.trials and self.trials.mode == "fresh")
        usual = Measures(*columns, titles=titles, tracks_champion=True, since_format=4)
        return replace(usual, is_noisy=is_noisy)

    def check(self, condition: Condition) -> None:
        used = filter(None, map(self.by_task.get, [*condition.common.trained_on, None]))
        if len(names := {rules.rules: rules.maze.name for rules in used}) > 1:
            fault = f"the mazes {' and '.join(names.values())} have different rules"
            raise ValueError(f"{fault}; set arena.rules, or use mazes of one kind")
        self.perturb.check_ranges(self.arena)
        condition.check_size(self.trials.trials if self.trials else 1, "robots", shared.MAX_ROBOTS)
