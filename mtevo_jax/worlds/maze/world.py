"""The maze as a part of a study: `world = "maze"`."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar, Self

from pydantic import ValidationError, ValidationInfo, model_validator

from mtevo_jax.core.footprint import Footprint
from mtevo_jax.networks.ports import Port, Ports
from mtevo_jax.study.course import Course
from mtevo_jax.study.parts import Workload, World
from mtevo_jax.study.settings import CommonSettings, check_task
from mtevo_jax.worlds.maze.mazes import Maze
from mtevo_jax.worlds.maze.settings import MazeRules, MazeSettings

MAX_ROBOTS = 2_000_000  # in a generation
STEP_SECONDS, WALL_SECONDS = 4e-9, 1.2e-9  # besides the network's update


class MazeWorld(MazeSettings, World):
    """The tasks are `navigate` and those under `tasks`."""

    name: ClassVar[str] = "maze"
    report: ClassVar[str] = "mtevo_jax.worlds.maze.report.contents:REPORT"
    viewer: ClassVar[str] = "mtevo_jax.worlds.maze.viewer:open_network"
    sketcher: ClassVar[str] = "mtevo_jax.worlds.maze.sketch:sketch"
    rules: ClassVar[type[MazeRules]] = MazeRules
    headline: ClassVar[tuple[str, ...]] = ("train", "solved")
    scores: ClassVar[tuple[str, ...]] = ("train",)
    more_measures: ClassVar[Mapping[str, str]] = {"solved": "the share of runs solved"}
    usual_task: ClassVar[str] = "navigate"
    tracks_champion: ClassVar[bool] = True
    since_format: ClassVar[int] = 4

    @property
    def by_task(self) -> dict[str, MazeRules]:
        return self._all_rules[0]

    @property
    def in_the_test(self) -> MazeRules | None:
        return self._all_rules[1]

    @cached_property
    def _all_rules(self) -> tuple[dict[str, MazeRules], MazeRules | None]:
        mazes = {self.usual_task: self.maze, **self.tasks}
        by_task = {task: self._rules(maze) for task, maze in mazes.items()}
        return by_task, self._rules(self.test_arena) if self.test_arena else None

    def last_rules(self, common: CommonSettings) -> MazeRules:
        """Those under which a run's champion is scored."""
        return self.by_task[common.stages[-1].task]

    def _rules(self, maze: Maze, context: Any = None) -> MazeRules:
        try:
            return MazeRules.model_validate({"maze": maze, "arena": self.arena}, context=context)
        except ValidationError as error:
            raise ValueError(error.errors()[0]["msg"].removeprefix("Value error, ")) from None

    @model_validator(mode="after")
    def _mazes_suit_their_rules(self, info: ValidationInfo) -> Self:
        if self.usual_task in self.tasks:
            raise ValueError(f"the key maze gives the task {self.usual_task!r}; rename this one")
        for maze in filter(None, [self.maze, *self.tasks.values(), self.test_arena]):
            self._rules(maze, info.context)
        return self

    @property
    def ports(self) -> Ports:
        return self.by_task[self.usual_task].ports

    @property
    def descriptors(self) -> tuple[Port, ...]:
        return _covering(list(self.by_task.values()))

    @property
    def more_scores(self) -> list[str]:
        return ["solved", "evaluations"]

    @classmethod
    def basis_of_the_test_arena(cls, shared: dict[str, Any]) -> Any:
        return None

    def parts_of(self, task: str) -> list[str]:
        return []

    def scored_columns(self, common: CommonSettings) -> Sequence[str]:
        return self.headline if self.last_rules(common).has_a_goal else self.scores

    def check(self, workload: Workload) -> None:
        super().check(workload)
        for task in workload.common.trained_on:
            check_task(task, list(self.by_task))
        used = [*self._trained_in(workload), *filter(None, [self.in_the_test])]
        if len(names := {one.rules: one.maze.name for one in used}) > 1:
            raise ValueError(
                f"the mazes {' and '.join(names.values())} have different rules, so no network "
                "fits both; set arena.rules, or use mazes of one kind"
            )
        workload.check_size(1, "robots", MAX_ROBOTS)

    def course(self, workload: Workload, seed: int, replicate: int) -> Course:
        from mtevo_jax.worlds.maze.course import MazeCourse

        descriptors = _covering(self._trained_in(workload))
        return MazeCourse(self.by_task, self.in_the_test, descriptors, workload)

    def footprint(self, workload: Workload, task: str) -> Footprint:
        """The card's figures are estimates."""
        rules, network = self.by_task[task], workload.update
        walls = len(rules.maze.walls)
        step = STEP_SECONDS + WALL_SECONDS * walls + network.seconds * workload.network.updates
        seconds = max(workload.candidates, 16) * rules.steps * step
        # A graph is unpacked into a square matrix.
        each = network.bytes + (network.bytes**2 // 500 if workload.grows_networks else 0)
        tested = self.in_the_test and len(self.in_the_test.maze.walls)
        return Footprint(
            (rules.rules, rules.steps, walls, tested),
            seconds,
            card_seconds=150 * rules.steps * step,
            card_seconds_per_run=seconds / 100,
            bytes=2**16 + workload.candidates * each,
            compiling_seconds=3,
            concluding_seconds=3e-3,
        )

    def _trained_in(self, workload: Workload) -> list[MazeRules]:
        return [self.by_task[task] for task in workload.common.trained_on]


def _covering(every: Sequence[MazeRules]) -> tuple[Port, ...]:
    """The descriptor's ranges, which hold all those mazes."""
    by_axis = zip(*(rules.maze.extent for rules in every), strict=True)
    return tuple(
        Port(name, min(low for low, _ in ranges), max(high for _, high in ranges))
        for name, ranges in zip("xy", by_axis, strict=True)
    )
