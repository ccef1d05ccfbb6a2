"""The settings of a study that runs the GA in the grid world."""

import itertools
from collections.abc import Hashable
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from mtevo_jax.grid.rules import (
    MOST_HIDDEN,
    MOTORS,
    SENSES,
    STEPS,
    TaskName,
    TaskWeights,
    UpdatesPerStep,
)
from mtevo_jax.grid.scenario import Scenario
from mtevo_jax.grid.suite import ArenaSettings
from mtevo_jax.inputs.model import AnyCase, Model, Number, Probability, Whole
from mtevo_jax.study.settings import MOST_STAGES, Condition, StageSettings, Study

if TYPE_CHECKING:
    from mtevo_jax.study.plan import RunPlan

MOST_POPULATION = 100_000
MOST_GENES = 500_000_000  # in a population; they are counted in 32 bits
MOST_ROBOTS = 2_000_000  # population times episodes


class NetworkSettings(Model):
    hidden: Annotated[Whole, Field(ge=0, le=MOST_HIDDEN)] = 22
    link_density: Probability = 0.1
    updates_per_step: UpdatesPerStep = 1


class GASettings(Model):
    population: Annotated[Whole, Field(ge=2, le=MOST_POPULATION)] = 100
    crossover_rate: Probability = 0.9
    mutation_rate: Probability = 0.01
    mutation_per: Annotated[Literal["gene", "child"], AnyCase] = "gene"
    newcomer_share: Annotated[Number, Field(ge=0, lt=1)] = 0.1

    @property
    def newcomers(self) -> int:
        return min(round(self.newcomer_share * self.population), self.population - 1)


class GridStage(StageSettings):
    task: TaskName


class GridCondition(Condition):
    parts: ClassVar[tuple[str, ...]] = ("climb", "avoid")
    usual_task: ClassVar[str] = "both"

    # Juxtaposed: each stage evolves a network of its own, and the two champions are joined.
    method: Annotated[Literal["curriculum", "juxtaposed"], AnyCase] = "curriculum"
    stages: Annotated[list[GridStage], Field(min_length=1, max_length=MOST_STAGES)]  # type: ignore[assignment]
    arena: ArenaSettings = ArenaSettings()
    network: NetworkSettings = NetworkSettings()
    ga: GASettings = GASettings()
    task_weights: TaskWeights = TaskWeights()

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
    def _can_be_joined(self) -> Self:
        if self.method == "juxtaposed":
            if sorted(stage.task for stage in self.stages) != ["avoid", "climb"]:
                raise ValueError("the method 'juxtaposed' needs stages = ['climb', 'avoid']")
            if self.network.hidden > (most := MOST_HIDDEN // 2 - MOTORS):
                raise ValueError(f"each juxtaposed network may have {most} hidden neurons at most")
        return self

    @model_validator(mode="after")
    def _can_run(self) -> Self:
        if (genes := self.ga.population * self.genes) > MOST_GENES:
            raise ValueError(
                f"the population has {genes:,} genes, past the limit of {MOST_GENES:,}; "
                "lower ga.population or network.hidden"
            )
        if (robots := self.ga.population * self.arena.most_episodes) > MOST_ROBOTS:
            raise ValueError(
                f"a generation has {robots:,} episodes, past the limit of {MOST_ROBOTS:,}; "
                "lower ga.population or the number of starts"
            )
        if isinstance(self.arena.scenario, Scenario):
            for stage in self.stages:
                self.arena.scenario.check_suits(stage.task)
        return self

    def plan(self, seed: int, replicate: int) -> "RunPlan":
        from mtevo_jax.presets.grid_runs import plan_run

        return plan_run(self, seed, replicate)

    def structure(self, stage: StageSettings) -> Hashable:
        arena, network, ga = self.arena, self.network, self.ga
        maps = arena.shape, arena.layouts_of(stage.task), arena.episodes(stage.task)
        breeding = ga.population, ga.newcomers, ga.mutation_per
        return stage.task, self.method, maps, network.hidden, network.updates_per_step, breeding

    def generation_cost(self, stage: StageSettings) -> float:
        updates = (
            self.arena.episodes(stage.task) * STEPS[stage.task] * self.network.updates_per_step
        )
        breeding = 150  # as long as this many updates of a network
        lanes = max(self.ga.population, 50)  # a vector costs the same however full it is
        return 3.4e-12 * lanes * max(self.genes, 400) * (updates + breeding)

    def compiling_cost(self) -> float:
        return 6 + self.network.hidden / 20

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
