"""A condition of a study, and what its world and its evolver must offer.

The settings of a world, a network and an evolver are models whose fields are keys of a study file.
They name the code that needs JAX as `module:name`, so that only workers import it.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from operator import attrgetter
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import SkipValidation

from mtevo_jax.inputs.code import Code, code_in
from mtevo_jax.inputs.model import Model
from mtevo_jax.networks.files import NetworkSettings, WorldRules
from mtevo_jax.networks.ports import Port, Ports
from mtevo_jax.results.records import START, Position
from mtevo_jax.study.settings import CommonSettings, IslandSettings, StageSettings, check_task

MAX_GENES = 500_000_000  # in a population; they are counted in 32 bits
# A key that chooses a part. The catalogue checks its value.
Choice = SkipValidation[str | Code]
# The task and the settings under which a score is taken. Only scores that agree are compared.
Scoring = dict[str, Hashable]
TASK = "task"
NEEDS_OBJECTIVES = "needs an evolver that selects on several objectives"


class Evaluations(NamedTuple):
    """How many genomes are scored in generation 0, and in each later one."""

    first: int
    later: int
    afresh: int  # when the population is rescored, by a later stage or on a cycle's next task

    def in_stage(self, number: int) -> "Evaluations":
        """The counts for that stage, whose generation 0 rescores the last one's population."""
        return self._replace(first=self.afresh) if number else self

    def by(self, generation: ArrayLike, stage: StageSettings) -> np.ndarray:
        """The stage's evaluations up to the end of that generation, or of each of several."""
        bred = np.asarray(generation, float)
        return self.first + self.afresh * stage.switches_by(bred) + self.later * bred


def scoring_of_code(key: str, code: Code) -> Scoring:
    """What identifies a user's task: its code, and that code's settings."""
    return {f"{key}.code": code.code} | {f"{key}.{k}": value for k, value in code.settings.items()}


@dataclass(frozen=True)
class Defaults:
    """What a study in a world gets unless it says otherwise."""

    task: str = "task"
    needs_stages: bool = False  # whether each listed condition must name its tasks
    generations: int = 100
    replicates: int = 10
    evolver: str | Mapping[str, Any] | None = "ga"  # as in a study file
    networks: tuple[str, ...] = ("dense", "graph")  # the first that suits the evolver is taken
    network: Mapping[str, Any] = field(default_factory=dict)  # the settings of the first of those
    has_team: bool = False  # a user's world is checked later, when a worker has built it
    # `test_arena` starts from this table at the top of the study, except for those keys.
    arena_table: str | None = "arena"
    not_for_tests: tuple[str, ...] = ()


@dataclass(frozen=True)
class Measures:
    """The numbers that a condition's runs give. Each tuple names columns of `runs.csv`."""

    headline: tuple[str, ...] = ("train", "validation")  # an empty one marks a failed run
    others: tuple[str, ...] = ()
    ranked_by: str = "train"  # for a second phase
    # Headline columns that have their own section in the report, with the words for each.
    titles: Mapping[str, str] = field(default_factory=dict)
    parts: tuple[str, ...] = ()  # that every history has a column for, whatever its task
    tracks_champion: bool = False  # whether histories have the column `best_so_far`
    is_noisy: bool = False  # whether a genome's score changes from one evaluation to the next
    since_format: int = 1  # the first format of a folder whose runs gave today's numbers


class WorldSettings(Model):
    """A world's keys in a study."""

    name: ClassVar[str]
    defaults: ClassVar[Defaults] = Defaults()
    rules: ClassVar[type[WorldRules] | None] = None  # its keys in a network's file
    setup: ClassVar[str]  # its `RunSetup`
    report: ClassVar[str]  # its `WorldReport`
    sketch: ClassVar[str | None] = None  # a function of a `Subject`, that gives any `Sketch` of it
    libraries: ClassVar[tuple[str, ...]] = ()  # the packages from outside that it runs

    @property
    def title(self) -> str:
        """What the report calls it."""
        return f"the {self.name} world"

    def task_title(self, task: str) -> str:
        """What a figure calls one of its tasks."""
        return self.title if task == Defaults.task else f"The task “{task}”"

    @property
    def task_parts(self) -> Mapping[str, Sequence[str] | None]:
        """Each task's part scores, or None where only a user's code knows them."""
        raise NotImplementedError

    def measures(self, common: CommonSettings) -> Measures:
        return Measures()

    def own_code(self, common: CommonSettings) -> list[Code]:
        """The user's code that those stages run."""
        return code_in(self)

    def check(self, condition: "Condition") -> None:
        """Raise a `ValueError` for a condition that it cannot run."""

    def retested(self, changes: dict[str, Any]) -> Self:
        """Its settings in a retest, which makes those changes to its tables."""
        return _changed(self, changes)


def _changed(old: Any, new: Any) -> Any:
    if not isinstance(new, dict):
        return new
    inner = {key: _changed(dict(old or {}).get(key), value) for key, value in new.items()}
    return old.with_settings(inner) if isinstance(old, Model) else (old or {}) | inner


@dataclass(frozen=True)
class Subject:
    """What `mtevo draw` is given: a name or a file, or else a study's world and its seed."""

    source: str | None = None
    danger: Sequence[Path] = ()
    world: Any = None
    seed: int = 0


@dataclass(frozen=True)
class Sketch:
    """An arena, as `mtevo draw` shows it."""

    lines: list[str]  # that say what was read
    size: tuple[float, float]  # height and width, in inches
    draw: Callable[[Any], object]  # on a matplotlib figure
    files: Mapping[str, Callable[[], str]]  # by suffix, the arena as a file of its world's own


@dataclass(frozen=True)
class EvolverContext:
    """What an evolver is built for."""

    network: NetworkSettings
    ports: Ports
    islands: IslandSettings = field(default_factory=IslandSettings)
    is_noisy: bool = False
    by_fronts: bool = False  # whether it must select on the part scores
    seed: int = 0  # for a user's evolver that takes one
    descriptors: tuple[Port, ...] = ()
    qd_offset: float = 0.0


class BuiltEvolver(NamedTuple):
    evolver: Any
    decode: Callable[[Any], Any] | None = None  # None if its genomes are the networks
    layout: Mapping[str, Any] = {}  # what a stored archive says of its cells


class EvolverSettings(Model):
    """An evolver's keys in a study."""

    name: ClassVar[str]
    builder: ClassVar[str]  # a function of these settings and an `EvolverContext`
    population_key: ClassVar[str]
    default_networks: ClassVar[tuple[str, ...]] = ("dense", "arrays")
    only_networks: ClassVar[tuple[str, ...] | None] = None  # None if it takes any
    history_columns: ClassVar[Mapping[str, str]] = {}  # that it adds, with their titles
    archive_scores: ClassVar[Mapping[str, str]] = {}  # more of those, which go into runs.csv too
    needs_descriptors: ClassVar[bool] = False
    takes_objectives: ClassVar[bool] = False  # whether it can select on part scores if asked
    is_foreign: ClassVar[bool] = False  # whether it runs code from outside this package
    libraries: ClassVar[tuple[str, ...]] = ()  # the packages of that code, if they are known

    evolver: Any

    @property
    def title(self) -> str:
        """What the report calls it."""
        return self.name

    @property
    def breeding(self) -> "EvolverSettings":
        """The evolver that it wraps, or else itself."""
        return self

    def wrapping(self, inner: "EvolverSettings") -> Self:
        """Wrap another evolver. Only an evolver with the field `breeder` is asked to."""
        raise NotImplementedError

    @property
    def is_multi_objective(self) -> bool:
        """Whether it selects on part scores, so that a run leaves a front."""
        return False

    @property
    def population(self) -> int:
        """The size of one copy of it."""
        return attrgetter(self.population_key)(self)

    @property
    def archive_size(self) -> int:
        return 0

    @property
    def archive_settings(self) -> Scoring:
        """The settings in which conditions must agree for their archives to be compared."""
        return {}

    def with_objectives(self, asked_by: str) -> Self:
        """Make it select on the part scores, as that key asks, or raise a `ValueError`."""
        if not self.takes_objectives:
            raise ValueError(f"{asked_by} {NEEDS_OBJECTIVES}, such as 'ga' or 'neat'")
        return self

    def growth(self, network: NetworkSettings) -> float | None:
        """The probability that a child gains a node, or None if networks keep their shape."""
        return None

    def evaluations(self, common: CommonSettings, is_noisy: bool) -> Evaluations:
        """Count its evaluations. A foreign evolver's are counted by tracing it instead."""
        count = self.population * common.islands
        return Evaluations(count, count, count)

    def check(self, common: CommonSettings, network: NetworkSettings) -> None:
        """Raise a `ValueError` for a condition that it cannot run."""
        if 2 * common.robots > self.population:
            cause = f"{common.robots} robots need two controllers each"
            raise ValueError(f"{cause}; raise {self.population_key}")

    def build(self, context: EvolverContext) -> BuiltEvolver:
        return resolve_name(self.builder)(self, context)


@dataclass(frozen=True)
class Condition:
    """One treatment of a study: a world, a network and an evolver."""

    name: str
    common: CommonSettings
    world: WorldSettings
    network: NetworkSettings
    evolver: EvolverSettings

    def settings(self) -> dict[str, Any]:
        """Its settings, by their keys in a study file."""
        parts = dict(self.world) | {"network": self.network} | dict(self.evolver)
        inner = {key: value for key, value in self.evolver.breeding if key != "evolver"}
        return {"name": self.name} | dict(self.common) | parts | inner

    model_dump = settings  # so that an analysis can hash it, as it hashes a pydantic model

    @property
    def stages(self) -> list[StageSettings]:
        return self.common.stages

    @property
    def kinds(self) -> tuple[type, ...]:
        return type(self.network), type(self.evolver), type(self.evolver.breeding)

    @property
    def robot_code(self) -> list[Code]:
        """The user's code that it takes to run a champion."""
        return [*self.world.own_code(self.common), *code_in(self.network)]

    @property
    def own_code(self) -> list[Code]:
        parts = {"evolver": self.evolver.breeding, "migration": self.common.migration}
        return [*code_in(parts), *self.robot_code]

    @cached_property
    def has_foreign_code(self) -> bool:
        """Whether a run depends on code from outside this package: a user's, or a library's."""
        return self.evolver.breeding.is_foreign or bool(self.world.libraries or self.own_code)

    @property
    def has_front(self) -> bool:
        return bool(self.common.front) or self.evolver.is_multi_objective

    @property
    def needs_descriptors(self) -> bool:
        return self.common.descriptors or self.evolver.needs_descriptors

    @property
    def needs_parts(self) -> bool:
        """Whether it uses the world's part scores. Links give NSGA-II two objectives without."""
        links = self.common.links
        selects_on_them = self.evolver.is_multi_objective and not links.objective
        return selects_on_them or bool(self.common.front.keys() - set(links.parts))

    @property
    def growth(self) -> float | None:
        return self.evolver.breeding.growth(self.network)

    @property
    def last_length(self) -> int:
        """The generations of its last stage, which is the only one that can be extended."""
        return self.stages[-1].generations

    @cached_property
    def measures(self) -> Measures:
        """The world's measures, with those of the test arena, the evolver and the stages."""
        own, archive = self.world.measures(self.common), self.evolver.archive_scores
        test = () if getattr(self.world, "test_arena", None) is None else ("test",)
        front = ("hypervolume",) if self.has_front else ()
        early = (f"stage_{n}_generations" for n, s in enumerate(self.stages) if s.until is not None)
        # Format 4 changed the cells of MAP-Elites, and every archive under noise.
        is_fixed = archive or (own.is_noisy and self.evolver.archive_size)
        return replace(
            own,
            headline=(*own.headline, *test, *archive),
            others=(*early, *own.others, *front),
            titles={**own.titles, **archive},
            parts=(*own.parts, *self.common.links.parts),
            since_format=4 if is_fixed else own.since_format,
        )

    @cached_property
    def evaluations(self) -> Evaluations:
        return self.evolver.evaluations(self.common, self.measures.is_noisy)

    def work(self, since: Position = START) -> int:
        """The evaluations that a run has left after that generation."""
        rows = sum(stage.generations + 1 for stage in self.stages[since.stage :])
        return (rows - since.generation - 1) * self.evaluations.later

    def parts_of(self, stage: StageSettings) -> list[str] | None:
        """The part scores that all the stage's tasks have, or None if only a user's code knows."""
        first, *others = map(self.world.task_parts.__getitem__, stage.tasks)
        shared = [name for name in first or () if all(name in (parts or ()) for parts in others)]
        return None if first is None else shared + self.common.links.parts

    def checked(self) -> Self:
        """Raise a `ValueError` if its parts do not go together."""
        if self.world.defaults.has_team:  # first, since an evolver would take `robots` for islands
            self.check_team(has_own_controllers=False)
        self.evolver.check(self.common, self.network)
        if self.network.file is None and self.world.rules is not None:
            raise ValueError("a robot needs a network; leave out network.kind = 'arrays'")
        for task in self.common.trained_on:
            check_task(task, list(self.world.task_parts))
        self.world.check(self)
        self._check_links()
        if start := self.common.start_from:
            start.check_kind(self.network.file_kind)
        if self.evolver.is_multi_objective:
            self._check_objectives()
        if self.common.front and (parts := self.parts_of(self.stages[-1])) is not None:
            self.check_front(parts)
        return self

    def check_size(self, each: int, noun: str, limit: int, other_key: str = "") -> None:
        """Refuse a generation that is too large, if each genome takes that many trials."""
        counts = self.evaluations
        is_rescored = self.measures.is_noisy or len(self.stages) > 1 or self.stages[0].cycle
        if (count := max(counts.first, counts.afresh if is_rescored else 0) * each) > limit:
            keys = " or ".join(filter(None, [self.evolver.population_key, other_key]))
            cause = f"a generation has {count:,} {noun}, past the limit of {limit:,}"
            raise ValueError(f"{cause}; lower {keys}")

    def check_team(self, has_own_controllers: bool) -> None:
        """Refuse what does not suit a world with a team."""
        if "robots" in self.common.model_fields_set:
            cause = "robots splits the population into islands, and this world has a team"
            raise ValueError(f"{cause}. For its size, set team.size. For islands, set islands")
        if has_own_controllers and (self.growth is not None or self.common.links.parts):
            cause = "team.controllers = 'own' breeds vectors, which neither grow nor lose links"
            raise ValueError(f"{cause}; use 'ga' with no links table, or share one controller")

    def check_genes(self, network: NetworkSettings, ports: Ports) -> None:
        genomes = self.evaluations.first + self.evolver.archive_size
        if network.file and (genes := genomes * network.length(ports)) > MAX_GENES:
            cause = f"the population has {genes:,} genes, past the limit of {MAX_GENES:,}"
            sizes = "archive's or the network's" if self.evolver.archive_size else "network's"
            raise ValueError(f"{cause}; lower {self.evolver.population_key}, or the {sizes} size")

    def check_front(self, parts: list[str]) -> None:
        """Refuse a `front` over other part scores than those of the last stage."""
        if unknown := sorted(self.common.front.keys() - set(parts)):
            raise ValueError(f"front names {unknown[0]!r}, but the last stage's parts are {parts}")

    def _check_objectives(self) -> None:
        for stage in self.stages:
            if (parts := self.parts_of(stage)) is not None and len(parts) < 2:
                if not any(self.world.task_parts.values()):
                    raise ValueError("nsga-ii needs part scores, and this world has none")
                has = "shares fewer" if stage.cycle else "has one"
                cause = f"nsga-ii needs several part scores, but {stage.label!r} {has}"
                raise ValueError(f"{cause}; use a task with more, such as a mix")

    def _check_links(self) -> None:
        links = self.common.links
        if links.parts and not self.network.loses_links and self.growth is None:
            cause = f"links cannot cost: this {self.network.name} network always has all of them"
            raise ValueError(f"{cause}; use network.kind = 'threshold', or evolver = 'neat'")
        if links.objective and not self.evolver.takes_objectives:
            remedy = "use ga.select = 'nsga-ii' or evolver = 'neat', or else set links.penalty"
            raise ValueError(f"links.objective {NEEDS_OBJECTIVES}; {remedy}")
        if links.penalty and self.evolver.is_multi_objective:
            cause = "nsga-ii selects on the part scores, which links.penalty does not change"
            raise ValueError(f"{cause}; set links.objective = true instead")

    def changed(self, **common: Any) -> Self:
        return replace(self, common=self.common.model_copy(update=common))

    def with_generations(self, generations: int) -> Self:
        """Give every stage that length."""
        stages = [stage.with_generations(generations) for stage in self.stages]
        common = self.common.model_copy(update={"generations": generations, "stages": stages})
        return replace(self, common=common.check_validations())

    def with_last_length(self, generations: int) -> Self:
        *earlier, last = self.stages
        return self.changed(stages=[*earlier, last.with_generations(generations)])

    def name_with(self, robots: int) -> str:
        return f"{self.name}-robots-{robots}"

    def with_robots(self, robots: int) -> Self:
        """Its version for a second phase. The new name gives it new random seeds."""
        common = self.common.with_settings({"robots": robots})
        return replace(self, name=self.name_with(robots), common=common).checked()


def ends_of(conditions: Iterable[Condition]) -> dict[str, Position]:
    """Where each condition's runs end, by name."""
    return {c.name: Position(len(c.stages) - 1, c.last_length) for c in conditions}
