"""Foraging as a part of a study: `world = "foraging"`."""

from collections.abc import Hashable
from typing import Annotated, ClassVar

from mtevo_jax.core.footprint import Footprint
from mtevo_jax.networks.ports import Port, Ports
from mtevo_jax.study.course import Course
from mtevo_jax.study.parts import Workload, World
from mtevo_jax.study.settings import CYCLE_LENGTH, StageSettings
from mtevo_jax.worlds.foraging.settings import (
    DESCRIPTORS,
    MAX_TRIALS,
    PARTS,
    PORTS,
    ForagingRules,
    ForagingSettings,
    TaskName,
)

LANES_ON_A_CORE = 256  # enough that the larger networks share a vector
LANES_IN_A_VECTOR = 16
STEPS_IN_A_BATCH = 26_000_000
STEP_SECONDS = 2e-8  # besides the network's update
SMALLEST_STEP_SECONDS = 3e-8  # with the network that the card's figures were measured with


class ForagingStage(StageSettings):
    task: TaskName
    cycle: Annotated[list[TaskName], CYCLE_LENGTH] | None = None  # type: ignore[assignment]


class ForagingWorld(ForagingSettings, World):
    """The tasks are `deliver` and `pick-up`."""

    name: ClassVar[str] = "foraging"
    report: ClassVar[str] = "mtevo_jax.worlds.foraging.report.contents:REPORT"
    viewer: ClassVar[str] = "mtevo_jax.worlds.foraging.viewer:open_network"
    rules: ClassVar[type[ForagingRules]] = ForagingRules
    headline: ClassVar[tuple[str, ...]] = ("best", "mean", "retest")
    scores: ClassVar[tuple[str, ...]] = headline
    ranked_by: ClassVar[str] = "best"

    stage_model: ClassVar[type[StageSettings]] = ForagingStage
    usual_task: ClassVar[str] = "deliver"
    usual_generations: ClassVar[int] = 200
    usual_replicates: ClassVar[int] = 20
    usual_evolver: ClassVar[str] = "neat"
    home_of: ClassVar[str] = "neat"

    @property
    def ports(self) -> Ports:
        return PORTS

    @property
    def descriptors(self) -> tuple[Port, ...]:
        return DESCRIPTORS

    @property
    def is_noisy(self) -> bool:
        return True

    @property
    def more_scores(self) -> list[str]:
        return ["setting", "robots"]

    def parts_of(self, task: str) -> list[str]:
        return list(PARTS)

    def check(self, workload: Workload) -> None:
        super().check(workload)
        workload.check_size(self.evaluation.trials, "trials", MAX_TRIALS, "evaluation.trials")

    def course(self, workload: Workload, seed: int, replicate: int) -> Course:
        from mtevo_jax.worlds.foraging.course import ForagingCourse

        return ForagingCourse(self, workload, seed, replicate)

    def footprint(self, workload: Workload, task: str) -> Footprint:
        """The card's figures are fitted to those of an H100 on the performance page."""
        arena, network, robots = self.arena, workload.update, workload.common.island_count
        trials = workload.candidates * self.evaluation.trials
        step = STEP_SECONDS + network.seconds * workload.network.updates
        work = arena.steps * step / SMALLEST_STEP_SECONDS
        in_turn = workload.candidates / robots if self.is_on_line else 1
        lanes = robots if self.is_on_line else trials
        # A graph is unpacked into a square matrix, and `thrift` looks back on every step.
        per_lane = network.bytes + (network.bytes**2 // 500 if workload.grows_networks else 0)
        per_lane += 8 * arena.steps if workload.has_front else 0
        per_lane += 16 * arena.steps if workload.needs_descriptors else 0
        return Footprint(
            (self.evaluation.mode, self.evaluation.trials, self._shapes, workload.has_front),
            seconds=trials * arena.steps * step,
            card_seconds=5e-6 * in_turn * work,
            card_seconds_per_run=2e-10 * trials * work,
            bytes=lanes * per_lane,
            compiling_seconds=6,
            concluding_seconds=2e-3 + 8e-8 * self.evaluation.retest_trials * arena.steps,
        )

    def shared_kernel(self, workload: Workload) -> Hashable:
        """On-line, a robot's trials follow one another, so a card has room for many more robots."""
        stages = workload.common.stages
        ends_early = any(stage.until is not None for stage in stages)
        if not (self.is_on_line and workload.grows_networks) or ends_early:
            return None
        lengths = tuple((stage.task, stage.generations) for stage in stages)
        return lengths, self._shapes, workload.has_front

    def runs_on_a_core(self, workload: Workload, runs: int, seconds: float) -> int:
        if not self.is_on_line:
            return 1
        # A batch's generation should end well within a turn.
        brief = STEPS_IN_A_BATCH // (workload.candidates * self.arena.steps)
        filling = LANES_ON_A_CORE // workload.common.island_count
        return max(min(filling, max(brief, LANES_IN_A_VECTOR)), 1)

    def runs_in_a_vector(self, workload: Workload) -> int:
        return max(LANES_IN_A_VECTOR // workload.common.island_count, 1) if self.is_on_line else 1

    @property
    def _shapes(self) -> tuple[int, int, int]:
        return self.arena.pucks, self.arena.steps, self.arena.rays
