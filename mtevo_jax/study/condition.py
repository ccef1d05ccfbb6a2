"""One treatment of a study: a world, a network and an evolver, each chosen apart."""

import dataclasses
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from mtevo_jax.core.footprint import Footprint
from mtevo_jax.inputs.code import Code, structure_of
from mtevo_jax.networks.encoding import Encoding
from mtevo_jax.networks.files import SavedNetwork
from mtevo_jax.results.run import START, Position
from mtevo_jax.study.parts import Algorithm, Evaluations, Workload, World
from mtevo_jax.study.settings import CommonSettings, StageSettings

STORING_SECONDS = 1e-4
STORING_SECONDS_PER_BYTE = 7e-9
WORK_TO_STORING = 15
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
        parts = dict(self.world) | {"network": self.network} | self.algorithm.settings()
        return dict(self.common) | parts

    @property
    def kinds(self) -> tuple[type, ...]:
        """Of its network, its evolver, and any that breeds for that."""
        return type(self.network), *map(type, self.algorithm.chain)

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
    def last_length(self) -> int:
        """The generations of its last stage, which are all that a finished run can gain."""
        return self.stages[-1].generations

    @property
    def parts(self) -> list[str]:
        """The part scores that are known to be in its histories."""
        return [*self.world.parts, *self.common.links.parts]

    def parts_of(self, stage: StageSettings) -> list[str] | None:
        """The part scores that all that stage's tasks have, or None if only a user's code knows."""
        every = [self.world.parts_of(task) for task in stage.tasks]
        if every[0] is None:
            return None
        shared = [name for name in every[0] if all(name in (own or ()) for own in every)]
        return shared + self.common.links.parts

    @property
    def more_scores(self) -> list[str]:
        """Its numbers in runs.csv, besides those of every study in its world."""
        world = self.world
        early = [f"stage_{n}_generations" for n, s in enumerate(self.stages) if s.until is not None]
        return [
            *early,
            *world.more_scores,
            *world.test_columns,
            *self.algorithm.archive_scores,
            *(["hypervolume"] if self.has_front else []),
        ]

    @property
    def scored_columns(self) -> list[str]:
        world = self.world
        return [
            *world.scored_columns(self.common),
            *world.test_columns,
            *self.algorithm.archive_scores,
        ]

    @cached_property
    def evaluations(self) -> Evaluations:
        """Exact, unless it has foreign code."""
        return self.algorithm.evaluations(self.common, self.world.is_noisy)

    @cached_property
    def workload(self) -> Workload:
        grown = self.algorithm.grown_nodes(self.common.longest_stage, self.network)
        counts = self.evaluations
        is_scored_afresh = self.world.is_noisy or len(self.stages) > 1 or self.stages[0].cycle
        return Workload(
            self.common,
            self.network,
            update=self.network.footprint(self.world.ports, grown or 0),
            population=max(counts.first, counts.afresh if is_scored_afresh else 0),
            candidates=counts.later,
            population_key=self.algorithm.population_key,
            has_front=self._needs_the_worlds_parts,
            has_own_code=bool(self.own_code),
            grows_networks=grown is not None,
            needs_descriptors=self._needs_descriptors,
        )

    @property
    def _needs_descriptors(self) -> bool:
        return self.common.descriptors or self.algorithm.needs_descriptors

    @property
    def _needs_the_worlds_parts(self) -> bool:
        """Links give NSGA-II two objectives of their own."""
        links = self.common.links
        selects_on_them = self.algorithm.is_multi_objective and not links.objective
        return selects_on_them or bool(self.common.front.keys() - set(links.parts))

    def checked(self) -> Self:
        """Itself, unless its parts do not go together; then it raises a `ValueError`."""
        self.algorithm.check(self.common, self.network)
        if descriptors := self.world.descriptors:
            self.algorithm.check_dimensions(len(descriptors))
        if self._demand in self._world_footprints:  # a condition like it has passed the rest
            return self
        self.world.check(self.workload)
        if self.network.file is not None and not self.network.own_code:
            genomes = self.evaluations.first + self.algorithm.archive_size
            genes = genomes * self.network.length(self.world.ports)
            if genes > MAX_GENES:
                archive = ", the archive's size" if self.algorithm.archive_size else ""
                raise ValueError(
                    f"the population has {genes:,} genes, past the limit of {MAX_GENES:,}; lower "
                    f"{self.algorithm.population_key}{archive} or the network's size"
                )
        self._check_links()
        self._check_seeds()
        for stage in self.stages:
            parts = self.parts_of(stage)
            if self.algorithm.is_multi_objective and parts is not None and len(parts) < 2:
                if not self.world.parts and not parts:
                    raise ValueError("nsga-ii needs part scores, and this world has none")
                has = "shares fewer" if stage.cycle else "has one"
                raise ValueError(
                    f"nsga-ii needs several part scores, but {stage.label!r} {has}; use both, or a "
                    "mix"
                )
        if parts is not None:
            self.check_front(parts)
        self._stages_in_the_world()
        return self

    def _check_links(self) -> None:
        links, algorithm = self.common.links, self.algorithm
        if links.parts and not self.network.loses_links(self.workload.grows_networks):
            raise ValueError(
                f"links cannot cost, since a {self.network.name} network of this evolver always "
                "has all of them; use network.kind = 'threshold', or evolver = 'neat'"
            )
        if links.objective and not algorithm.takes_objectives:
            raise ValueError(
                "links.objective needs an evolver that selects on several objectives; use "
                "ga.select = 'nsga-ii' or evolver = 'neat', or else set links.penalty"
            )
        if links.penalty and algorithm.is_multi_objective:
            raise ValueError(
                "nsga-ii selects on the part scores, which links.penalty does not change; set "
                "links.objective = true instead"
            )

    def _check_seeds(self) -> None:
        """Their sizes are checked when they are made genomes, since code may decide those."""
        if (seeds := self.common.start_from) is None:
            return
        for name, data in zip(seeds.names, seeds.networks, strict=True):
            kind = SavedNetwork(name, data).word("kind") or "threshold"
            if kind != self.network.file_kind:
                raise ValueError(
                    f"start_from: {name} is of the kind {kind[:40]!r}, but this condition's "
                    f"networks are {self.network.file_kind!r}; change network.kind or the evolver"
                )

    def check_front(self, parts: list[str]) -> None:
        """`parts` are those of the last stage."""
        if unknown := sorted(self.common.front.keys() - set(parts)):
            raise ValueError(f"front names {unknown[0]!r}, but the last stage's parts are {parts}")

    def changed(self, **common: Any) -> Self:
        return dataclasses.replace(self, common=self.common.model_copy(update=common))

    def lengthened(self, generations: int) -> Self:
        stages = [stage.with_generations(generations) for stage in self.stages]
        longer = self.changed(generations=generations, stages=stages)
        longer.common.check_validations()
        return longer

    def with_last_length(self, generations: int) -> Self:
        *earlier, last = self.stages
        return self.changed(stages=[*earlier, last.with_generations(generations)])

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
        grown = algorithm.grown_nodes(self.common.longest_stage, self.network)
        needs = algorithm.is_multi_objective, algorithm.archive_size, self._needs_descriptors
        return self.evaluations, grown, needs, bool(self.own_code)

    def _stages_in_the_world(self) -> list[Footprint]:
        if (demand := self._demand) not in self._world_footprints:
            self._world_footprints[demand] = list(map(self._in_the_world, self.stages))
        return self._world_footprints[demand]

    def _in_the_world(self, stage: StageSettings) -> Footprint:
        common, workload, seeds = self.common, self.workload, self.common.start_from
        structure = (
            (tuple(stage.tasks), stage.every, stage.until is None),
            (common.robots, common.islands, structure_of(common.migration)),
            (bool(common.links.parts), common.links.objective, seeds and seeds.count),
            (workload.update.structure, workload.needs_descriptors),
        )
        turns = [self.world.footprint(workload, task) for task in stage.tasks]
        rescored = workload.population / workload.candidates / stage.every if stage.every else 0
        return Footprint(structure) + Footprint.in_turns(turns, 1 + rescored)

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

    def validations(self) -> int:
        """The times that a run is validated along its way."""
        every = self.common.validate_every
        return sum(stage.generations // every + 1 for stage in self.stages) if every else 0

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
        """Only the world's own problems can share one, in runs that never stop to be validated."""
        common = self.common
        if self._needs_descriptors:
            return None
        if common.links.parts or common.validate_every or any(one.cycle for one in self.stages):
            return None
        return self.world.shared_kernel(self.workload)

    def state_bytes(self) -> int:
        """Roughly the size of a run's last state, before it is compressed."""
        copies = 2 if self.workload.grows_networks else 1  # with the species' representatives
        genomes = copies * (self.workload.population + 2) + self.algorithm.archive_size
        return genomes * self.workload.update.bytes

    def is_worth_a_last_state(self) -> bool:
        """A run so brief that storing its state would slow it is simply done again."""
        storing = STORING_SECONDS + self.state_bytes() * STORING_SECONDS_PER_BYTE
        return self.is_opaque or self.cost() > WORK_TO_STORING * storing

    def runs_on_a_core(self, runs: int) -> int:
        return self.world.runs_on_a_core(self.workload, runs, self.cost())

    def runs_in_a_vector(self) -> int:
        return self.world.runs_in_a_vector(self.workload)


def ends_of(conditions: Iterable[Condition]) -> dict[str, Position]:
    """By name, where each one's runs end."""
    return {one.name: Position(len(one.stages) - 1, one.last_length) for one in conditions}
