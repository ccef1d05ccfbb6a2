"""A user's own Problems in a study: `world = "own"`."""

from collections.abc import Mapping
from typing import Annotated, ClassVar

from pydantic import Field

from mtevo_jax.inputs.code import Code
from mtevo_jax.inputs.model import Whole
from mtevo_jax.networks.files import MAX_NEURONS
from mtevo_jax.study.condition import Condition, Defaults, Measures, WorldSettings
from mtevo_jax.study.settings import CommonSettings, Named, TaskKey, check_task

Size = Annotated[Whole, Field(ge=1, le=MAX_NEURONS)]


class OwnWorld(WorldSettings):
    """The tasks are the Problems under `tasks`."""

    name: ClassVar[str] = "own"
    defaults: ClassVar[Defaults] = Defaults(
        needs_stages=True, evolver=None, networks=("arrays", "graph"), arena_table=None
    )
    setup: ClassVar[str] = "mtevo_jax.worlds.own.setup:OwnSetup"
    report: ClassVar[str] = "mtevo_jax.worlds.own.report:REPORT"

    tasks: Named[Code]
    """By name: a Problem, or a class or function that makes one. If that takes a `seed`, it gets
    one for each replicate."""
    validation: TaskKey | None = None
    """A task on which each champion is also scored."""
    retests: Annotated[Whole, Field(ge=1, le=10_000)] = 10
    """Evaluations of the champion, alone, on a problem that is not deterministic."""
    inputs: Size | None = None
    """A network's number of inputs, if the problems take networks."""
    outputs: Size | None = None
    """Such a network's number of outputs."""

    @property
    def title(self) -> str:
        return " and ".join(dict.fromkeys(code.code for code in self.tasks.values()))

    def task_title(self, task: str) -> str:
        return self.tasks[task].code if task == Defaults.task else super().task_title(task)

    @property
    def task_parts(self) -> Mapping[str, None]:
        return dict.fromkeys(self.tasks)

    def measures(self, common: CommonSettings) -> Measures:
        if self.validation:
            return Measures(("best", "train", "validation"))
        return Measures(("best", "train"), ("validation",))

    def own_code(self, common: CommonSettings) -> list[Code]:
        used = {self.validation, *common.trained_on}
        return [code for name, code in self.tasks.items() if name in used]

    def check(self, condition: Condition) -> None:
        if self.validation:
            check_task(self.validation, list(self.tasks))
        network, sizes = condition.network, (self.inputs, self.outputs)
        if network.file is not None and None in sizes:
            raise ValueError(f"a {network.name} network needs its sizes; set inputs and outputs")
        if network.file is None and sizes != (None, None):
            raise ValueError("inputs and outputs are a network's; set network.kind too")
