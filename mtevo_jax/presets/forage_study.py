"""The settings of a study that runs NEAT in the foraging world."""

import statistics
from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from mtevo_jax.evolvers.neat.settings import MAX_POPULATION, NEATSettings
from mtevo_jax.inputs.code import Code, structure_of
from mtevo_jax.inputs.model import AnyCase, Model, Whole
from mtevo_jax.networks.graph.file import MAX_NODES
from mtevo_jax.study.settings import Condition, Migration, Replicates, Study
from mtevo_jax.study.stages import MAX_STAGES, Generations, StageSettings
from mtevo_jax.worlds.foraging.settings import SENSES, TaskName, WorldSettings

if TYPE_CHECKING:
    from mtevo_jax.study.plan import RunPlan

MAX_TRIALS = 100_000  # in a generation
LANES_ON_A_CORE = 256  # enough that the larger networks share a vector
LANES_IN_A_VECTOR = 16
STEPS_IN_A_BATCH = 26_000_000

Robots = Annotated[Whole, Field(ge=1, le=MAX_POPULATION)]


class EvaluationSettings(Model):
    mode: Annotated[Literal["on-line", "fresh"], AnyCase] = "on-line"
    trials: Annotated[Whole, Field(ge=1, le=MAX_TRIALS)] = 1
    retest_trials: Annotated[Whole, Field(ge=1, le=MAX_TRIALS)] = 100

    @model_validator(mode="after")
    def _one_trial_on_line(self) -> Self:
        if self.mode == "on-line" and self.trials > 1:
            raise ValueError("on-line, a controller gets one trial; for more, set mode = 'fresh'")
        return self


class ForageStage(StageSettings):
    task: TaskName


class ForageCondition(Condition):
    usual_task: ClassVar[str] = "deliver"

    generations: Generations = 200
    stages: Annotated[list[ForageStage], Field(min_length=1, max_length=MAX_STAGES)]  # type: ignore[assignment]
    setting: Annotated[Whole, Field(ge=0)] | None = None  # a label, for runs.csv
    robots: Robots = 1
    migration: Migration = "random-peer"
    arena: WorldSettings = WorldSettings()
    neat: NEATSettings = NEATSettings()
    evaluation: EvaluationSettings = EvaluationSettings()

    @classmethod
    def prepare(cls, table: dict[str, Any]) -> dict[str, Any]:
        return super().prepare({"stages": [cls.usual_task]} | table)

    @model_validator(mode="after")
    def _can_run(self) -> Self:
        if self.robots > self.neat.population:
            raise ValueError(
                f"{self.name} has {self.robots} robots but only {self.neat.population} controllers "
                "to share; lower robots, or raise neat.population"
            )
        if (trials := self.neat.population * self.evaluation.trials) > MAX_TRIALS:
            raise ValueError(
                f"a generation has {trials:,} trials, past the limit of {MAX_TRIALS:,}; "
                "lower neat.population or evaluation.trials"
            )
        return self

    @property
    def more_scores(self) -> list[str]:
        return [*super().more_scores, "setting", "robots"]

    @property
    def own_code(self) -> list[Code]:
        return [self.migration] if isinstance(self.migration, Code) else []

    def name_with(self, robots: int) -> str:
        return f"{self.name}-robots-{robots}"

    def with_robots(self, robots: int) -> Self:
        """Under a name of its own, so with fresh seeds even for the same number."""
        changes = {"name": self.name_with(robots), "robots": robots}
        return self.model_validate(dict(self) | changes)

    def plan(self, seed: int, replicate: int) -> "RunPlan":
        from mtevo_jax.presets.forage_runs import plan_run

        return plan_run(self, seed, replicate)

    def structure(self, stage: StageSettings) -> Hashable:
        trials = self.evaluation.mode, self.evaluation.trials
        world = self.arena.pucks, self.arena.steps, self.arena.rays
        return (
            stage.task,
            stage.until is None,
            structure_of(self.migration),
            self.robots,
            self.neat.population,
            trials,
            world,
        )

    def shared_kernel(self) -> Hashable:
        """On-line, a robot's trials follow one another, so a card has room for many more robots."""
        if self.evaluation.mode != "on-line" or any(s.until is not None for s in self.stages):
            return None
        stages = tuple((stage.task, stage.generations) for stage in self.stages)
        return stages, self.arena.pucks, self.arena.steps, self.arena.rays

    def runs_on_a_core(self, runs: int) -> int:
        online = self.evaluation.mode == "on-line"
        # A batch's generation should end well within a turn.
        brief = STEPS_IN_A_BATCH // (self.neat.population * self.arena.steps)
        return (
            max(min(LANES_ON_A_CORE // self.robots, max(brief, LANES_IN_A_VECTOR)), 1)
            if online
            else 1
        )

    def runs_in_a_vector(self) -> int:
        return min(max(LANES_IN_A_VECTOR // self.robots, 1), self.runs_on_a_core(1))

    def generation_cost(self, stage: StageSettings) -> float:
        return 3e-8 * self.neat.population * self.evaluation.trials * self._work_of_a_trial(stage)

    def _work_of_a_trial(self, stage: StageSettings) -> float:
        """In steps of a network with no hidden nodes."""
        # Networks grow with the rate of new nodes, so this also batches runs of like size.
        return self.arena.steps * (1 + min(self.neat.add_node_rate * stage.generations, 50) / 6)

    def card_costs(self, stage: StageSettings) -> tuple[float, float]:
        """Fitted to the figures from an H100 on the performance page. Breeding's is an estimate."""
        population, work = self.neat.population, self._work_of_a_trial(stage)
        in_turn = population / self.robots if self.evaluation.mode == "on-line" else 1
        breeding = min(3e-4 * population, 0.04)
        return breeding + 5e-6 * in_turn * work, 2e-10 * population * self.evaluation.trials * work

    def concluding_cost(self) -> float:
        return 2e-3 + 8e-8 * self.evaluation.retest_trials * self.arena.steps

    def compiling_cost(self) -> float:
        return 20

    def bytes_per_run(self) -> int:
        online = self.evaluation.mode == "on-line"
        lanes = self.robots if online else self.neat.population * self.evaluation.trials
        generations = sum(stage.generations for stage in self.stages)
        slots = min(24 + 2 * self.neat.add_node_rate * generations, MAX_NODES)
        per_genome = 600 * slots + 16 * self.neat.population
        per_lane = 12 * slots * (slots + SENSES)
        return int(self.neat.population * per_genome + lanes * per_lane) + self.history_bytes()


class SecondPhase(Model):
    """The conditions with these ranks in mean `best` are run again, with each number of robots."""

    ranks: Annotated[list[Annotated[Whole, Field(ge=1)]], Field(min_length=1)]
    robots: Annotated[list[Robots], Field(min_length=1)] = Field(default=[1, 2, 4])


class ForageStudy(Study):
    headline: ClassVar[tuple[str, ...]] = ("best", "mean", "retest")
    scores: ClassVar[tuple[str, ...]] = headline

    world: Annotated[Literal["foraging"], AnyCase] = "foraging"
    replicates: Replicates = 20
    generations: Generations = 200
    conditions: Annotated[list[ForageCondition], Field(min_length=1)]  # type: ignore[assignment]
    robots: Robots = 1
    arena: WorldSettings = WorldSettings()
    neat: NEATSettings = NEATSettings()
    evaluation: EvaluationSettings = EvaluationSettings()
    second_phase: SecondPhase | None = None

    @property
    def first_phase(self) -> list[ForageCondition]:
        later = (
            [f"-robots-{robots}" for robots in self.second_phase.robots]
            if self.second_phase
            else []
        )
        return [c for c in self.conditions if not c.name.endswith(tuple(later))]

    @model_validator(mode="after")
    def _second_phase_can_run(self) -> Self:
        if self.second_phase and (most := max(self.second_phase.robots)) > 1:
            for condition in self.first_phase:
                if most > condition.neat.population:
                    raise ValueError(
                        f"second_phase has {most} robots but {condition.name} has only "
                        f"{condition.neat.population} controllers to share; lower "
                        "second_phase.robots"
                    )
        return self

    def choose(self, rows: Sequence[Mapping[str, Any]]) -> dict[str, int]:
        if self.second_phase is None:
            return {}
        scores: dict[str, list[float]] = {condition.name: [] for condition in self.first_phase}
        for row in rows:
            scores.get(row["condition"], []).append(row["best"])
        ranking = sorted(scores, key=lambda name: -statistics.fmean(scores[name]))
        return {
            name: rank for rank, name in enumerate(ranking, 1) if rank in self.second_phase.ranks
        }

    def placeholders(self) -> list[str]:
        ranks = set(self.second_phase.ranks if self.second_phase else [])
        return [c.name for rank, c in enumerate(self.first_phase, 1) if rank in ranks]

    def later_conditions(self, chosen: Sequence[str]) -> list[ForageCondition]:
        numbers = dict.fromkeys(self.second_phase.robots if self.second_phase else [])
        by_name = {condition.name: condition for condition in self.first_phase}
        return [by_name[name].with_robots(n) for name in chosen if name in by_name for n in numbers]
