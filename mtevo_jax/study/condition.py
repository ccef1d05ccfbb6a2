"""One treatment of a study: a world, a network and an evolver, each chosen apart."""

import dataclasses
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from mtevo_jax.core.footprint import Footprint
from mtevo_jax.inputs.code import Code, structure_of
from mtevo_jax.networks.encoding import Encoding
from mtevo_jax.results.run import START, Position
from mtevo_jax.study.parts import Algorithm, Evaluations, Workload, World
from mtevo_jax.study.settings import CommonSettings, StageSettings

MAX_GENES = 500_000_000  # in a population; they are counted in 32 bits


@dataclass(frozen=True)
class Condition:
    common: CommonSettings
    world: World
    network: Encoding
    algorithm: Algorithm

    def __getstate__(self) -> dict[str, Any]:
        """A worker is sent its parts, and none of what has been worked out from them."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    @property
    def name(self) -> str:
        return self.common.name

    @property
    def stages(self) -> list[StageSettings]:
        return self.common.stages

    def settings(self) -> dict[str, Any]:
        """By their keys in a study file."""
        return (
            dict(self.common) | dict(self.world) | {"network": self.network} | dict(self.algorithm)
        )

    @cached_property
    def own_code(self) -> list[Code]:
        migration = [self.common.migration] if isinstance(self.common.migration, Code) else []
        of_the_world = self.world.own_code(self.common)
        return [*self.algorithm.own_code, *migration, *of_the_world, *self.network.own_code]

    @property
    def has_foreign_code(self) -> bool:
        """Whether a run depends on code from outside this package: a user's, or a library's."""
        return bool(self.own_code) or self.algorithm.is_foreign

    @property
    def is_opaque(self) -> bool:
        """Whether its shapes are unknown until it is built, so that it batches with no other."""
        return self.world.is_opaque or self.algorithm.is_opaque

    @property
    def has_front(self) -> bool:
        return bool(self.common.front) or self.algorithm.is_multi_objective

    @property
    def more_scores(self) -> list[str]:
        """Its numbers in runs.csv, besides those of every study in its world."""
        early = [f"stage_{n}_generations" for n, s in enumerate(self.stages) if s.until is not None]
        return [*early, *self.world.more_scores, *(["hypervolume"] if self.has_front else [])]

    @property
    def scored_columns(self) -> list[str]:
        return list(self.world.scored_columns(self.common))

    @cached_property
    def evaluations(self) -> Evaluations:
        """Exact, unless it has foreign code."""
        return self.algorithm.evaluations(self.common, self.world.is_noisy)

    @cached_property
    def workload(self) -> Workload:
        grown = self.algorithm.grown_nodes(self.common.longest_stage)
        return Workload(
            self.common,
            self.network,
            update=self.network.footprint(self.world.ports, grown or 0),
            population=self.evaluations.first,
            candidates=self.evaluations.later,
            population_key=self.algorithm.population_key,
            has_front=self.has_front,
            has_own_code=bool(self.own_code),
            grows_networks=grown is not None,
        )

    def checked(self) -> Self:
        """Itself, unless its parts do not go together; then it raises a `ValueError`."""
        self.algorithm.check(self.common, self.network)
        if self._demand in self._world_footprints:  # a condition like it has passed the rest
            return self
        self.world.check(self.workload)
        if self.network.file is not None and not self.network.own_code:
            genes = self.evaluations.first * self.network.length(self.world.ports)
            if genes > MAX_GENES:
                raise ValueError(
                    f"the population has {genes:,} genes, past the limit of {MAX_GENES:,}; lower "
                    f"{self.algorithm.population_key} or the network's size"
                )
        for task in (stage.task for stage in self.stages):
            parts = self.world.parts_of(task)
            if self.algorithm.is_multi_objective and parts is not None and len(parts) < 2:
                raise ValueError(
                    f"nsga-ii needs several part scores, but {task!r} has one; use both, or a mix"
                )
        if parts is not None:
            self.check_front(parts)
        self._stages_in_the_world()
        return self

    def check_front(self, parts: list[str]) -> None:
        """`parts` are those of the last stage."""
        if unknown := sorted(self.common.front.keys() - set(parts)):
            raise ValueError(f"front names {unknown[0]!r}, but the last stage's parts are {parts}")

    def changed(self, **common: Any) -> Self:
        return dataclasses.replace(self, common=self.common.model_copy(update=common))

    def lengthened(self, generations: int) -> Self:
        stages = [stage.model_copy(update={"generations": generations}) for stage in self.stages]
        return self.changed(generations=generations, stages=stages)

    def name_with(self, robots: int) -> str:
        return f"{self.name}-robots-{robots}"

    def with_robots(self, robots: int) -> Self:
        """Under a name of its own, so with fresh seeds even for the same number."""
        changes = {"name": self.name_with(robots), "robots": robots}
        common = self.common.model_validate(dict(self.common) | changes)
        return dataclasses.replace(self, common=common).checked()

    @cached_property
    def footprints(self) -> list[Footprint]:
        """Of one generation of each stage."""
        breeding = self.algorithm.footprint(self.workload)
        return [footprint + breeding for footprint in self._stages_in_the_world()]

    def sharing(self, world_footprints: dict[Hashable, list[Footprint]]) -> Self:
        """Work those out once for all that differ only in their names and evolvers' settings."""
        vars(self)["_world_footprints"] = world_footprints
        return self

    @cached_property
    def _world_footprints(self) -> dict[Hashable, list[Footprint]]:
        """Of each stage, by `_demand`."""
        return {}

    @cached_property
    def _demand(self) -> Hashable:
        """All that the evolver's settings can change for the world."""
        algorithm = self.algorithm
        grown = algorithm.grown_nodes(self.common.longest_stage)
        return self.evaluations, grown, algorithm.is_multi_objective, bool(self.own_code)

    def _stages_in_the_world(self) -> list[Footprint]:
        if (demand := self._demand) not in self._world_footprints:
            common, workload = self.common, self.workload
            islands = common.robots, common.islands, structure_of(common.migration)
            self._world_footprints[demand] = [
                Footprint((stage.task, stage.until is None, islands, workload.update.structure))
                + self.world.footprint(workload, stage)
                for stage in self.stages
            ]
        return self._world_footprints[demand]

    @cached_property
    def programs(self) -> tuple[Hashable, ...]:
        """Stages with equal values differ only in traced data, and share a compiled program."""
        return tuple(footprint.structure for footprint in self.footprints)

    def cost(self, since: Position = START) -> float:
        """Roughly the seconds on one core for the generations after that one."""
        later = list(zip(self.stages, self.footprints, strict=True))[since.stage :]
        whole = sum((stage.generations + 1) * each.seconds for stage, each in later)
        return whole - (since.generation + 1) * later[0][1].seconds

    def card_cost(self, width: int) -> float:
        """Seconds on a card for a whole batch of that width."""
        return sum(
            (stage.generations + 1) * (each.card_seconds + width * each.card_seconds_per_run)
            for stage, each in zip(self.stages, self.footprints, strict=True)
        )

    def concluding_cost(self) -> float:
        return self.footprints[-1].concluding_seconds

    def compiling_cost(self) -> float:
        return self.footprints[-1].compiling_seconds

    def bytes_per_run(self) -> int:
        """Roughly the device memory that a run needs, with its history."""
        history = 100 * (1000 + sum(stage.generations for stage in self.stages))
        return max(footprint.bytes for footprint in self.footprints) + history

    def keeps_a_card_waiting(self, width: int) -> bool:
        """Whether the host's work on such a batch is long enough to be worth overlapping."""
        return width * self.concluding_cost() > 0.2 * self.card_cost(width)

    def shared_kernel(self) -> Hashable:
        return self.world.shared_kernel(self.workload)

    def runs_on_a_core(self, runs: int) -> int:
        return self.world.runs_on_a_core(self.workload, runs, self.cost())

    def runs_in_a_vector(self) -> int:
        return self.world.runs_in_a_vector(self.workload)
