"""A user's world as a part of a study: `world = "file.py:name"`."""

from typing import Any, ClassVar

from mtevo_jax.core.footprint import Footprint
from mtevo_jax.inputs.code import Code
from mtevo_jax.inputs.model import plain_keys
from mtevo_jax.networks.ports import Ports
from mtevo_jax.study.course import Course
from mtevo_jax.study.parts import Workload, World
from mtevo_jax.study.settings import CommonSettings, check_task
from mtevo_jax.worlds.custom.settings import CustomRules, CustomSettings

MAX_ROBOTS = 2_000_000  # population times trials
# Only its code knows the true figures.
GUESSED_PORTS = Ports.numbered(8, 2)
GUESSED_STEPS = 200


class CustomWorld(CustomSettings, World):
    """The tasks are `task` and those under `tasks`."""

    name: ClassVar[str] = "custom"
    report: ClassVar[str] = "mtevo_jax.worlds.custom.report:REPORT"
    viewer: ClassVar[str] = "mtevo_jax.worlds.custom.viewer:open_network"
    rules: ClassVar[type[CustomRules]] = CustomRules
    headline: ClassVar[tuple[str, ...]] = ("train", "validation")
    scores: ClassVar[tuple[str, ...]] = headline
    is_opaque: ClassVar[bool] = True

    @property
    def ports(self) -> Ports:
        return GUESSED_PORTS

    @property
    def is_noisy(self) -> bool:
        return self.evaluation.mode == "fresh"

    @classmethod
    def basis_of_the_test_arena(cls, shared: dict[str, Any]) -> Any:
        world = plain_keys(given) if isinstance(given := shared["world"], dict) else {}
        return {key: value for key, value in world.items() if key != "code"}

    def own_code(self, common: CommonSettings) -> list[Code]:
        return [self.world]

    def check(self, workload: Workload) -> None:
        super().check(workload)
        for task in workload.common.trained_on:
            check_task(task, [self.usual_task, *self.tasks])
        if any("code" in changes for changes in (*self.tasks.values(), self.test_arena or {})):
            raise ValueError(
                "a task or test changes the world's settings, and cannot name other code"
            )
        workload.check_size(self.evaluation.trials, "trials", MAX_ROBOTS, "evaluation.trials")

    def course(self, workload: Workload, seed: int, replicate: int) -> Course:
        from mtevo_jax.worlds.custom.course import CustomCourse

        return CustomCourse(self, workload, seed, replicate)

    def footprint(self, workload: Workload, task: str) -> Footprint:
        robots = workload.candidates * self.evaluation.trials
        seconds = robots * GUESSED_STEPS * (1e-8 + workload.update.seconds)
        return Footprint(
            (self.code_for(task).structure, self.evaluation.mode, self.evaluation.trials),
            seconds,
            card_seconds=1e-3,
            card_seconds_per_run=seconds / 150,
            bytes=2**22 + 100 * robots,
            compiling_seconds=3,
            concluding_seconds=0.01,
        )
