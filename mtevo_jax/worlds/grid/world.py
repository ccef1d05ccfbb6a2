"""The grid as a part of a study: `world = "grid"`."""

from collections.abc import Sequence
from typing import Any, ClassVar

from mtevo_jax.core.footprint import Footprint
from mtevo_jax.inputs.code import Code
from mtevo_jax.inputs.model import plain_keys
from mtevo_jax.networks.ports import Port, Ports
from mtevo_jax.networks.threshold.encoding import MAX_HIDDEN, Threshold
from mtevo_jax.study.course import Course
from mtevo_jax.study.parts import Workload, World
from mtevo_jax.study.settings import CommonSettings, check_task
from mtevo_jax.worlds.grid.network import GridRules
from mtevo_jax.worlds.grid.rules import DESCRIPTORS, MOTORS, STEPS, grid_ports
from mtevo_jax.worlds.grid.settings import VALIDATION, GridSettings

MAX_ROBOTS = 2_000_000  # population times episodes
BATCH_SECONDS = 0.25
MAX_RUNS_ON_A_CORE = 64
PAPERS_UPDATE_SECONDS = 5.6e-9  # of the network that the card's figures were measured with


class GridWorld(GridSettings, World):
    """The tasks are `climb`, `avoid`, `both`, and those under `tasks` and `mixes`."""

    name: ClassVar[str] = "grid"
    report: ClassVar[str] = "mtevo_jax.worlds.grid.report.contents:REPORT"
    viewer: ClassVar[str] = "mtevo_jax.worlds.grid.viewer:open_network"
    sketcher: ClassVar[str] = "mtevo_jax.worlds.grid.sketch:sketch"
    rules: ClassVar[type[GridRules]] = GridRules
    headline: ClassVar[tuple[str, ...]] = ("train", *VALIDATION)
    scores: ClassVar[tuple[str, ...]] = tuple(
        name + part for part in ("", "_climb", "_avoid") for name in ("train", *VALIDATION)
    )

    usual_task: ClassVar[str] = "both"
    needs_stages: ClassVar[bool] = True
    usual_generations: ClassVar[int] = 10_000
    usual_networks: ClassVar[tuple[str, ...]] = ("threshold", "dense", "graph")
    home_of: ClassVar[str] = "threshold"

    @property
    def ports(self) -> Ports:
        return grid_ports()

    @property
    def descriptors(self) -> tuple[Port, ...]:
        return DESCRIPTORS

    @property
    def is_noisy(self) -> bool:
        return self.arena.is_fresh

    @property
    def parts(self) -> list[str]:
        return self.part_names

    @property
    def more_scores(self) -> list[str]:
        return [f"{name}_{part}" for name in self.headline for part in sorted(self.tasks)]

    @classmethod
    def basis_of_the_test_arena(cls, shared: dict[str, Any]) -> Any:
        """Not the very episodes that are trained on."""
        arena = plain_keys(given) if isinstance(given := shared.get("arena"), dict) else {}
        return {key: arena[key] for key in arena if key not in ("scenario", "danger")}

    def parts_of(self, task: str) -> list[str]:
        members = self.shares(task)
        usual = ["climb", "avoid"] if "both" in members else []
        return usual + [name for name in members if name != "both"]

    def scored_columns(self, common: CommonSettings) -> Sequence[str]:
        # The first validation set keeps the user's own ground, which may have no hill to climb.
        if self.arena.is_flat and self.needs_a_hill(self.validation_task(common)):
            return [column for column in self.headline if column != "validation_1"]
        return self.headline

    def own_code(self, common: CommonSettings) -> list[Code]:
        return list(self.tasks.values())

    def check(self, workload: Workload) -> None:
        super().check(workload)
        common = workload.common
        for task in common.trained_on:
            check_task(task, self.task_names)
            if self.arena.is_flat and self.needs_a_hill(task):
                raise ValueError(
                    f"the task {task!r} needs a hill, but heights is flat; vary the heights, or "
                    "use the task 'avoid'"
                )
        workload.check_size(
            self.arena.most_episodes, "episodes", MAX_ROBOTS, "the number of starts"
        )
        if (
            self.test_arena
            and self.test_arena.is_flat
            and self.needs_a_hill(self.validation_task(common))
        ):
            raise ValueError("the test needs a hill, but test_arena is flat; vary its heights")
        if self.is_juxtaposed:
            if common.start_from or common.validate_every:
                raise ValueError(
                    "the method 'juxtaposed' evolves two half networks, so it takes no start_from "
                    "or validate_every"
                )
            if workload.needs_descriptors:
                raise ValueError("the method 'juxtaposed' has no one population, and so no archive")
            if sorted(stage.label for stage in common.stages) != ["avoid", "climb"]:
                raise ValueError("the method 'juxtaposed' needs stages = ['climb', 'avoid']")
            if not isinstance(workload.network, Threshold):
                raise ValueError("the method 'juxtaposed' needs network.kind = 'threshold'")
            if workload.network.hidden > (most := MAX_HIDDEN // 2 - MOTORS):
                raise ValueError(f"each juxtaposed network may have {most} hidden neurons at most")

    def course(self, workload: Workload, seed: int, replicate: int) -> Course:
        from mtevo_jax.worlds.grid.course import GridCourse

        return GridCourse(self, workload, seed, replicate)

    def footprint(self, workload: Workload, task: str) -> Footprint:
        """The card's figures are fitted to those of an H100 on the performance page."""
        arena, network = self.arena, workload.update
        maps = arena.shape, arena.layouts_of(task), arena.episodes(task), arena.is_fresh
        own = tuple((name, code.structure) for name, code in sorted(self.tasks.items()))
        members = tuple(self.shares(task)), self.weightless(task)

        in_an_episode = STEPS.get(task, 20) * workload.network.updates
        updates = arena.episodes(task) * in_an_episode
        lanes = max(workload.population, 30)  # a vector costs the same however full it is
        size = network.seconds / PAPERS_UPDATE_SECONDS
        cells = arena.shape[0] * arena.shape[1] * arena.layouts_of("both")
        per_robot = 12 * max(STEPS.values()) + network.bytes // 3
        return Footprint(
            (maps, own, members, self.method),
            seconds=lanes * updates * network.seconds,
            card_seconds=8e-7 * size * in_an_episode,
            card_seconds_per_run=1.9e-11 * size * workload.population * updates,
            bytes=workload.candidates * arena.most_episodes * per_robot + 100 * cells,
            compiling_seconds=2,
            concluding_seconds=2e-3 + 1e-6 * cells + 4e-7 * network.bytes,
        )

    def runs_on_a_core(self, workload: Workload, runs: int, seconds: float) -> int:
        """Many short runs go together, since handing one over takes longer than running it."""
        # Few do not pay for a program of their own, and a user's code may not bear mapping.
        if runs < MAX_RUNS_ON_A_CORE or workload.has_own_code:
            return 1
        return min(max(int(BATCH_SECONDS / seconds), 1), MAX_RUNS_ON_A_CORE)
