"""Bare Problems as a part of a study: `world = "own"`."""

from collections.abc import Sequence
from typing import ClassVar

from mtevo_jax.core.footprint import Footprint
from mtevo_jax.inputs.code import Code
from mtevo_jax.study.course import Course
from mtevo_jax.study.parts import Workload, World
from mtevo_jax.study.settings import CommonSettings, check_task
from mtevo_jax.worlds.own.settings import OwnSettings


class OwnWorld(OwnSettings, World):
    """The tasks are the Problems under `tasks`."""

    name: ClassVar[str] = "own"
    report: ClassVar[str] = "mtevo_jax.worlds.own.report:REPORT"
    viewer: ClassVar[None] = None
    rules: ClassVar[None] = None
    headline: ClassVar[tuple[str, ...]] = ("best", "train", "validation")
    scores: ClassVar[tuple[str, ...]] = headline

    needs_stages: ClassVar[bool] = True
    usual_evolver: ClassVar[None] = None
    usual_networks: ClassVar[tuple[str, ...]] = ("arrays", "graph")
    is_opaque: ClassVar[bool] = True

    def scored_columns(self, common: CommonSettings) -> Sequence[str]:
        return self.headline if self.validation else ("best", "train")

    def own_code(self, common: CommonSettings) -> list[Code]:
        used = {self.validation, *common.trained_on}
        return [code for name, code in self.tasks.items() if name in used]

    def check(self, workload: Workload) -> None:
        for task in filter(None, [*workload.common.trained_on, self.validation]):
            check_task(task, list(self.tasks))
        network, sizes = workload.network, (self.inputs, self.outputs)
        if network.file is not None and None in sizes:
            raise ValueError(f"a {network.name} network needs its sizes; set inputs and outputs")
        if network.file is None and sizes != (None, None):
            raise ValueError("inputs and outputs are a network's; set network.kind too")

    def course(self, workload: Workload, seed: int, replicate: int) -> Course:
        from mtevo_jax.worlds.own.course import OwnCourse

        return OwnCourse(self, workload, seed, replicate)

    def footprint(self, workload: Workload, task: str) -> Footprint:
        """Its costs are guesses."""
        structure = self.tasks[task].structure, self.inputs, self.outputs
        return Footprint(
            structure, 9e-4, 9e-4, bytes=3 * 2**22, compiling_seconds=3, concluding_seconds=0.02
        )
