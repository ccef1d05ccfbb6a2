"""The settings of a study that runs the GA in the grid world."""

import itertools
import math
from collections.abc import Hashable
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from mtevo_jax.evolvers.ga.settings import GASettings
from mtevo_jax.inputs.code import Code, structure_of
from mtevo_jax.inputs.model import AnyCase, Model, Number, Probability, Whole
from mtevo_jax.study.settings import Condition, Migration, Study
from mtevo_jax.study.stages import MAX_STAGES, Named, NamedStage, StageSettings, check_task
from mtevo_jax.worlds.grid.rules import (
    MAX_HIDDEN,
    MOTORS,
    SENSES,
    STEPS,
    TaskWeights,
    UpdatesPerStep,
)
from mtevo_jax.worlds.grid.suite import ArenaSettings

if TYPE_CHECKING:
    from mtevo_jax.study.plan import RunPlan

RESERVED = ("scenario",)  # it would clash with a column of runs.csv
MAX_GENES = 500_000_000  # in a population; they are counted in 32 bits
MAX_ROBOTS = 2_000_000  # population times episodes
BATCH_SECONDS = 0.25
MAX_RUNS_ON_A_CORE = 64


class NetworkSettings(Model):
    hidden: Annotated[Whole, Field(ge=0, le=MAX_HIDDEN)] = 22
    link_density: Probability = 0.1
    updates_per_step: UpdatesPerStep = 1


Robots = Annotated[Whole, Field(ge=1, le=1000)]
Weights = Annotated[Named[Annotated[Number, Field(ge=0, le=1e9)]], Field(min_length=1)]


class GridCondition(Condition):
    usual_task: ClassVar[str] = "both"

    # Juxtaposed: each stage evolves a network of its own, and the two champions are joined.
    method: Annotated[Literal["curriculum", "juxtaposed"], AnyCase] = "curriculum"
    stages: Annotated[list[NamedStage], Field(min_length=1, max_length=MAX_STAGES)]  # type: ignore[assignment]
    robots: Robots = 1
    migration: Migration = "random-peer"
    arena: ArenaSettings = ArenaSettings()
    network: NetworkSettings = NetworkSettings()
    ga: GASettings = GASettings()
    task_weights: TaskWeights = TaskWeights()
    tasks: Named[Code] = Field(default={})
    mixes: Named[Weights] = Field(default={})

    @property
    def parts(self) -> list[str]:
        return ["climb", "avoid", *sorted(self.tasks)]

    @property
    def more_scores(self) -> list[str]:
        own = [f"{name}_{part}" for name in GridStudy.headline for part in sorted(self.tasks)]
        return super().more_scores + own + ["hypervolume"] * (self.ga.select == "nsga-ii")

    @property
    def own_code(self) -> list[Code]:
        parts = [self.ga.select, self.ga.mutate, self.migration, *self.tasks.values()]
        return [part for part in parts if isinstance(part, Code)]

    @property
    def has_own_tasks(self) -> bool:
        return bool(self.tasks or self.mixes)

    def shares(self, task: str) -> dict[str, float]:
        """The tasks that it is made of, with weights that add up to 1."""
        weights = self.mixes.get(task, {task: 1})
        return {name: weights[name] / math.fsum(weights.values()) for name in sorted(weights)}

    def weightless(self, task: str) -> tuple[int, ...]:
        """The places in `shares` of the tasks whose weight is 0."""
        return tuple(n for n, share in enumerate(self.shares(task).values()) if share == 0)

    def needs_a_hill(self, task: str) -> bool:
        return bool(self.shares(task).keys() & {"climb", "both"})

    @property
    def validation_task(self) -> str:
        return "both" if self.final_task in STEPS else self.final_task

    @property
    def genes(self) -> int:
        neurons = self.network.hidden + MOTORS
        return neurons * (len(SENSES) + neurons)

    @property
    def final_task(self) -> str:
        """What the champion's training quality is measured on."""
        return "both" if self.method == "juxtaposed" else self.stages[-1].task

    @property
    def champion_hidden(self) -> int:
        hidden = self.network.hidden
        return 2 * (hidden + MOTORS) if self.method == "juxtaposed" else hidden

    @model_validator(mode="after")
    def _has_its_tasks(self) -> Self:
        names = [*STEPS, *self.tasks, *self.mixes]
        for name in (name for name in names if names.count(name) > 1 or name in RESERVED):
            raise ValueError(f"the name {name!r} is taken; give the task another")
        for name, weights in self.mixes.items():
            for task in weights:
                check_task(task, [*STEPS, *self.tasks])
            if not any(weights.values()):
                raise ValueError(f"every weight of mixes.{name} is 0; make one positive")
            if "both" in weights and weights.keys() & {"climb", "avoid"}:
                raise ValueError(f"mixes.{name} has both, and one of its parts again; keep either")
        for task in (stage.task for stage in self.stages):
            check_task(task, names)
            if self.arena.is_flat and self.needs_a_hill(task):
                raise ValueError(
                    f"the task {task!r} needs a hill, but heights is flat; vary the heights, or "
                    "use the task 'avoid'"
                )
            if self.ga.select == "nsga-ii" and len(self.shares(task)) < 2 and task != "both":
                raise ValueError(
                    f"nsga-ii needs several part scores, but {task!r} has one; use both, or a mix"
                )
        if self.tasks and self.arena.is_fresh:
            raise ValueError(
                "your own tasks are laid out beforehand, so the scenario cannot be fresh"
            )
        return self

    @model_validator(mode="after")
    def _can_be_joined(self) -> Self:
        if self.method == "juxtaposed":
            if sorted(stage.task for stage in self.stages) != ["avoid", "climb"]:
                raise ValueError("the method 'juxtaposed' needs stages = ['climb', 'avoid']")
            if self.tasks or self.arena.is_fresh:
                raise ValueError("the method 'juxtaposed' takes no own tasks or fresh scenarios")
            if self.network.hidden > (most := MAX_HIDDEN // 2 - MOTORS):
                raise ValueError(f"each juxtaposed network may have {most} hidden neurons at most")
        return self

    @model_validator(mode="after")
    def _can_run(self) -> Self:
        if (genes := self.ga.population * self.genes) > MAX_GENES:
            raise ValueError(
                f"the population has {genes:,} genes, past the limit of {MAX_GENES:,}; "
                "lower ga.population or network.hidden"
            )
        if (robots := self.ga.population * self.arena.most_episodes) > MAX_ROBOTS:
            raise ValueError(
                f"a generation has {robots:,} episodes, past the limit of {MAX_ROBOTS:,}; "
                "lower ga.population or the number of starts"
            )
        if 2 * self.robots > self.ga.population:
            raise ValueError(
                f"{self.robots} robots need two controllers each; lower robots, or raise "
                "ga.population"
            )
        return self

    def plan(self, seed: int, replicate: int) -> "RunPlan":
        from mtevo_jax.presets.grid_runs import plan_run

        return plan_run(self, seed, replicate)

    def structure(self, stage: StageSettings) -> Hashable:
        arena, network, ga = self.arena, self.network, self.ga
        maps = arena.shape, arena.layouts_of(stage.task), arena.episodes(stage.task)
        breeding = (
            ga.population,
            ga.newcomer_share,
            ga.mutation_per,
            ga.tournament_size,
            ga.elite_share,
        )
        operators = tuple(map(structure_of, (ga.select, ga.mutate, self.migration)))
        members = tuple(self.shares(stage.task)), self.weightless(stage.task)
        task = stage.task, members, stage.until is None, arena.is_fresh
        own = tuple((name, code.structure) for name, code in sorted(self.tasks.items()))
        sizes = network.hidden, network.updates_per_step, self.robots
        return task, own, self.method, maps, sizes, breeding, operators

    def runs_on_a_core(self, runs: int) -> int:
        """Many short runs go together, since handing one over takes longer than running it."""
        # Few do not pay for a program of their own, and a user's code may not bear mapping.
        if runs < MAX_RUNS_ON_A_CORE or self.own_code:
            return 1
        return min(max(int(BATCH_SECONDS / self.cost()), 1), MAX_RUNS_ON_A_CORE)

    def _updates(self, stage: StageSettings) -> int:
        """Of each network, in a generation."""
        steps = self.arena.episodes(stage.task) * STEPS.get(stage.task, 20)
        return steps * self.network.updates_per_step

    def generation_cost(self, stage: StageSettings) -> float:
        breeding = 100  # as long as this many updates of a network
        lanes = max(self.ga.population, 30)  # a vector costs the same however full it is
        return 5e-12 * lanes * max(self.genes, 400) * (self._updates(stage) + breeding)

    def card_costs(self, stage: StageSettings) -> tuple[float, float]:
        """Fitted to the figures from an H100 on the performance page."""
        size, updates = max(self.genes, 400) / 1118, self._updates(stage)
        serial = 8e-7 * size * updates / self.arena.episodes(stage.task)
        return 2.2e-4 + serial, 1.9e-11 * size * self.ga.population * (updates + 330)

    def concluding_cost(self) -> float:
        rows, columns = self.arena.shape
        return 2e-3 + 1e-6 * rows * columns * self.arena.layouts_of("both") + 2e-7 * self.genes

    def compiling_cost(self) -> float:
        return 4

    def bytes_per_run(self) -> int:
        rows, columns = self.arena.shape
        per_robot = 12 * max(STEPS.values()) + 8 * self.network.hidden
        per_network = self.arena.most_episodes * per_robot + 4 * self.genes
        maps = 100 * self.arena.layouts_of("both") * rows * columns
        return self.ga.population * per_network + maps + self.history_bytes()


class GridStudy(Study):
    headline: ClassVar[tuple[str, ...]] = ("train", "validation_1", "validation_2", "validation_3")
    scores: ClassVar[tuple[str, ...]] = tuple(
        name + part for part, name in itertools.product(("", "_climb", "_avoid"), headline)
    )

    world: Annotated[Literal["grid"], AnyCase] = "grid"
    conditions: Annotated[list[GridCondition], Field(min_length=1)]  # type: ignore[assignment]
    arena: ArenaSettings = ArenaSettings()
    network: NetworkSettings = NetworkSettings()
    ga: GASettings = GASettings()
    task_weights: TaskWeights = TaskWeights()
